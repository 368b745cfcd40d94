/** Puts the routes behind the guards, and listens. */
import { apiApp } from "../chat/openai/server/app.js";
import type { App } from "../chat/openai/server/exchange.js";
import { listenOn } from "../chat/openai/server/listen.js";
import type { Observer } from "../support/observer.js";
import { a2aFront } from "./a2a.js";
import { anpFront } from "./anp.js";
import type { DidGate } from "./did-gate.js";
import { admit, checkAddresses } from "./guards.js";
import { addRoutes } from "./routes.js";
import type { Service } from "./service.js";
import type { Settings } from "./settings.js";

/** Beyond the replies that the server takes, so that those who are refused can be told so. */
const SPARE_CONNECTIONS = 1024;

function appOf(service: Service, settings: Settings, dids: DidGate | undefined, observer: Observer): App {
  const app = apiApp(observer);
  const fronts = [a2aFront(service, settings), anpFront(service, settings)];
  app.use(checkAddresses(settings));
  app.get("/health", (c) => c.json({ status: "ok", ...service.load }));
  for (const { addPublic } of fronts) addPublic(app);
  app.use(admit(settings, dids));
  addRoutes(app, service);
  for (const { addGuarded } of fronts) addGuarded(app);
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
