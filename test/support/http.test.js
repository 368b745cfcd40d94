import assert from "node:assert/strict";
import dns from "node:dns";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { a2aModel, endpointModel, serverPoolModel } from "#dist/index.js";
import { downloadFile } from "#dist/support/download.js";
import { httpFetch, TransferError, withRetries } from "#dist/support/http.js";
import { setEnvironment } from "../data/helpers.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";

/** A proxy that notes what it is asked for and refuses it. Every name leads to this machine meanwhile. */
async function refusingProxy(t, variables) {
  const { lookup } = dns;
  t.mock.method(dns, "lookup", (_, ...rest) => lookup("127.0.0.1", ...rest));
  const seen = [];
  const note = ({ method, url, headers }) => seen.push([method, url, headers["proxy-authorization"]].join(" ").trim());
  const proxy = createServer((request, response) => note(request) && response.writeHead(404).end("proxy"));
  proxy.on("connect", (request, socket) => note(request) && socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  const unset = ["http_proxy", "https_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]);
  const address = `127.0.0.1:${proxy.address().port}`;
  setEnvironment(t, { ...Object.fromEntries(unset.map((name) => [name, ""])), ...variables(address) });
  return seen;
}

test("downloads, endpoints, servers and agents go through the proxy", async (t) => {
  const seen = await refusingProxy(t, (at) => ({ HTTPS_PROXY: `http://me:p%40ss@${at}`, http_proxy: at }));
  const download = { url: "https://hub.test/file", to: join(scratchFolder(), "file"), attempts: 1 };
  await assertRefused(() => downloadFile(download), /Proxy response \(403\)/);
  const url = "http://model.test";
  for (const model of [endpointModel({ url, model: "m" }), serverPoolModel({ urls: [url] }), a2aModel({ url })])
    await assertRefused(() => model.reply([], { maxNewTokens: 1, temperature: 0, key: [] }), /404/);
  assert.deepEqual(seen, [
    `CONNECT hub.test:443 Basic ${btoa("me:p@ss")}`,
    `POST ${url}/v1/chat/completions`,
    `GET ${url}/.well-known/agent-descriptions`,
    `GET ${url}/.well-known/agent-card.json`,
  ]);
});

test("this machine and the hosts of NO_PROXY are asked directly, and a bad proxy is named but not shown", async (t) => {
  await refusingProxy(t, (at) => ({ HTTP_PROXY: at, NO_PROXY: "10.0.0.0/8, .inner.test,one.test" }));
  const { port } = new URL((await serve(t, (_, response) => response.end("direct"))).url);
  const hosts = ["127.0.0.1", "localhost", "a.inner.test", "one.test", "none.test"];
  const ways = await Promise.all(hosts.map(async (host) => (await httpFetch(`http://${host}:${port}`)).text()));
  assert.deepEqual(ways, ["direct", "direct", "direct", "direct", "proxy"]);
  process.env.HTTP_PROXY = "ftp://me:hidden@proxy.test";
  const download = { url: `http://none.test:${port}`, to: join(scratchFolder(), "file") };
  await assertRefused(() => downloadFile(download), /^HTTP_PROXY is not a proxy's address(?!.*hidden)/);
});

test("the wait is the server's, in each way of giving it, or else one that doubles", async () => {
  const waitsFor = async (headers) => {
    const waits = [];
    const error = TransferError.of(new Response(null, { status: 429, headers }));
    const options = { retries: 2, firstWaitSeconds: 1, wait: async (seconds) => waits.push(Math.ceil(seconds)) };
    await assert.rejects(
      withRetries(() => Promise.reject(error), options),
      error,
    );
    return waits;
  };
  assert.deepEqual(await waitsFor({ "retry-after": "3" }), [3, 3]);
  assert.deepEqual(await waitsFor({ "retry-after-ms": "90000" }), [90, 90]);
  assert.deepEqual(await waitsFor({ ratelimit: '"api";r=0;t=55' }), [55, 55]);
  assert.deepEqual(await waitsFor({ "retry-after": "Wed, 21 Oct 2015 07:28:00 GMT" }), []);
  assert.deepEqual(await waitsFor({ "retry-after": "soon" }), [1, 2]);
  assert.deepEqual(await waitsFor({ "retry-after": "86400" }), []);
});
