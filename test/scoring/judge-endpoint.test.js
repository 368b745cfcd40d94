import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { evaluate, openJudge, runSuite, synth, train } from "#dist/index.js";
import { secret } from "#dist/support/secrets.js";
import { setEnvironment } from "../data/helpers.js";
import { judgeFor, tagged, verdict } from "../helpers/judges.js";
import { assertRefused } from "../helpers/refusals.js";
import { sumRows, tinyRunConfig } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";
import { scriptedServer, tinyServer } from "../helpers/serving.js";

process.chdir(scratchFolder());
process.env.OPENAI_API_KEY = "";

const KEY = "sk-test-0123456789";
const ONE = { criteria: ["coherence"] };
const item = (answer = "4") => ({ question: "2 + 2?", answer });
const ok = (content = verdict({ score: 4 })) => [200, { choices: [{ message: { content } }] }];
const refusal = (status, message, wait = "1") => [status, { error: { message } }, { "retry-after-ms": wait }];
const filesIn = (dir) =>
  readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));

/** `answer` gets a request's body and number, and gives `[status, body, headers]`. With no body, the reply stalls. */
async function faultyApi(t, answer) {
  const bodies = [];
  const { url, requests, close } = await serve(t, async (request, response) => {
    const body = JSON.parse(await text(request));
    const [status, reply, headers] = await answer(body, bodies.push({ ...body, at: performance.now() }));
    response.writeHead(status, { "content-type": "application/json", ...headers });
    if (reply) response.end(JSON.stringify(reply));
    else response.write("{");
  });
  return { settings: { endpoint: url, model: "m" }, bodies, requests, close };
}

test("rl-train serve judges as an endpoint, a pool and an agent, though it refuses a reply format", async (t) => {
  const script = (prompt) => verdict({ score: tagged(prompt, "answer").startsWith("4") ? 5 : 1 });
  const { url, prompts } = await scriptedServer(t, script, { context: 4096 });
  for (const settings of [{ endpoint: url }, { servers: [url] }, { agent: url }]) {
    const judge = await judgeFor(t, settings);
    const results = await Promise.all(["4", "5"].map((answer) => judge.score(item(answer), ONE)));
    assert.deepEqual([results.map(({ score }) => score), judge.usage().errors], [[5, 1], 0]);
    assert.equal(judge.usage().prompt_tokens, prompts.splice(0).flat().length);
  }
});

test("the noise of a served model is an error, and its own usage is reported when it is evaluated", async (t) => {
  const { url } = await tinyServer(t, { context: 2048 });
  const judge = await judgeFor(t, { endpoint: url, max_new_tokens: 6 });
  assert.equal((await judge.score(item(), ONE)).score, null);
  assert.deepEqual([judge.name, judge.usage().requests], ["tiny", 3]);
  const settings = { data: { test: sumRows(3) }, eval: { max_new_tokens: 4 } };
  const { summary, samples } = await evaluate({ endpoint: url, concurrency: 2 }, settings);
  const tokens = samples.reduce((total, sample) => total + sample.tokens, 0);
  assert.deepEqual([summary.usage.calls, summary.usage.completion_tokens, summary.usage.error_rate], [3, tokens, 0]);
});

test("the cache keeps repeats apart, and holds for one question to one model", async (t) => {
  let count = 0;
  const { url, prompts } = await scriptedServer(t, () => verdict({ score: 1 + (count++ % 5) }), { context: 4096 });
  const cache = scratchFolder();
  const asked = async (settings, answer) => {
    const judge = await judgeFor(t, { endpoint: url, cache, ...settings });
    const { criteria } = await judge.score(item(answer), { ...ONE, repeats: 3 });
    return [criteria.coherence.repeats, prompts.splice(0).length, judge.usage().cached];
  };
  const [repeats, ...cost] = await asked();
  assert.deepEqual(
    [repeats.toSorted(), cost],
    [
      [1, 2, 3],
      [3, 0],
    ],
  );
  assert.deepEqual(await asked(), [repeats, 0, 3]);
  writeFileSync(filesIn(cache)[0], "{");
  assert.deepEqual((await asked()).slice(1), [1, 2]);
  const other = await scriptedServer(t, () => verdict({ score: 5 }), { context: 4096 });
  assert.deepEqual((await asked({ endpoint: other.url }))[0], [5, 5, 5]);
  for (const change of [[{ temperature: 1 }], [{}, "5"], [{ cache: null }]])
    assert.equal((await asked(...change))[1], 3);
});

test("a model that refuses temperature and max_tokens is asked without them from then on", async (t) => {
  const api = await faultyApi(t, (body) => {
    if ("max_tokens" in body)
      return refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.");
    return "temperature" in body ? refusal(400, "Unsupported value: 'temperature' does not support 0.") : ok();
  });
  const warnings = [];
  const judge = await judgeFor(t, { ...api.settings, retries: 0 }, { observer: { warn: (w) => warnings.push(w) } });
  for (const answer of ["4", "5"]) assert.equal((await judge.score(item(answer), ONE)).score, 4);
  const { max_completion_tokens, response_format } = api.bodies.at(-1);
  assert.deepEqual([api.bodies.length, max_completion_tokens, warnings.length], [4, 1024, 1]);
  assert.deepEqual(response_format.json_schema.schema.properties.score.enum, [1, 2, 3, 4, 5]);
});

