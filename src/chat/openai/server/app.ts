/** What every server of OpenAI's API begins with, and a whole one for the programs of this machine. */
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { messageOf } from "../../../support/errors.js";
import type { Observer } from "../../../support/observer.js";
import type { Answerer } from "../../answering/ask.js";
import { Refusal } from "../../answering/refusal.js";
import { type App, type Exchange, keyOf, readBody, wrongKey } from "./exchange.js";
import { listenOn, PATIENCE_SECONDS } from "./listen.js";
import { addChatRoutes } from "./routes.js";

const MAX_BODY_BYTES = 2 ** 24;
/** Every episode of a step may have several requests open. */
const CONNECTIONS = 2 ** 14;

/** An app with no routes, which notices a client that leaves and gives errors in OpenAI's shape. */
export function apiApp(observer: Observer): App {
  const app: App = new Hono();
  app.use(async (c, next) => {
    const { outgoing } = c.env;
    const left = new AbortController();
    outgoing.once("close", () => outgoing.writableFinished || left.abort());
    // A client that waits for the model is idle too, but has nothing left to read.
    outgoing.setTimeout(1000 * PATIENCE_SECONDS, () => outgoing.writableLength > 0 && outgoing.destroy());
    c.set("left", left.signal);
    await next();
  });
  app.notFound(({ req }) => {
    const other = app.routes.find(({ method, path }) => path === req.path && method !== "ALL")?.method;
    if (other) throw new Refusal(405, "method_not_allowed", `Use ${other} here.`, { headers: { Allow: other } });
    throw new Refusal(404, "not_found", "There is no such route. OpenAI's API is under /v1.");
  });
  app.onError((error) => {
    const refusal = Refusal.of(error);
    if (refusal !== error && refusal.status === 500) observer.warn?.(`A request failed: ${messageOf(error)}`);
    return refusal.response;
  });
  return app;
}

/**
 * Node's `fetch` gives up on a response that has not begun in five minutes, and a slow model may take longer. So one
 * that is late begins with blanks, which JSON allows. Its status can then no longer tell of an error.
 */
function keptWaiting(c: Exchange, answered: Promise<Response>, seconds: number): Promise<Response> {
  const { outgoing } = c.env;
  const ping = setInterval(() => {
    if (!outgoing.headersSent) outgoing.writeHead(200, { "Content-Type": "application/json" });
    outgoing.write(" ");
  }, 1000 * seconds);
  return answered
    .finally(() => clearInterval(ping))
    .then(async (response) => {
      if (!outgoing.headersSent) return response;
      outgoing.end(await response.text());
      return RESPONSE_ALREADY_SENT;
    });
}

/**
 * Serves on a free port of loopback, where each API key stands for an `Answerer` of its own. A key that has none gets a
 * 401, and `answererOf` may throw another `Refusal`. What is stored for an answerer is seen by no other, and goes with it.
 */
export async function listenForKeys(
  answererOf: (key: string) => Answerer | undefined,
  observer: Observer = {},
  pingSeconds = PATIENCE_SECONDS,
) {
  const admitted = (c: Exchange) => {
    const answerer = answererOf(keyOf(c) ?? "");
    if (answerer) return answerer;
    throw wrongKey();
  };
  const app = apiApp(observer);
  app.use(async (c, next) => {
    admitted(c);
    c.set("body", await readBody(c, MAX_BODY_BYTES));
    await next();
  });
  app.get("/v1/models", (c) => {
    const model = { id: admitted(c).name, object: "model", created: 0, owned_by: "rl-train" };
    return c.json({ object: "list", data: [model] });
  });
  addChatRoutes(app, admitted);
  const patient: App = new Hono();
  patient.use((c) => keptWaiting(c, Promise.resolve(app.fetch(c.req.raw, c.env)), pingSeconds));
  const { url, close } = await listenOn(patient, { host: "127.0.0.1", port: 0 }, CONNECTIONS);
  return { baseURL: `${url}/v1`, close };
}
