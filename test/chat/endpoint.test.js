import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { endpointModel } from "#dist/chat/endpoint.js";
import { evaluate, openModel } from "#dist/index.js";
import { setEnvironment } from "../data/helpers.js";
import { inputError } from "../helpers/refusals.js";
import { sumRows } from "../helpers/runs.js";
import { serve } from "../helpers/server.js";

const messages = [{ role: "user", content: "Hi" }];
const ask = (model, sample = 0) => model.reply(messages, { maxNewTokens: 9, temperature: 0.5, key: [sample] });
const chat = (content, finish_reason, usage) => ({ choices: [{ message: { content }, finish_reason }], usage });

/** A local API whose chat route gives `[status, body]`. */
async function mockApi(t, { key = "", models = ["tiny"], answer }) {
  setEnvironment(t, { OPENAI_API_KEY: key });
  const requests = [];
  const { url } = await serve(t, async (request, response) => {
    const sent = await text(request);
    if (sent) requests.push({ path: request.url, key: request.headers.authorization, body: JSON.parse(sent) });
    const [status, body] = sent
      ? await answer(requests.at(-1).body, requests.length)
      : [200, { data: models.map((id) => ({ id })) }];
    response.writeHead(status, { "content-type": "application/json", "retry-after-ms": "1" }).end(JSON.stringify(body));
  });
  return { url, requests };
}

test("a request carries the settings, the key and a seed of its own", async (t) => {
  const { url, requests } = await mockApi(t, {
    key: "test-key",
    answer: () => [200, chat("Yes", "length", { completion_tokens: 9 })],
  });
  const model = endpointModel({ url });
  assert.deepEqual(await ask(model), { text: "Yes", finishReason: "length", tokenCount: 9 });
  await ask(model, 1);
  const { seed } = requests[0].body;
  assert.deepEqual(requests[0], {
    path: "/v1/chat/completions",
    key: "Bearer test-key",
    body: { model: "tiny", messages, max_tokens: 9, temperature: 0.5, seed },
  });
  assert.notEqual(requests[1].body.seed, seed);
});

test("no key is sent without one, and no token count is made up", async (t) => {
  const { url, requests } = await mockApi(t, { answer: () => [200, chat(null, "stop")] });
  assert.deepEqual(await ask(endpointModel({ url: `${url}/api/`, model: "m" })), {
    text: "",
    finishReason: "stop",
    tokenCount: null,
  });
  assert.deepEqual([requests[0].path, requests[0].key], ["/api/chat/completions", undefined]);
});

test("only so many requests are open at once", async (t) => {
  let [open, most] = [0, 0];
  const answer = async () => {
    open++;
    most = Math.max(most, open);
    await new Promise((resolve) => setTimeout(resolve, 5));
    open--;
    return [200, chat("a", "stop")];
  };
  const model = endpointModel({ url: (await mockApi(t, { answer })).url, concurrency: 3 });
  assert.equal((await Promise.all(Array.from({ length: 12 }, (_, i) => ask(model, i)))).length, 12);
  assert.ok(most <= 3);
});

test("a refusal hides the key and stops the queue, and a later call tries again", async (t) => {
  const { url, requests } = await mockApi(t, {
    key: "test-key",
    answer: () => [401, { error: { message: "Bad key:\ntest-key" } }],
  });
  const model = endpointModel({ url, concurrency: 1 });
  const refused = inputError(/401 Bad key: \[key\]\. Check/);
  await Promise.all([0, 1, 2].map((i) => assert.rejects(ask(model, i), refused)));
  assert.equal(requests.length, 1);
  await assert.rejects(ask(model), refused);
  assert.equal(requests.length, 2);
});

test("a server's own fault is retried, and is not the user's", async (t) => {
  const { url, requests } = await mockApi(t, { answer: () => [503, { error: { message: "busy" } }] });
  await assert.rejects(ask(endpointModel({ url })), { name: "RequestFailed", mayPass: true, message: /503 busy/ });
  assert.equal(requests.length, 3);
});

test("a bad URL, an unclear model and a reply of another kind are named", async (t) => {
  const { url } = await mockApi(t, { models: ["a", "b"], answer: () => [200, { hello: 1 }] });
  assert.throws(() => endpointModel({ url: "not a url" }), inputError(/must be a URL/));
  await assert.rejects(ask(endpointModel({ url })), inputError(/lists 2 models \["a","b"\]/));
  await assert.rejects(ask(endpointModel({ url, model: "a" })), inputError(/not a chat completion/));
});

