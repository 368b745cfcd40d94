/** Which way a request leaves this machine: directly, or through the proxy that the environment names. */
import { BlockList, isIP } from "node:net";
import type { Dispatcher } from "undici";
import { InputError } from "./errors.js";

const variable = (name: string) => (process.env[name.toLowerCase()] || process.env[name] || "").trim();

/** Whether `host` is an address in one of `ranges`, such as 10.0.0.0/8. Other entries are passed over. */
function isInRange(host: string, ranges: readonly string[]): boolean {
  const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");
  const list = new BlockList();
  for (const range of ranges) {
    const [address = "", bits] = range.split("/");
    const most = isIP(address) === 6 ? 128 : 32;
    if (isIP(address) && /^\d+$/.test(bits ?? "0") && Number(bits ?? 0) <= most)
      list.addSubnet(address, Number(bits ?? most), familyOf(address));
  }
  const address = host.replace(/^\[|\]$/g, "");
  return isIP(address) > 0 && list.check(address, familyOf(address));
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || isInRange(host, ["127.0.0.0/8", "::1"]);
}

/** As curl does, this takes `host:port` for an HTTP proxy. The value may hold a password, so no message shows it. */
function proxyIn(name: string): string {
  const value = variable(name);
  const url = value === "" || value.includes("://") ? value : `http://${value}`;
  if (url === "" || (/^(https?|socks5):/i.test(url) && URL.canParse(url))) return url;
  throw new InputError(`${name} is not a proxy's address. Set it to one such as http://proxy:3128, or unset it.`);
}

const agents = new Map<string, Dispatcher>();

/** What sends a request to `origin`. No proxy could reach this machine's own servers, so they are asked directly. */
export function dispatcherFor(origin: URL, undici: typeof import("undici")): Dispatcher {
  const noProxy = variable("NO_PROXY");
  const { hostname, protocol } = origin;
  // undici reads the names in NO_PROXY, but not its ranges of addresses.
  const isDirect = isLoopback(hostname) || hostname === "0.0.0.0" || isInRange(hostname, noProxy.split(/[,\s]/));
  const proxy = isDirect ? "" : proxyIn(protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY");
  if (proxy === "") return undici.getGlobalDispatcher();
  // Many proxies open tunnels for HTTPS only.
  const options = { httpProxy: proxy, httpsProxy: proxy, noProxy, proxyTunnel: false };
  const key = JSON.stringify(options);
  if (!agents.has(key)) agents.set(key, new undici.EnvHttpProxyAgent(options));
  return agents.get(key)!;
}
