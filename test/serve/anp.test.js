/** ANP's discovery and signatures, and several servers as one model. test/live has the protocol's own SDK. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { documentUrl, openSigner } from "#dist/chat/remote/did-wba.js";
import { a2aModel, evaluate, serve, serverPoolModel } from "#dist/index.js";
import { tinyFolder } from "../engine/model/files/helpers.js";
import { identity } from "../helpers/dids.js";
import { cli, sumRows, tinyModelFolder } from "../helpers/runs.js";
import { fileWith, jsonLines, readLines, scratchFolder } from "../helpers/scratch.js";
import { serve as serveRaw } from "../helpers/server.js";
import {
  call,
  never,
  scriptedServer,
  serverProcess,
  tinyChat,
  tinyServer,
  until,
  user,
  withEnv,
} from "../helpers/serving.js";

const BODY = JSON.stringify({ prompt: "Go" });
const SAMPLING = { maxNewTokens: 20, temperature: 0, key: [0] };
const outcome = ({ status, body }) => [status, body.error?.code ?? body.text];
const OK = [200, "ok"];
const send = async (url, headers, body = BODY) => outcome(await call(`${url}/generate`, { body, headers }));
const signed = ({ sign }, url, body = BODY) => sign("POST", `${url}/generate`, body);

/** The stream is kept until the test ends, because one that is collected as garbage is cancelled. */
async function holdThreeReplies(t, client) {
  const stream = await client.chat.completions.create({ messages: user("Wait"), n: 3, stream: true });
  t.after(() => stream.controller.abort());
}

test("a server lists its agent with abilities and load, and answers the method that it describes", async (t) => {
  const { url, client } = await scriptedServer(t, (prompt) => (prompt.includes("Wait") ? never() : "ok"), {
    max_batch: 4,
  });
  await holdThreeReplies(t, client);
  const { body: page } = await call(`${url}/.well-known/agent-descriptions`);
  const [item] = page.items;
  assert.deepEqual([page["@type"], item["@type"], item.name], ["CollectionPage", "ad:AgentDescription", "scripted"]);
  assert.deepEqual(item.load, { replies: 3, batch: 4, limit: 132 });
  assert.ok(["chat", "tools", "thinking"].every((ability) => item.abilities.includes(ability)));
  const { methods, servers } = (await call(item["@id"])).body.interfaces[0].content;
  assert.deepEqual(
    methods[0].params.filter(({ required }) => required).map(({ name }) => name),
    ["prompt"],
  );
  const rpc = async (method, params) =>
    (await call(servers[0].url, { body: { jsonrpc: "2.0", id: 7, method, params } })).body;
  assert.equal((await rpc(methods[0].name, { prompt: "Go" })).result.text, "ok");
  assert.equal((await rpc(methods[0].name, { promt: "Go" })).error.code, -32602);
  assert.equal((await rpc("other")).error.code, -32601);
});

test("a signature of each kind of key admits one request, once", async (t) => {
  const callers = [await identity(), await identity({ curve: "secp256k1" }), await identity({ curve: "P-256" })];
  const { url } = await scriptedServer(t, () => "ok", { allow_dids: callers.map(({ path }) => path) });
  for (const caller of callers) {
    const headers = signed(caller, url);
    const outcomes = await Promise.all([1, 2, 3].map(() => send(url, headers)));
    assert.deepEqual(outcomes.sort(), [OK, [401, "invalid_nonce"], [401, "invalid_nonce"]]);
  }
});

