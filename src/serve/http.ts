/** Puts the routes behind the guards, and listens. */
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import type { Observer } from "../pipeline/observer.js";
import { InputError, messageOf } from "../support/errors.js";
import { a2aFront } from "./a2a.js";
import { anpFront } from "./anp.js";
import type { DidGate } from "./did-gate.js";
import type { App } from "./exchange.js";
import { admit, checkAddresses } from "./guards.js";
import { Refusal } from "./refusal.js";
import { addRoutes } from "./routes.js";
import type { Service } from "./service.js";
import type { Settings } from "./settings.js";

/** For a client to send its request, and to read on in a response that is ready. */
const PATIENCE_SECONDS = 60;
/** Beyond the replies that the server takes, so that those who are refused can be told so. */
const SPARE_CONNECTIONS = 1024;

function appOf(service: Service, settings: Settings, dids: DidGate | undefined, observer: Observer): App {
  const app: App = new Hono();
  const fronts = [a2aFront(service, settings), anpFront(service, settings)];
  app.use(checkAddresses(settings));
  app.use(async (c, next) => {
    const { outgoing } = c.env;
    const left = new AbortController();
    outgoing.once("close", () => outgoing.writableFinished || left.abort());
    // A client that waits for the model is idle too, but has nothing left to read.
    outgoing.setTimeout(1000 * PATIENCE_SECONDS, () => outgoing.writableLength > 0 && outgoing.destroy());
    c.set("left", left.signal);
    await next();
  });
  app.get("/health", (c) => c.json({ status: "ok", ...service.load }));
  for (const { addPublic } of fronts) addPublic(app);
  app.use(admit(settings, dids));
  addRoutes(app, service);
  for (const { addGuarded } of fronts) addGuarded(app);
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

export async function listen(service: Service, settings: Settings, dids: DidGate | undefined, observer: Observer) {
  const { host, port } = settings;
  const { fetch } = appOf(service, settings, dids, observer);
  // The process may be the caller's own, so its Request and Response stay Node's.
  const listener = getRequestListener(fetch, { overrideGlobalObjects: false });
  const server = createServer({ requestTimeout: 1000 * PATIENCE_SECONDS }, listener);
  server.maxConnections = service.load.limit + SPARE_CONNECTIONS;
  await once(server.listen({ host, port, backlog: server.maxConnections }), "listening").catch((error) => {
    throw new InputError(`Cannot listen on ${host}, port ${port} (${messageOf(error)}). Choose another host or port.`);
  });
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      service.close();
      await closed;
    },
  };
}
