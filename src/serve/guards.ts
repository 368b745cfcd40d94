/** Who may call the server. */
import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { hostname } from "node:os";
import type { MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import { Refusal } from "../chat/answering/refusal.js";
import { type Env, type Exchange, keyOf, readBody, wrongKey } from "../chat/openai/server/exchange.js";
import { either } from "../support/wording.js";
import type { DidGate } from "./did-gate.js";
import type { Settings } from "./settings.js";

/**
 * Keeps web pages out. A page whose own name has been pointed at this server still sends that name as the Host, and any
 * other page sends its Origin. An IP address cannot be pointed anywhere, so each is a good Host.
 */
function reachedAt(c: Exchange, names: ReadonlySet<string>, advice: string): string {
  const address = `http://${c.req.header("host") ?? ""}`;
  const reached = URL.canParse(address) ? new URL(address) : undefined;
  if (reached && (names.has(reached.hostname) || isIP(reached.hostname.replace(/^\[|\]$/g, "")))) return reached.origin;
  throw new Refusal(403, "host_not_allowed", `The server does not go by this Host. ${advice}`);
}

/** For a server on loopback that has a page of its own, which alone may call it. */
export const ownPageOnly: MiddlewareHandler<Env> = (c, next) => {
  const own = reachedAt(c, new Set(["localhost"]), "Open the address that it printed.");
  if ((c.req.header("origin") ?? own) === own) return next();
  throw new Refusal(403, "origin_not_allowed", "Only the server's own page may call it.");
};

/** Admits the names and the pages that the settings list. */
export function checkAddresses(settings: Settings): MiddlewareHandler<Env> {
  const { host, allow_hosts, allow_origins, public_url } = settings;
  const names = ["localhost", hostname(), host, ...allow_hosts, ...(public_url ? [new URL(public_url).hostname] : [])];
  const known = new Set(names.map((name) => name.toLowerCase()));
  const allowPage = cors({ origin: allow_origins, exposeHeaders: ["Retry-After"] });
  return (c, next) => {
    const reached = reachedAt(c, known, `Start it with ${either("the option allow_hosts", "--allow-host")}.`);
    c.set("origin", public_url ?? reached);
    const page = c.req.header("origin");
    if (page === undefined) return next();
    if (allow_origins.includes(page)) return allowPage(c, next);
    throw new Refusal(
      403,
      "origin_not_allowed",
      `This Origin may not call the server. Start it with ${either("the option allow_origins", "--allow-origin")}.`,
    );
  };
}

const digestOf = (text: string) => createHash("sha256").update(text).digest();

/** Admits a caller by the key or by a signature, if the server has either, and only then reads its body. */
export function admit({ api_key, max_body_bytes }: Settings, dids: DidGate | undefined): MiddlewareHandler<Env> {
  const isKey = (given = "") => api_key !== undefined && timingSafeEqual(digestOf(given), digestOf(api_key));
  return async (c, next) => {
    const hasKey = isKey(keyOf(c));
    if (api_key !== undefined && !hasKey && !(dids && c.req.header("signature-input"))) {
      throw wrongKey();
    }
    const signed = hasKey ? undefined : await dids?.admit(c);
    const body = await readBody(c, max_body_bytes);
    signed?.checkBody(body);
    c.set("caller", signed?.did);
    c.set("body", body);
    await next();
  };
}
