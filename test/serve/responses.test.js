/** The Responses API, and thinking apart from the answer in both APIs. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { OpenAI } from "openai";
import { Refusal } from "#dist/chat/answering/refusal.js";
import { listenForKeys } from "#dist/chat/openai/server/app.js";
import { ResponseStore } from "#dist/chat/openai/server/responses-store.js";
import { call, scriptedServer, tinyChat, tinyServer, user } from "../helpers/serving.js";

const CLOCK = { type: "function", name: "clock" };
const THOUGHT = "<think>\nSo 日\n</think>\n\n";

async function eventsOf(url, body) {
  const response = await call(`${url}/v1/responses`, { body: { ...body, stream: true } });
  return response.body
    .trim()
    .split("\n\n")
    .map((lines, i) => {
      const [, name, data] = /^event: (.*)\ndata: (.*)$/.exec(lines);
      const event = JSON.parse(data);
      assert.deepEqual([event.type, event.sequence_number], [name, i]);
      return event;
    });
}

test("a response has the tokens, scores and usage of the same chat completion", async (t) => {
  const { client } = await tinyServer(t);
  const shared = { seed: 5, temperature: 0.8, top_p: 0.9, top_logprobs: 2 };
  const messages = [{ role: "system", content: "Be brief.\n\nBe kind." }, ...user("Hello")];
  const chat = await client.chat.completions.create({ ...shared, messages, max_tokens: 20, logprobs: true });
  const input = [{ role: "developer", content: "Be kind." }, ...user([{ type: "input_text", text: "Hello" }])];
  const request = { ...shared, instructions: "Be brief.", input, max_output_tokens: 20 };
  for (const response of [
    await client.responses.create(request),
    await client.responses.stream(request).finalResponse(),
  ]) {
    const [{ message, logprobs }] = chat.choices;
    assert.deepEqual(
      [response.output_text, response.output[0].content[0].logprobs],
      [message.content, logprobs.content],
    );
    assert.deepEqual([response.status, response.incomplete_details], ["incomplete", { reason: "max_output_tokens" }]);
    assert.deepEqual([response.usage.input_tokens, response.usage.output_tokens], [chat.usage.prompt_tokens, 20]);
  }
});

test("a stream opens and closes each item in turn, and its last event holds them all", async (t) => {
  const reply = `${THOUGHT}Wait.\n<tool_call>\n{"name": "clock", "arguments": {"zone": 1.0}}\n</tool_call>`;
  const { url } = await scriptedServer(t, () => reply);
  const events = await eventsOf(url, { input: "Go", tools: [CLOCK] });
  const item = (...inner) => ["output_item.added", ...inner, "output_item.done"];
  const part = (name, text) => [`${name}.added`, `${text}.delta`, `${text}.done`, `${name}.done`];
  assert.deepEqual(
    events.map(({ type }) => type.replace("response.", "")).filter((type, i, all) => type !== all[i - 1]),
    [
      ...["created", "in_progress"],
      ...item(...part("reasoning_summary_part", "reasoning_summary_text")),
      ...item(...part("content_part", "output_text")),
      ...item("function_call_arguments.delta", "function_call_arguments.done"),
      "completed",
    ],
  );
  const { output } = events.at(-1).response;
  const streamed = output.map(({ id }, at) =>
    events
      .flatMap(({ item_id, output_index, delta = [] }) => (item_id === id && output_index === at ? delta : []))
      .join(""),
  );
  assert.deepEqual(streamed, ["So 日", "Wait.", '{"zone": 1.0}']);
  assert.deepEqual([output[0].summary[0].text, output[1].content[0].text, output[2].arguments], streamed);
});

test("an empty reply is a message, and a failure is an error that the client throws", async (t) => {
  const { client } = await scriptedServer(t, (prompt) =>
    prompt.includes("Fail") ? Promise.reject(new Error("x")) : "",
  );
  const { output } = await client.responses.create({ input: "Go" });
  assert.deepEqual([output.length, output[0].content[0].text], [1, ""]);
  await assert.rejects(client.responses.stream({ input: "Fail" }).finalResponse(), /The server failed/);
});

test("a chat's thinking comes apart, has no scores, and goes back where it was", async (t) => {
  const { client, prompts } = await scriptedServer(t, () => `${THOUGHT}Yes`);
  const request = { messages: user("Go"), reasoning_effort: "low", logprobs: true };
  const { choices, usage } = await client.chat.completions.create(request);
  const [{ message, logprobs }] = choices;
  assert.deepEqual([message.reasoning_content, message.content], ["So 日", "Yes"]);
  assert.equal(logprobs.content.map(({ token }) => token).join(""), "Yes");
  assert.equal(
    usage.completion_tokens_details.reasoning_tokens,
    usage.completion_tokens - tinyChat.encodeReply("Yes").length,
  );
  assert.match(tinyChat.spell(prompts[0]), /assistant\n$/);

  const deltas = [];
  for await (const chunk of await client.chat.completions.create({ ...request, stream: true }))
    deltas.push(chunk.choices[0].delta);
  const joined = (key) => deltas.map((delta) => delta[key] ?? "").join("");
  assert.deepEqual([joined("reasoning_content"), joined("content")], ["So 日", "Yes"]);

  await client.chat.completions.create({ messages: [...user("Go"), message] });
  assert.ok(tinyChat.spell(prompts.at(-1)).includes(`${THOUGHT}Yes<|im_end|>`));
  const ask = async (more) => (await client.chat.completions.create({ ...request, ...more })).choices[0].message;
  assert.equal((await ask({ reasoning_format: "none" })).content, `${THOUGHT}Yes`);
  const cut = await ask({ max_tokens: 4 });
  assert.deepEqual([cut.reasoning_content, cut.content], ["So", ""]);
});

test("what a response cannot honour is refused by name, even in a stream", async (t) => {
  const { client, prompts } = await scriptedServer(t, () => "ok");
  const { id, output } = await client.responses.create({ input: "Go", store: false });
  for (const [changes, param = Object.keys(changes)[0], status = 400] of [
    [{ input: [] }],
    [{ input: "long ".repeat(500) }],
    [{ input: user([{ type: "input_image", image_url: "data:," }]) }, "input.0.content"],
    [{ input: [{ type: "web_search_call" }] }, "input.0.type"],
    [{ tools: [{ type: "web_search" }] }, "tools.0.type"],
    [{ tool_choice: CLOCK }],
    [{ background: true }],
    [{ conversation: "conv_1" }],
    [{ messages: [] }],
    [{ model: "gpt" }, "model", 404],
    [{ previous_response_id: id }, "previous_response_id", 404],
    [{ input: [{ id: output[0].id }] }, "input.0.id", 404],
  ])
    for (const stream of [false, true])
      await assert.rejects(client.responses.create({ input: "Go", stream, ...changes }), { status, param }, param);
  assert.equal(prompts.length, 1);
});

test("a key sees only its own stored responses and items", async (t) => {
  const asks = [];
  const answer = async (ask) => {
    if (ask.model === "late") throw new Refusal(409, "late", "Too late.");
    asks.push(ask);
    return {
      replies: [{ text: `Reply ${asks.length}`, calls: [], finishReason: "stop" }],
      promptTokens: 1,
      replyTokens: 1,
    };
  };
  const answerers = new Map(["a", "b"].map((name) => [name, { name, answer }]));
  const { baseURL, close } = await listenForKeys((key) => answerers.get(key));
  t.after(close);
  const [a, b, stranger] = ["a", "b", "c"].map((apiKey) => new OpenAI({ baseURL, apiKey, maxRetries: 0 }).responses);
  const first = await a.create({ instructions: "Once.", input: "One" });
  const second = await a.stream({ input: "Two", previous_response_id: first.id }).finalResponse();
  await a.create({ input: [{ type: "item_reference", id: first.output[0].id }], previous_response_id: second.id });
  assert.deepEqual(
    asks.at(-1).messages.map(({ content }) => content),
    ["One", "Reply 1", "Two", "Reply 2", "Reply 1"],
  );
  const uses = (client) => [
    () => client.create({ input: "Two", previous_response_id: first.id }),
    () => client.create({ input: [{ id: first.output[0].id }] }),
    () => client.retrieve(first.id),
    () => client.delete(first.id),
  ];
  for (const use of uses(b)) await assert.rejects(use, { status: 404 });
  for (const use of uses(stranger)) await assert.rejects(use, { status: 401 });
  await assert.rejects(a.create({ input: Array(2).fill({ id: first.output[0].id }) }), {
    status: 400,
    param: "input.1.id",
  });
  assert.deepEqual(await a.retrieve(first.id), first);
  await a.delete(first.id);
  for (const use of uses(a)) await assert.rejects(use, { status: 404 });
  await assert.rejects(a.create({ model: "late", input: "Go", stream: true }), { status: 409 });
});

test("a full store drops what has gone unused for longest", () => {
  const store = new ResponseStore(5000);
  const add = (id) =>
    store.add({ id, output: [{ id, type: "message", role: "assistant", content: "x".repeat(1000) }] }, []);
  const item = (id) => store.conversation({ input: [{ type: "item_reference", id }] });
  for (const id of "abc") add(id);
  store.get("a");
  item("a");
  add("d");
  for (const get of [(id) => store.get(id), item]) {
    assert.throws(() => get("b"), { status: 404, message: /store set to false/ });
    for (const id of "acd") assert.ok(get(id));
  }
});