test("a request that is refused for its own sake fails alone, and changes no other", async (t) => {
  const api = await faultyApi(t, ({ messages }) =>
    messages[1].content.includes("long") ? refusal(400, "Too long, at this temperature") : ok(),
  );
  const judge = await judgeFor(t, { ...api.settings, concurrency: 1 });
  const results = await Promise.all(["long", "4"].map((answer) => judge.score(item(answer), ONE)));
  assert.deepEqual([results[0].error.kind, results[1].score, api.bodies.at(-1).temperature], ["request", 4, 0]);
});

test("busy, failing and stalled servers are tried again, after the wait that they ask for", async (t) => {
  const api = await faultyApi(t, (_, n) => [refusal(429, "Slow", "60"), refusal(503, "Down"), [200]][n - 1] ?? ok());
  const judge = await judgeFor(t, { ...api.settings, retries: 3, timeout_seconds: 1 });
  assert.equal((await judge.score(item(), ONE)).score, 4);
  assert.ok(api.bodies[1].at - api.bodies[0].at >= 59);
  assert.deepEqual([judge.usage().requests, judge.usage().recovery_rate], [4, 1]);
  const silent = await judgeFor(t, {
    ...(await faultyApi(t, () => [200])).settings,
    retries: 0,
    timeout_seconds: 0.05,
  });
  assert.deepEqual((await silent.score(item(), ONE)).error, {
    kind: "request",
    message: "no reply came within 0.05 s",
  });
});

test("requests keep to the concurrency and the rate limit", async (t) => {
  let [open, most] = [0, 0];
  const api = await faultyApi(t, async () => {
    most = Math.max(most, ++open);
    await setTimeout(5);
    open--;
    return ok();
  });
  const askAll = (judge) => Promise.all([..."abcdef"].map((answer) => judge.score(item(answer), ONE)));
  await askAll(await judgeFor(t, { ...api.settings, concurrency: 2 }));
  assert.ok(most <= 2);
  const start = performance.now();
  await askAll(await judgeFor(t, { ...api.settings, requests_per_minute: 1500 }));
  assert.ok(api.bodies.at(-1).at - start >= 5 * 40);
});

test("a wrong key or address stops the work, and a server that is lost later gives errors", async (t) => {
  setEnvironment(t, { OPENAI_API_KEY: KEY });
  const denied = await faultyApi(t, () => refusal(401, `Bad key ${KEY}`));
  const judge = await judgeFor(t, { ...denied.settings, concurrency: 1 });
  await Promise.all([..."abc"].map((answer) => assertRefused(() => judge.score(item(answer), ONE), /Bad key \[key\]/)));
  assert.equal(denied.bodies.length, 1);

  const api = await faultyApi(t, () => ok());
  const [early, late] = [
    await judgeFor(t, { ...api.settings, retries: 0 }),
    await judgeFor(t, { ...api.settings, retries: 0 }),
  ];
  await early.score(item(), ONE);
  api.close();
  assert.equal((await early.score(item(), ONE)).error.kind, "request");
  await assertRefused(() => late.score(item(), ONE), /Check its URL/);
});

test("a key from .env is sent, and reaches no result, cache or child process", async (t) => {
  process.chdir(scratchFolder());
  writeFileSync(".env", `JUDGE_KEY=${KEY}\n`);
  const replies = [ok(JSON.stringify({ reason: KEY, score: 4 })), ok(KEY), refusal(500, KEY)];
  const api = await faultyApi(t, (_, n) => replies[n - 1]);
  const judge = { ...api.settings, key_env: "JUDGE_KEY", cache: "cache", retries: 0 };
  const settings = { data: { test: sumRows(3) }, rewards: [{ type: "judge", ...ONE, judge }] };
  const { summary } = await evaluate({ predictions: ["1", "2", "3"] }, settings, { out: "out" });
  assert.deepEqual(summary.judges.judge.errors, { unreadable: 1, request: 1 });
  assert.equal(api.requests[0].headers.authorization, `Bearer ${KEY}`);
  const written = [...filesIn("out"), ...filesIn("cache")];
  assert.deepEqual([written.length, written.filter((file) => readFileSync(file, "utf8").includes(KEY))], [5, []]);
  assert.equal(process.env.JUDGE_KEY, undefined);
  await assertRefused(() => openJudge({ ...judge, key_env: "OTHER_KEY" }), /is not set/);
});

