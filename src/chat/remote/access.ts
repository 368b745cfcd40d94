/** What the clients of remote models and agents share: addresses, credentials and error messages. */
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { httpFetch } from "../../support/http.js";
import { maskFailure } from "../../support/masking.js";

/** `text` as an HTTP address with no credentials or query in it. Otherwise `advice` is thrown. */
export function httpUrl(text: string, advice: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search)
    throw new InputError(advice);
  return url;
}

/** What went wrong at the bottom of `error`, in one short line and without `secrets`, which some servers echo. */
export function causeOf(error: unknown, secrets: readonly (string | undefined)[] = []): string {
  if (error instanceof Error && error.cause instanceof Error) return causeOf(error.cause, secrets);
  let message = messageOf(error) || String((error as { code?: string }).code);
  for (const secret of secrets) if (secret) message = message.replaceAll(secret, "[key]");
  return oneLine(maskFailure(message)).slice(0, 300);
}

/** `fetch`, which signs each request as the DID that RL_TRAIN_DID and RL_TRAIN_DID_KEY name, if they are set. */
export async function signingFetch(): Promise<typeof fetch> {
  const { RL_TRAIN_DID: documentPath, RL_TRAIN_DID_KEY: keyPath } = process.env;
  if (!documentPath && !keyPath) return httpFetch;
  if (!documentPath || !keyPath)
    throw new InputError("Set both RL_TRAIN_DID, to a DID document's file, and RL_TRAIN_DID_KEY, to its key's.");
  const signer = await (await import("./did-wba.js")).openSigner(documentPath, keyPath);
  return (url, init = {}) => {
    const headers = new Headers(init.headers);
    const signed = signer(init.method ?? "GET", new URL(String(url)).href, init.body as string | undefined);
    for (const [name, value] of Object.entries(signed)) headers.set(name, value);
    // Whoever is redirected to could use the signature.
    return httpFetch(url, { ...init, headers, redirect: "error" });
  };
}