const YES = [200, chat("Yes", "stop")];

/** What a server may say of one request, the error that it is, and the requests that it takes. */
const FAILURES = [
  [[200, chat("", "content_filter")], "RequestFailed", /finish_reason content_filter/, 1],
  [[200, chat("Half", "error")], "RequestFailed", /finish_reason error/, 2],
  [[200, { error: { message: "Upstream broke", code: 502 } }], "RequestFailed", /Upstream broke/, 2],
  [[200, { error: "Model is loading" }], "RequestFailed", /Model is loading/, 2],
  [[200, { error: { message: "Odd", type: "invalid_request_error" } }], "RequestFailed", /Odd/, 1],
  [[200, { choices: [{ message: { content: "" }, error: { message: "Cut" } }] }], "RequestFailed", /Cut/, 2],
  [[200, { error: { message: "No such user", code: 401 } }], "InputError", /No such user.*OPENAI_API_KEY/, 1],
  [[400, { object: "error", message: "Too long" }], "RequestFailed", /400 Too long$/, 1],
  [[422, { detail: "Bad role" }], "RequestFailed", /422 Bad role$/, 1],
  [[403, { error: { message: "Your input was flagged" } }], "RequestFailed", /flagged/, 1],
  [[403, { error: { message: "Not in your region" } }], "InputError", /region/, 1],
  [[400, [{ error: { message: "API key not valid." } }]], "InputError", /400 API key not valid\. Check/, 1],
  [[400, { message: "Invalid model: m" }], "InputError", /Invalid model/, 1],
  [[400, { error: { message: "Your credit balance is too low" } }], "InputError", /credit balance/, 1],
  [[404, { error: { message: "No m" } }], "InputError", /404 No m/, 1],
  [[429, { error: { message: "No credit", code: "insufficient_quota" } }], "InputError", /No credit/, 1],
];

test("a failure is never an answer, is retried if that can help, and stops the others only if it dooms them", async (t) => {
  const failing = FAILURES.map(async ([failure, name, message, tries]) => {
    const { url, requests } = await mockApi(t, { answer: ({ max_tokens }) => (max_tokens === 9 ? failure : YES) });
    const model = endpointModel({ url, model: "m", concurrency: 1, retries: 1 });
    const [first, next] = [ask(model), model.reply(messages, { maxNewTokens: 1, temperature: 0, key: [] })];
    const [, { status }] = await Promise.allSettled([first, next]);
    await assert.rejects(first, { name, message });
    const isOwn = name === "RequestFailed";
    assert.deepEqual([status, requests.length], isOwn ? ["fulfilled", tries + 1] : ["rejected", tries], `${message}`);
  });
  await Promise.all(failing);
});

test("an episode sends back the reasoning, signatures and parts of each reply", async (t) => {
  const call = { id: "c1", type: "function", function: { name: "calculator", arguments: '{"expression":"0+2"}' } };
  const first = {
    role: "assistant",
    content: [
      { type: "thinking", thinking: [{ type: "text", text: "Final Answer: 7" }] },
      { type: "text", text: "Adding." },
    ],
    reasoning_content: "I should add.",
    tool_calls: [{ ...call, extra_content: { google: { thought_signature: "c2ln" } } }],
  };
  const last = chat([first.content[0], { type: "text", text: "Final " }, { type: "text", text: "Answer: 2" }], "stop");
  for (const takesReasoning of [true, false]) {
    const answer = ({ messages }) => {
      const said = messages.find(({ role }) => role === "assistant");
      if (!said) return [200, { choices: [{ message: { ...first, annotations: [], refusal: null } }] }];
      return said.reasoning_content && !takesReasoning ? [400, { error: "reasoning_content is refused" }] : [200, last];
    };
    const { url, requests } = await mockApi(t, { answer });
    const { samples } = await evaluate({ endpoint: url }, { data: { test: sumRows(1) }, tools: ["calculator"] });
    assert.equal(samples[0].completion, "Final Answer: 2");
    const { reasoning_content: _, ...bare } = first;
    assert.deepEqual(requests.at(-1).body.messages.at(-2), takesReasoning ? first : bare);
  }
});

