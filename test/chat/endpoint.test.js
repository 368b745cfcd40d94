import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { endpointModel } from "#dist/chat/endpoint.js";
import { setEnvironment } from "../data/helpers.js";
import { inputError } from "../helpers/refusals.js";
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
    const [status, body] = sent ? await answer() : [200, { data: models.map((id) => ({ id })) }];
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
