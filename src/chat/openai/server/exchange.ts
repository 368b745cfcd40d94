/** One request and its response, as every route sees them. */
import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import { Refusal } from "../../answering/refusal.js";

export interface Env {
  Bindings: HttpBindings;
  Variables: {
    /** Where the client reached the server, such as `http://localhost:8000`. */
    origin: string;
    /** The DID that signed the request, if one did. */
    caller?: string;
    body: Buffer;
    /** Fires when the client leaves before its response is whole. */
    left: AbortSignal;
  };
}
export type Exchange = Context<Env>;
export type App = Hono<Env>;

/** A protocol's routes: those by which anyone finds the server, and those that only admitted callers reach. */
export interface Front {
  addPublic(app: App): void;
  addGuarded(app: App): void;
}

/** Deeper values would overflow the stack of whatever walks them. */
const MAX_DEPTH = 64;
/** Proxies and clients drop a stream that is silent for long, as one in the queue is. */
const PING_SECONDS = 15;

export function keyOf(c: Exchange): string | undefined {
  return /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
}

export function wrongKey(): Refusal {
  const message = "The API key is missing or wrong. Send it as Authorization: Bearer KEY.";
  return new Refusal(401, "invalid_api_key", message, { headers: { "WWW-Authenticate": "Bearer" } });
}

/** All the bytes, or undefined as soon as there are more than `limit`. */
export async function readUpTo(source: AsyncIterable<Uint8Array>, limit: number): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > limit) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function readBody(c: Exchange, limit: number): Promise<Buffer> {
  const tooLarge = () => new Refusal(413, "body_too_large", `The request's body is over ${limit} bytes. Send less.`);
  if (Number(c.req.header("content-length")) > limit) throw tooLarge();
  // The connection must outlast a refusal, to carry it.
  const body = await readUpTo(c.env.incoming.iterator({ destroyOnReturn: false }), limit).catch(() => {
    throw new Refusal(400, "invalid_request", "The request's body was cut off.");
  });
  if (!body) throw tooLarge();
  return body;
}

function isDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((inner) => isDeeperThan(inner, depth - 1));
}

export function jsonBody(c: Exchange): Record<string, unknown> {
  const refuse = (why: string) => new Refusal(400, "invalid_json", `The request's body ${why}.`);
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(c.var.body));
  } catch {
    throw refuse("is not JSON in UTF-8");
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw refuse("must be a JSON object");
  if (isDeeperThan(value, MAX_DEPTH)) throw refuse(`is nested over ${MAX_DEPTH} levels deep`);
  return value as Record<string, unknown>;
}

/** Sends an event, under a name if it is given one. */
export type Send = (data: object | string, name?: string) => void;

/**
 * A response of server-sent events, which lasts as long as the promise that `start` returns. It begins with its first
 * event or ping. A failure before that is thrown on and can still set the status. A later one becomes the last event.
 */
export function eventStream(
  start: (send: Send) => Promise<unknown>,
  sendFailure = (send: Send, { body }: Refusal) => send(body),
): Promise<Response> {
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  const body = new ReadableStream<Uint8Array>({
    start: (given) => {
      controller = given;
    },
    cancel: () => {
      controller = undefined;
    },
  });
  const headers = { "Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no" };
  return new Promise((resolve, reject) => {
    let isBegun = false;
    const write = (lines: string) => {
      if (!isBegun) resolve(new Response(body, { headers }));
      isBegun = true;
      controller?.enqueue(Buffer.from(`${lines}\n\n`));
    };
    const send: Send = (data, name) =>
      write(`${name ? `event: ${name}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}`);
    const work = start(send);
    const ping = setInterval(write, 1000 * PING_SECONDS, ":");
    void work
      .then(() => isBegun || write(":"))
      .catch((error) => (isBegun ? sendFailure(send, Refusal.of(error)) : reject(error)))
      .finally(() => {
        clearInterval(ping);
        controller?.close();
        controller = undefined;
      });
  });
}
