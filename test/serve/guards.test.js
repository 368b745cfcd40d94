/** Who may call a server, how much they may ask of it, and the command that starts one. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { askOfChat, chatRequest } from "#dist/chat/openai/server/chat-request.js";
import { serve } from "#dist/index.js";
import { cli, tinyModelFolder } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { call, clientOf, never, scriptedServer, serverProcess, tinyServer, until, user } from "../helpers/serving.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

const ASK = { prompt: "Go" };
const outcome = ({ status, body }) => [status, body.error?.code];
const loadOf = async (url) => (await call(`${url}/health`)).body.replies;

test("bad settings are refused in one line, before anything listens", async () => {
  const llama = await writeTinyChatModel(scratchFolder(), { family: "llama" });
  const CASES = [
    // The model does not exist, so even without the check on the address nothing would listen there.
    ...["0.0.0.0", "::", "127.0.0.1.invalid"].map((host) => [{ host, model: "/none" }, /needs a key/]),
    [{ port: 70_000 }, /port is 70000/],
    [{ api_key: "two words" }, /^serve: api_key: must be printable ASCII with no spaces\.$/],
    [{ max_queu: 1 }, /Did you mean "max_queue"/],
    [{ context: 5000 }, /room for 2048 tokens/],
    [{ allow_origins: ["*"] }, /allow_origins\.0/],
    [{ allow_hosts: ["name:80"] }, /no port/],
    [{ allow_dids: ["did:key:abc"] }, /not a did:wba/],
    [{ model: llama, thinking: true }, /no thinking mode/],
  ];
  for (const [settings, message] of CASES)
    await assert.rejects(serve({ model: tinyModelFolder, port: 0, ...settings }), { name: "InputError", message });
});

test("the command prints its address, keeps its key to itself, and ends on a signal", async (t) => {
  const { url, child, ended, printed } = await serverProcess(t, ["--max-queue", "3", "--allow-host", "a.test"], {
    RL_TRAIN_API_KEY: "sesame",
  });
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
  const health = await call(`${url}/health`, { headers: { host: "a.test" } });
  assert.deepEqual(health.body, { status: "ok", replies: 0, batch: 64, limit: 67 });
  await assert.rejects(clientOf(url).models.list(), { status: 401 });
  assert.equal((await clientOf(url, "sesame").models.list()).data.length, 1);
  const second = await cli(["serve", "--model", tinyModelFolder, "--device", "cpu", "--port", new URL(url).port]);
  assert.equal(second.code, 2);
  assert.match(second.stderr, /\nerror: Cannot listen on .*EADDRINUSE.*\n$/);
  child.kill("SIGTERM");
  assert.equal((await ended)[0], 143);
  assert.match(await printed, /Serving tiny with no system prompt, thinking off/);
  assert.doesNotMatch(await printed, /sesame/);
});

test("every route but discovery needs the key", async (t) => {
  const { url, prompts } = await scriptedServer(t, () => "ok", { api_key: "sesame" });
  for (const path of ["/generate", "/v1/chat/completions", "/v1/completions", "/a2a", "/anp/rpc", "/other"]) {
    for (const authorization of ["", "Bearer ", "Bearer sesam", "Bearer sesame2", "sesame"])
      assert.deepEqual(outcome(await call(url + path, { body: ASK, headers: { authorization } })), [
        401,
        "invalid_api_key",
      ]);
  }
  assert.equal((await call(`${url}/v1/models`)).status, 401);
  assert.equal(prompts.length, 0);
  for (const path of ["/health", "/.well-known/agent-card.json", "/.well-known/agent-descriptions", "/anp/ad.json"])
    assert.equal((await call(url + path)).status, 200);
  assert.equal(
    (await call(`${url}/generate`, { body: ASK, headers: { authorization: "bearer sesame" } })).body.text,
    "ok",
  );
});

test("other hosts' names and other pages are refused, unless they are allowed", async (t) => {
  const page = "https://page.test";
  const { url } = await scriptedServer(t, () => "ok", { allow_hosts: ["LLM.test"], allow_origins: [`${page}/`] });
  const ask = (headers, more) => call(`${url}/generate`, { body: ASK, headers, ...more });
  for (const host of ["localhost:1", "[::1]:1", "llm.test"]) assert.equal((await ask({ host })).status, 200);
  for (const host of ["other.test", "localhost.other.test", "127.0.0.1.other.test"]) {
    assert.deepEqual(outcome(await ask({ host })), [403, "host_not_allowed"]);
    assert.equal((await call(`${url}/health`, { headers: { host } })).status, 403);
  }
  for (const origin of ["https://other.test", "null", "http://localhost:3000", "http://page.test"])
    assert.deepEqual(outcome(await ask({ origin })), [403, "origin_not_allowed"]);
  const allowed = [
    await ask({ origin: page }),
    await ask({ origin: page }, { body: { ...ASK, stream: true } }),
    await ask({ origin: page }, { body: {} }),
    await ask({ origin: page, "access-control-request-method": "POST" }, { method: "OPTIONS", body: undefined }),
  ];
  assert.deepEqual(
    allowed.map(({ status, headers }) => [status, headers["access-control-allow-origin"]]),
    [200, 200, 400, 204].map((status) => [status, page]),
  );
});

test("bodies and prompts past their limits, and broken ones, are refused", async (t) => {
  const { url, prompts } = await scriptedServer(t, () => "ok", { max_body_bytes: 5000, context: 64 });
  const send = async (body, headers) => outcome(await call(`${url}/generate`, { body, headers }));
  const large = { prompt: "x".repeat(5000) };
  assert.deepEqual(await send(large), [413, "body_too_large"]);
  assert.deepEqual(await send(large, { "transfer-encoding": "chunked" }), [413, "body_too_large"]);
  for (const size of [64, 3000])
    assert.deepEqual(await send({ prompt: "x".repeat(size) }), [400, "context_length_exceeded"]);
  const deep = `{"prompt": ${"[".repeat(2000)}${"]".repeat(2000)}}`;
  for (const body of ["", "{", "null", "[]", deep, Buffer.from('{"prompt": "\xff"}', "latin1")])
    assert.deepEqual(await send(body), [400, "invalid_json"]);
  assert.deepEqual(outcome(await call(`${url}/generate`)), [405, "method_not_allowed"]);
  assert.deepEqual(outcome(await call(`${url}/v2`)), [404, "not_found"]);
  assert.equal(prompts.length, 0);
  assert.deepEqual(await send(`\uFEFF${JSON.stringify(ASK)}\r\n`), [200, undefined]);
});

test("a full queue gives 429 on every route, and a client that leaves frees its places", async (t) => {
  const { url, client, service } = await scriptedServer(t, never, { max_batch: 2, max_queue: 1 });
  const leave = new AbortController();
  const request = { messages: user("Go") };
  const whole = assert.rejects(client.chat.completions.create({ ...request, n: 2 }, { signal: leave.signal }));
  const stream = await client.chat.completions.create({ ...request, stream: true });
  await until(() => service.load.replies === 3);
  const BODIES = {
    "/generate": ASK,
    "/v1/completions": { ...ASK, stream: true },
    "/v1/chat/completions": request,
    "/a2a": { jsonrpc: "2.0", id: 1, method: "message/send" },
    "/anp/rpc": { jsonrpc: "2.0", id: 1, method: "generate", params: ASK },
  };
  for (const [path, body] of Object.entries(BODIES)) {
    const response = await call(url + path, { body });
    assert.deepEqual([...outcome(response), response.headers["retry-after"]], [429, "queue_full", "1"]);
  }
  await assert.rejects(client.chat.completions.create({ ...request, n: 4 }), { status: 400, param: "n" });
  stream.controller.abort();
  await until(() => service.load.replies === 2);
  leave.abort();
  await whole;
  await until(() => service.load.replies === 0);
});

test("the engine drops a reply whose client has left, and closing ends those under way", async (t) => {
  // With so large a vocabulary a stop token is rare, and this seed's reply would go on for minutes.
  const model = await writeTinyChatModel(scratchFolder(), { vocab: 32_768, maxPositions: 32_768 });
  const { url, client, close } = await tinyServer(t, { model, max_batch: 1, max_queue: 0, context: 32_768 });
  const endless = () => client.chat.completions.create({ messages: user("Go"), temperature: 0, stream: true });
  const first = await endless();
  assert.equal((await call(`${url}/generate`, { body: ASK })).status, 429);
  first.controller.abort();
  await until(async () => (await loadOf(url)) === 0);
  assert.equal((await call(`${url}/generate`, { body: { ...ASK, max_new_tokens: 2 } })).body.token_ids.length, 2);
  const second = await endless();
  await close();
  await assert.rejects(async () => {
    for await (const _ of second);
  });
});

test("200 clients at once each get their own answer or a 429, and memory stays flat", async (t) => {
  const { url, client } = await tinyServer(t, { max_batch: 16, max_queue: 48, context: 128 });
  const ask = async (i) => {
    const request = { messages: user(`Client ${i % 20}`), max_tokens: 24, seed: i % 20 };
    const reply =
      i % 2 ? client.chat.completions.create(request) : client.chat.completions.stream(request).finalChatCompletion();
    return (await reply).choices[0].message.content ?? "";
  };
  const alone = [];
  for (let i = 0; i < 20; i++) alone.push(await ask(i));
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const heaps = [];
  for (let wave = 0; wave < 6; wave++) {
    const outcomes = await Promise.allSettled(Array.from({ length: 200 }, (_, i) => ask(i)));
    for (const [i, { value, reason }] of outcomes.entries())
      assert.equal(value ?? reason.status, reason ? 429 : alone[i % 20]);
    assert.ok(outcomes.filter(({ reason }) => !reason).length >= 64);
    assert.equal(await loadOf(url), 0);
    for (let i = 0; i < 3; i++) await new Promise((resolve) => setTimeout(resolve, 10, collect()));
    heaps.push(process.memoryUsage().heapUsed);
  }
  t.diagnostic(`heap after each wave: ${heaps}`);
  // Code is still being compiled in the first waves. A request that was kept would hold over 5 kB, so 600 of them 3 MB.
  assert.ok(heaps[5] - heaps[2] < 2e6, `The heap grew: ${heaps}`);
});

test("a request that waits for its grammar has a place in the queue, and gives it back if it is refused", async (t) => {
  const { service } = await scriptedServer(t, () => "7", { max_batch: 1, max_queue: 1 });
  const ask = (schema) => {
    const response_format = { type: "json_schema", json_schema: { schema } };
    const request = askOfChat(chatRequest.parse({ messages: user("Q"), response_format }));
    return service.answer(request, new AbortController().signal, () => {});
  };
  const waiting = [ask({ type: "integer" }), ask({ $ref: "#/nowhere" })];
  assert.throws(() => ask({ type: "boolean" }), { code: "queue_full" });
  const [taken, refused] = await Promise.allSettled(waiting);
  assert.deepEqual([taken.value.replies[0].text, refused.reason.status, service.load.replies], ["7", 400, 0]);
});