test("an endpoint that is told to think has its reasoning in the sample, and gets it back as it gave it", async (t) => {
  const call = { id: "c1", type: "function", function: { name: "calculator", arguments: '{"expression":"0+2"}' } };
  const first = { role: "assistant", content: "Adding.", reasoning_content: "Add.", tool_calls: [call] };
  for (const [content, finish_reason, sample] of [
    ["Final Answer: 2", "stop", "<think>\nIs it 7?\n</think>\n\nFinal Answer: 2"],
    ["", "length", "<think>\nIs it 7?"],
  ]) {
    const last = { message: { content, reasoning: "Is it 7?" }, finish_reason };
    const answer = ({ messages }) => [200, { choices: [messages.at(-1).role === "tool" ? last : { message: first }] }];
    const { url, requests } = await mockApi(t, { answer });
    const config = { data: { test: sumRows(1) }, tools: ["calculator"], prompt: { thinking: true } };
    const { samples } = await evaluate({ endpoint: url }, config);
    assert.deepEqual([samples[0].episode.messages.at(-1).content, samples[0].correct], [sample, content !== ""]);
    assert.deepEqual(requests.at(-1).body.messages.at(-2), first);
  }
});

test("an endpoint is told not to think in each way that it takes, and the user is told if none works", async (t) => {
  const told = async (answer, options) => {
    const { url, requests } = await mockApi(t, { answer });
    const warnings = [];
    const model = await openModel({ endpoint: url }, { ...options, observer: { warn: (text) => warnings.push(text) } });
    for (const sample of [0, 1]) assert.equal((await ask(model, sample)).text, "Yes");
    const { chat_template_kwargs, reasoning_effort } = requests.at(-1).body;
    return [chat_template_kwargs?.enable_thinking, reasoning_effort, warnings.join("|")];
  };
  const refusing = (fields, text) => (body) => {
    const field = fields.find((name) => name in body);
    return field ? [400, { error: { message: text ?? `Unknown parameter: '${field}'.` } }] : YES;
  };
  assert.deepEqual(await told(() => YES), [false, "none", ""]);
  assert.deepEqual(await told(() => YES, { prompt: { thinking: true } }), [true, undefined, ""]);
  assert.deepEqual(await told(() => YES, { ownThinking: true }), [undefined, undefined, ""]);
  assert.deepEqual(await told(refusing(["reasoning_effort"])), [false, undefined, ""]);
  const off = { prompt: { thinking: false } };
  assert.deepEqual(await told(refusing(["chat_template_kwargs"]), off), [undefined, "none", ""]);
  const neither = await told(refusing(["chat_template_kwargs", "reasoning_effort"], "Bad request"), off);
  assert.match(neither.join(), /^,,tiny refuses to be told whether to think[^|]*$/);
  const thought = [200, { choices: [{ message: { content: "Yes", reasoning: "Hm." } }] }];
  assert.match((await told(() => thought))[2], /^[^|]* thinks, though prompt.thinking is false[^|]*$/);

  // By default, a hosted model reasons as it does for any other client.
  assert.deepEqual(await told(refusing(["chat_template_kwargs"])), [undefined, undefined, ""]);
  const hosted = await told((body) => (body.chat_template_kwargs ? [400, { error: "Invalid argument" }] : thought));
  assert.match(hosted.join(), /^,,[^|]* thinks, which a local model by default does not[^|]*$/);
  // The temperature is kept where a refusal quotes it.
  const quoting = (body) => (body.reasoning_effort ? [422, { detail: [{ input: body }] }] : YES);
  assert.deepEqual(await told(quoting), [undefined, undefined, ""]);
});

test("a server that fails every prompt stops the others, and one that fails a stretch of them does not", async (t) => {
  const outcomes = async (answer) => {
    const { url, requests } = await mockApi(t, { answer });
    const model = endpointModel({ url, model: "m", concurrency: 2, retries: 0 });
    const options = { maxNewTokens: 1, temperature: 0, key: [] };
    const replies = Array.from({ length: 40 }, (_, i) => model.reply([{ role: "user", content: `${i}` }], options));
    return { last: (await Promise.allSettled(replies)).at(-1), requests: requests.length };
  };
  for (const [status, name] of [
    [500, "Error"],
    [400, "InputError"],
  ]) {
    const { last, requests } = await outcomes(() => [status, { error: "Broken" }]);
    assert.match(String(last.reason), new RegExp(`^${name}: .* ${status} Broken. It fails every request`));
    assert.ok(requests < 24, `${requests} requests`);
  }
  const stretch = await outcomes(({ messages }) => (messages[0].content < 20 ? [500, { error: "Too long" }] : YES));
  assert.deepEqual([stretch.last.status, stretch.requests], ["fulfilled", 41]);
});
