/** Sends requests to an OpenAI-compatible API. */
import { TransferError } from "../../support/http.js";
import { signingFetch } from "../remote/access.js";
import { readError } from "./errors.js";

/** The headers that OpenAI's own clients take from the environment. They may hold keys, so no other host gets them. */
function openAiHeaders(): [string, string][] {
  const { OPENAI_ORG_ID: organization, OPENAI_PROJECT_ID: project, OPENAI_CUSTOM_HEADERS: custom = "" } = process.env;
  const lines = [
    `OpenAI-Organization: ${organization ?? ""}`,
    `OpenAI-Project: ${project ?? ""}`,
    ...custom.split("\n"),
  ];
  return lines.flatMap((line) => {
    const [, name, value] = /^\s*([^:\s]+)\s*:\s*(\S.*)$/.exec(line.trimEnd()) ?? [];
    return name ? [[name, value!] as [string, string]] : [];
  });
}

/** A response's JSON, or else its text. */
export async function bodyOf(response: Response): Promise<unknown> {
  const text = await response.text();
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Posts `body` to a path, or without one gets it. A refusal is thrown as a TransferError with the server's message. */
export type ApiClient = (path: string, signal: AbortSignal, body?: object) => Promise<Response>;

export function apiClient(base: string, key: string | undefined): ApiClient {
  let signing: Promise<typeof fetch> | undefined;
  return async (path, signal, body) => {
    const headers = new Headers(new URL(base).hostname === "api.openai.com" ? openAiHeaders() : []);
    if (key) headers.set("authorization", `Bearer ${key}`);
    if (body) headers.set("content-type", "application/json");
    signing ??= signingFetch();
    const sent = body && { method: "POST", body: JSON.stringify(body) };
    const response = await (await signing)(base + path, { headers, signal, ...sent });
    if (response.ok) return response;
    const { message, code } = readError(await bodyOf(response));
    throw TransferError.of(response, `${response.status} ${message || response.statusText}`, code);
  };
}

/** The completion that a stream of chunks adds up to. */
export async function wholeCompletion(response: Response): Promise<unknown> {
  const [{ Stream }, { ChatCompletionStream }] = await Promise.all([
    import("openai/streaming"),
    import("openai/lib/ChatCompletionStream"),
  ]);
  const chunks = Stream.fromSSEResponse(response, new AbortController()).toReadableStream();
  return ChatCompletionStream.fromReadableStream(chunks).finalChatCompletion();
}
