/** Puts the routes behind the guards, and listens. */
import { Hono } from "hono";
import { messageOf } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { a2aFront } from "./a2a.js";
import { anpFront } from "./anp.js";
import type { DidGate } from "./did-gate.js";
import type { App } from "./exchange.js";
import { admit, checkAddresses } from "./guards.js";
import { listenOn, PATIENCE_SECONDS } from "./listen.js";
import { Refusal } from "./refusal.js";
import { addRoutes } from "./routes.js";
import type { Service } from "./service.js";
import type { Settings } from "./settings.js";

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
  const app = appOf(service, settings, dids, observer);
  const { url, close } = await listenOn(app, settings, service.load.limit + SPARE_CONNECTIONS);
  return {
    url,
    async close() {
      const closed = close();
      service.close();
      await closed;
    },
  };
}