test("a signature holds only for its own request, server, time and key", async (t) => {
  const [alice, other] = [await identity(), await identity({ curve: "P-256" })];
  const settings = { allow_dids: [alice.path, other.path] };
  const [{ url, prompts }, twin] = [
    await scriptedServer(t, () => "ok", settings),
    await scriptedServer(t, () => "ok", settings),
  ];
  const edited = (from, to) => {
    const headers = signed(alice, url);
    return { ...headers, "Signature-Input": headers["Signature-Input"].replace(from, to) };
  };
  const at = (seconds) => {
    const moved = Date.now() + 1000 * seconds;
    const clock = t.mock.method(Date, "now", () => moved);
    const headers = signed(alice, url);
    clock.mock.restore();
    return headers;
  };
  const CASES = [
    [{}, "invalid_request"],
    [{ authorization: `DIDWba did="${alice.did}"` }, "invalid_request"],
    [{ "signature-input": "((", signature: "?" }, "invalid_request"],
    [{ ...signed(alice, url), Signature: "sig1=:AAAA:" }, "invalid_signature"],
    [{ ...signed(other, url), Signature: "sig1=:AAAA:" }, "invalid_signature"],
    [signed(alice, url, '{"prompt": "Other"}'), "invalid_content_digest"],
    [signed(alice, url, ""), "invalid_content_digest"],
    [alice.sign("POST", `${url}/a2a`, BODY), "invalid_signature"],
    [signed(alice, twin.url), "invalid_signature"],
    [{ ...signed(alice, twin.url), host: new URL(twin.url).host }, "invalid_request"],
    [edited(alice.did, other.did), "invalid_signature"],
    [edited("#key-1", "#key-2"), "invalid_verification_method"],
    [edited(/;nonce="[^"]*"/, ""), "invalid_nonce"],
    [edited(' "@target-uri"', ""), "invalid_request"],
    [at(-301), "invalid_timestamp"],
    [at(200), "invalid_timestamp"],
    // From before the server started, so one that came before it may have seen it.
    [at(-200), "invalid_timestamp"],
  ];
  for (const [i, [headers, code]] of CASES.entries())
    assert.deepEqual(await send(url, headers), [401, code], `case ${i}`);
  assert.equal(prompts.length, 0);
  assert.deepEqual(await send(url, at(30)), OK);
});

test("behind a proxy, cards and signatures go by the public address, and the key still admits", async (t) => {
  const alice = await identity();
  const settings = { allow_dids: [alice.path], api_key: "sesame", public_url: "https://llm.test" };
  const { url } = await scriptedServer(t, () => "ok", settings);
  assert.equal((await call(`${url}/.well-known/agent-card.json`)).body.url, "https://llm.test/a2a");
  assert.deepEqual(await send(url, { ...signed(alice, "https://llm.test"), host: "llm.test" }), OK);
  assert.deepEqual(await send(url, signed(alice, url)), [401, "invalid_signature"]);
  assert.deepEqual(await send(url, { authorization: "Bearer sesame" }), OK);
  assert.deepEqual(await send(url, {}), [401, "invalid_api_key"]);
});

test("a DID that is not on the list causes no fetch, and one that is, at most one at a time", async (t) => {
  let connections = 0;
  const home = createServer((socket) => socket.destroy(void connections++));
  await once(home.listen(0, "localhost"), "listening");
  t.after(() => home.close());
  const host = `localhost:${home.address().port}`;
  const [listed, stranger] = [await identity({ host }), await identity({ host })];
  const { url, warnings } = await scriptedServer(t, () => "ok", { allow_dids: [listed.did] });
  assert.deepEqual(await send(url, signed(stranger, url)), [403, "forbidden_did"]);
  assert.equal(connections, 0);
  const outcomes = await Promise.all([1, 2, 3].map(() => send(url, signed(listed, url))));
  assert.deepEqual([outcomes, connections, warnings.length], [Array(3).fill([401, "invalid_did"]), 1, 1]);
  assert.equal(documentUrl("did:wba:example.com%3A8800:user:a"), "https://example.com:8800/user/a/did.json");
  assert.equal(documentUrl("did:wba:example.com"), "https://example.com/.well-known/did.json");
});

test("a document or a key that does not belong to its DID is refused at the start", async () => {
  const [alice, bob] = [await identity(), await identity()];
  const CASES = [
    [JSON.stringify(bob.document).replaceAll(bob.did, alice.did), /no key that may sign/],
    [JSON.stringify({ ...alice.document, authentication: [] }), /no key that may sign/],
    [JSON.stringify({ ...alice.document, id: "did:wba:host:.." }), /must be a did:wba/],
  ];
  for (const [text, message] of CASES) {
    const settings = { model: tinyModelFolder, port: 0, allow_dids: [fileWith("did.json", text)] };
    await assert.rejects(serve(settings), { name: "InputError", message });
  }
  await assert.rejects(openSigner(alice.path, bob.keyPath), { name: "InputError", message: /not a key that may sign/ });
  await assert.rejects(openSigner(alice.path, alice.path), { name: "InputError", message: /not a private key/ });
});

test("the clients sign as the DID of the environment", async (t) => {
  const alice = await identity();
  const { url } = await scriptedServer(t, () => "Final Answer: 2", { allow_dids: [alice.path] });
  const accuracy = async (subject) => (await evaluate(subject, { data: { test: sumRows(2) } })).summary.accuracy;
  const subjects = [{ endpoint: url }, { servers: [url] }, { agent: url }];
  for (const subject of subjects) await assert.rejects(accuracy(subject), { name: "InputError", message: /401/ });
  withEnv(t, alice.env);
  for (const subject of subjects) assert.equal(await accuracy(subject), 0.5);
  assert.equal(
    (await a2aModel({ url }).reply(user("Go"), SAMPLING)).tokenCount,
    tinyChat.encodeReply("Final Answer: 2").length,
  );
});

test("requests go to the least loaded server, counting other clients' too", async (t) => {
  const gate = new EventTarget();
  const opened = once(gate, "open");
  const script = (prompt) => (prompt.includes("Wait") ? never() : opened.then(() => "ok"));
  const servers = await Promise.all([8, 8, 16].map((max_batch) => scriptedServer(t, script, { max_batch })));
  await holdThreeReplies(t, servers[0].client);
  const model = serverPoolModel({ urls: servers.map(({ url }) => url) });
  const replies = Promise.all(Array.from({ length: 13 }, () => model.reply(user("Go"), SAMPLING)));
  const loads = () => servers.map(({ service }) => service.load.replies);
  await until(() => loads().reduce((a, b) => a + b) === 16);
  assert.deepEqual(loads(), [4, 4, 8]);
  gate.dispatchEvent(new Event("open"));
  assert.ok((await replies).every(({ text }) => text === "ok"));
});

test("eval outlives a server that is killed with requests open, and gives the same samples", async (t) => {
  const [kept, killed] = await Promise.all([0, 1].map(() => serverProcess(t, ["--max-batch", "2"])));
  const data = fileWith("test.jsonl", jsonLines(sumRows(24)));
  const out = scratchFolder();
  const args = ["--task", "math", "--data", data, "--max-new-tokens", "200", "--out", out];
  const running = cli(["eval", ...args, "--servers", killed.url, kept.url]);
  await until(async () => (await call(`${killed.url}/health`)).body.replies > 0);
  killed.child.kill("SIGKILL");
  const { code, stderr } = await running;
  assert.equal(code, 0, stderr);
  assert.equal(stderr.match(/The server \S+ is left out/g).join(), `The server ${killed.url} is left out`);
  const settings = { data: { test: data }, eval: { max_new_tokens: 200 }, device: "cpu", threads: 1 };
  const { samples } = await evaluate({ model: tinyModelFolder }, settings);
  const completions = (all) => all.map(({ completion }) => completion);
  assert.deepEqual(completions(readLines(join(out, "samples.jsonl"))), completions(samples));
});

test("a server that hangs loses its requests to another, and one that comes back is used again", async (t) => {
  let state = "listing";
  const flaky = await serveRaw(t, (request, response) => {
    const item = {
      name: "scripted",
      endpoint: `${flaky.url}/v1`,
      abilities: ["chat"],
      load: { replies: 0, batch: 1000 },
    };
    if (request.method === "POST" && state === "listing") state = "hung";
    if (state === "hung") return;
    const choice = { index: 0, delta: { role: "assistant", content: "flaky" }, finish_reason: "stop" };
    if (request.method === "GET") response.end(JSON.stringify({ items: [item] }));
    else response.end(`data: ${JSON.stringify({ id: "one", choices: [choice] })}\n\n`);
  });
  const steady = await scriptedServer(t, () => "steady");
  const model = serverPoolModel({ urls: [flaky.url, steady.url], probeSeconds: 1 });
  const ask = async () => (await model.reply(user("Go"), SAMPLING)).text;
  assert.deepEqual([await ask(), state], ["steady", "hung"]);
  state = "back";
  await until(async () => (await ask()) === "flaky");
});

test("a slow reply outlasts the patience of fetch, and comes whole with its calls and its count", async (t) => {
  const written = 'So:\n<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>';
  const gate = new EventTarget();
  const opened = once(gate, "open");
  const { url, prompts } = await scriptedServer(t, () => opened.then(() => written));
  const fetched = t.mock.method(globalThis, "fetch");
  const tools = [{ name: "add", description: "", parameters: { type: "object" } }];
  const reply = serverPoolModel({ urls: [url] }).reply(user("Go"), { ...SAMPLING, maxNewTokens: 200, tools });
  await until(() => prompts.length === 1);
  // The response has begun, and so gets its pings, before the model has said anything.
  let hasBegun = false;
  fetched.mock.calls.find(({ arguments: [, init] }) => init.method === "POST").result.then(() => (hasBegun = true));
  await until(() => hasBegun);
  gate.dispatchEvent(new Event("open"));
  const { text, toolCalls, tokenCount } = await reply;
  assert.deepEqual(
    [text, toolCalls.map((each) => [each.name, each.arguments]), tokenCount],
    ["So:", [["add", { a: 1 }]], tinyChat.encodeRaw(written).length + 1],
  );
});

test("a full queue is waited out, and servers that cannot be used say why", async (t) => {
  const [first, second] = [await scriptedServer(t, () => "a"), await scriptedServer(t, () => "b", { name: "b" })];
  const ask = (options, text = "Go") => serverPoolModel(options).reply(user(text), SAMPLING);
  const urls = [first.url, second.url];
  await assert.rejects(ask({ urls }), { name: "InputError", message: /different models, \["scripted","b"\]/ });
  assert.equal((await ask({ urls, model: "b" })).text, "b");
  await assert.rejects(ask({ urls, model: "b" }, "x".repeat(3000)), /400 The prompt has/);
  const moved = await scriptedServer(t, () => "", { public_url: first.url });
  await assert.rejects(ask({ urls: [moved.url] }), {
    name: "InputError",
    message: /does not list a model at this address/,
  });
  assert.throws(() => serverPoolModel({ urls: ["localhost:1"] }), { name: "InputError" });

  const full = await scriptedServer(t, (prompt) => (prompt.includes("Wait") ? never() : "ok"), {
    max_batch: 1,
    max_queue: 0,
  });
  const holder = await full.client.chat.completions.create({ messages: user("Wait"), stream: true });
  const refusals = t.mock.method(full.service, "requireRoom");
  const model = serverPoolModel({ urls: [full.url] });
  const waiting = model.reply(user("Go"), SAMPLING);
  await until(() => refusals.mock.callCount() > 0);
  holder.controller.abort();
  assert.equal((await waiting).text, "ok");
  await full.close();
  await assert.rejects(model.reply(user("Go"), SAMPLING), /^InputError: No server could answer/);
});

test("servers that give one name to different models are not pooled", async (t) => {
  const others = [{}, { model: await tinyFolder({ seed: 1 }) }, { system: "Be brief." }];
  const [first, ...rest] = await Promise.all([{}, ...others].map((settings) => tinyServer(t, settings)));
  const ask = ({ url }) => serverPoolModel({ urls: [first.url, url] }).reply(user("Go"), SAMPLING);
  assert.ok((await ask(rest[0])).tokenCount > 0);
  for (const other of rest.slice(1)) await assert.rejects(ask(other), { name: "InputError", message: /other weights/ });
});
