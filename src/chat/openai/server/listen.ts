/** Puts an app on a port. */
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { InputError, messageOf } from "../../../support/errors.js";
import type { App } from "./exchange.js";

/** For a client to send its request, and to read on in a response that is ready. */
export const PATIENCE_SECONDS = 60;

export async function listenOn({ fetch }: App, { host, port }: { host: string; port: number }, connections = 256) {
  // The process may be the caller's own, so its Request and Response stay Node's.
  const listener = getRequestListener(fetch, { overrideGlobalObjects: false });
  const server = createServer({ requestTimeout: 1000 * PATIENCE_SECONDS }, listener);
  server.maxConnections = connections;
  await once(server.listen({ host, port, backlog: connections }), "listening").catch((error) => {
    throw new InputError(`Cannot listen on ${host}, port ${port} (${messageOf(error)}). Choose another host or port.`);
  });
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