test("one variable's key is not sent to two hosts", async (t) => {
  setEnvironment(t, { OPENAI_API_KEY: KEY, OTHER_KEY: "other" });
  const sent = new Map();
  t.mock.method(globalThis, "fetch", async (url, { headers }) => {
    sent.set(new URL(url).hostname, headers.get("authorization"));
    return Response.json(ok()[1]);
  });
  const at = (host, more) => ({ endpoint: `http://${host}`, model: host, ...more });
  const judge = at("judge.test");
  const data = { test: sumRows(1) };
  const judged = (subject) =>
    evaluate(subject, { data, rewards: [{ type: "accuracy" }, { type: "judge", ...ONE, judge }] });
  const cases = [{ name: "sum", prompt: "2 + 2?", min_judge_score: 3 }];
  for (const job of [
    () => judged(at("model.test")),
    () => judged({ servers: ["http://model.test"] }),
    () => runSuite({ subject: at("model.test"), judge, cases }),
    () => synth({ writer: at("model.test"), judge, reference: sumRows(3), out: scratchFolder() }),
    () =>
      train(
        tinyRunConfig({ teacher: at("model.test"), sft: { source: "teacher" }, rewards: [{ type: "judge", judge }] }),
      ),
  ])
    await assertRefused(job, /OPENAI_API_KEY would go to both \w+\.test and \w+\.test/);
  assert.equal(sent.size, 0);
  await judged(at("keyless.test", { key_env: null }));
  await judged(at("other.test", { key_env: "OTHER_KEY" }));
  await judged(at("localhost"));
  const own = `Bearer ${KEY}`;
  const expected = { "judge.test": own, "keyless.test": null, "other.test": "Bearer other", localhost: own };
  assert.deepEqual(Object.fromEntries(sent), expected);
});

test("OpenAI's own headers go to no other host, and a key does not follow a redirect", async (t) => {
  const custom = "Authorization: Bearer hidden\n Api-Key: hidden";
  setEnvironment(t, { JUDGE_KEY: KEY, OPENAI_ORG_ID: "hidden", OPENAI_CUSTOM_HEADERS: custom });
  const second = await faultyApi(t, () => ok());
  const first = await faultyApi(t, () => [307, {}, { location: `${second.settings.endpoint}/v1/chat/completions` }]);
  const judge = await judgeFor(t, { ...first.settings, key_env: "JUDGE_KEY" });
  assert.equal((await judge.score(item(), ONE)).score, 4);
  const [{ headers }] = first.requests;
  assert.deepEqual([headers.authorization, second.requests[0].headers.authorization], [`Bearer ${KEY}`, undefined]);
  assert.doesNotMatch(JSON.stringify(headers), /hidden/);
});

test("a pool's echo of the key is hidden, and a mangled key is named and not shown", async (t) => {
  setEnvironment(t, { OPENAI_API_KEY: KEY, JUDGE_KEY: `“${KEY}”` });
  const { url } = await scriptedServer(t, () => KEY, { context: 4096 });
  const { samples } = await evaluate({ servers: [url] }, { data: { test: sumRows(1) } });
  assert.equal(samples[0].completion, "[key]");
  await assertRefused(() => openJudge({ endpoint: url, key_env: "JUDGE_KEY" }), /^The key in JUDGE_KEY has stray/);
});

test("a slow reply is not cut short by the time-outs of fetch itself", async (t) => {
  const api = await faultyApi(t, () => setTimeout(1500, ok()));
  // The first use of fetch's classes makes its dispatcher.
  new Headers();
  const place = Symbol.for("undici.globalDispatcher.1");
  const usual = globalThis[place];
  globalThis[place] = new usual.constructor({ headersTimeout: 1 });
  t.after(() => Reflect.set(globalThis, place, usual));
  const judge = await judgeFor(t, { ...api.settings, retries: 0 });
  assert.equal((await judge.score(item(), ONE)).score, 4);
});

test("an episode that outgrows the server's context is cut off, and the others stand", async (t) => {
  const tool_calls = [{ id: "1", function: { name: "calculator", arguments: '{"expression": "1 + 1"}' } }];
  const full = refusal(400, "This model's maximum context length is 4096 tokens.");
  const api = await faultyApi(
    t,
    (_, n) => [[200, { choices: [{ message: { tool_calls } }] }], ok(), full][n - 1] ?? full,
  );
  const run = () =>
    evaluate({ ...api.settings, concurrency: 1 }, { data: { test: sumRows(2) }, tools: ["calculator"] });
  assert.deepEqual((await run()).samples.map(({ finish_reason }) => finish_reason).sort(), ["length", "stop"]);
  await assert.rejects(run, /No problem got a reply.*maximum context length/);
});

test(".env is read as people save it, and the environment comes first", async (t) => {
  process.chdir(scratchFolder());
  for (const content of ["\uFEFFA_KEY=k\r\n", "# Keys\n  \nB=\nexport A_KEY='k'", 'B=1\r A_KEY = "k" # mine\r']) {
    writeFileSync(".env", content);
    assert.equal(secret("A_KEY"), "k", content);
  }
  writeFileSync(".env", "\uFEFFA_KEY=k", "utf16le");
  await assertRefused(() => secret("A_KEY"), /\.env is not UTF-8/);
  setEnvironment(t, { A_KEY: "own" });
  assert.equal(secret("A_KEY"), "own");
  process.chdir(scratchFolder());
  mkdirSync(".env");
  assert.equal(secret("B_KEY"), undefined);
});
