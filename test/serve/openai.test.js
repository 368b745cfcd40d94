/** OpenAI's API and /generate, through the official client. */
import assert from "node:assert/strict";
import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tokenAnswer } from "#dist/chat/answering/token-answer.js";
import { tokenReply } from "#dist/chat/answering/token-reply.js";
import { askOfChat, chatRequest } from "#dist/chat/openai/server/chat-request.js";
import { evaluate, exportRun, generate, train } from "#dist/index.js";
import { sumRows, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { call, scriptedServer, tinyChat, tinyServer, user } from "../helpers/serving.js";
import { TINY_TOKENS } from "../helpers/tiny-chat-model.js";

const LOCAL = { model: tinyModelFolder, device: "cpu", threads: 1 };
const WEATHER = { type: "function", function: { name: "weather", parameters: { type: "object" } } };
const CLOCK = { type: "function", function: { name: "clock" } };
const callText = (name, args) => `<tool_call>\n${JSON.stringify({ name, arguments: args })}\n</tool_call>`;

async function all(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

/** Asks for a whole reply and for a stream, which the client's own code adds up. They must be the same. */
async function bothWays(client, request) {
  const whole = await client.chat.completions.create(request);
  const stream = client.chat.completions.stream({ ...request, stream_options: { include_usage: true } });
  const added = await stream.finalChatCompletion();
  const essence = ({ choices, usage }) => ({
    usage,
    choices: choices.map(({ message, finish_reason, logprobs }) => ({
      content: message.content || "",
      calls: message.tool_calls?.map(({ function: { name, arguments: given } }) => [name, JSON.parse(given)]) ?? [],
      finish_reason,
      scores: logprobs?.content ?? [],
    })),
  });
  assert.deepEqual(essence(added), essence(whole));
  return { ...essence(whole), ...essence(whole).choices[0], whole };
}

test("every route gives the tokens and log-probabilities of generate", async (t) => {
  const { url, client } = await tinyServer(t);
  for (const temperature of [0, 0.9]) {
    const settings = { prompt: "Hello 日本", system: "Be brief.", temperature, seed: 7, max_new_tokens: 24 };
    const wanted = await generate({ ...LOCAL, ...settings });
    assert.deepEqual((await call(`${url}/generate`, { body: settings })).body, wanted);
    const { body } = await call(`${url}/generate`, { body: { ...settings, stream: true } });
    const events = body
      .trim()
      .split("\n\n")
      .map((line) => JSON.parse(line.slice("data: ".length)));
    assert.deepEqual(events.pop(), wanted);
    assert.equal(events.map(({ delta }) => delta).join(""), wanted.text);

    const shared = { model: "tiny", temperature, seed: 7, max_tokens: 24 };
    const messages = [{ role: "developer", content: [{ type: "text", text: "Be brief." }] }, ...user("Hello 日本")];
    const chat = await bothWays(client, { ...shared, messages, logprobs: true });
    const scored = wanted.logprobs.slice(0, wanted.finish_reason === "stop" ? -1 : undefined);
    assert.deepEqual([chat.content, chat.finish_reason], [wanted.text, wanted.finish_reason]);
    assert.deepEqual(
      chat.scores.map(({ logprob }) => logprob),
      scored,
    );
    assert.equal(Buffer.from(chat.scores.flatMap(({ bytes }) => bytes)).toString(), wanted.text);
    const [prompt_tokens, completion_tokens] = [wanted.prompt_token_ids.length, wanted.token_ids.length];
    assert.deepEqual(chat.usage, { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens });

    for (const prompt of [wanted.prompt_token_ids, tinyChat.spell(wanted.prompt_token_ids)]) {
      const [choice] = (await client.completions.create({ ...shared, prompt, logprobs: 0 })).choices;
      assert.deepEqual([choice.text, choice.logprobs.token_logprobs], [wanted.text, scored]);
    }
  }
  assert.deepEqual(
    (await client.models.list()).data.map(({ id }) => id),
    ["tiny"],
  );
  assert.equal((await client.models.retrieve("tiny")).max_model_len, 2048);
  await assert.rejects(client.models.retrieve("other/model"), { status: 404, code: "model_not_found" });
});

test("n gives different replies, a seed repeats them, and no seed does not", async (t) => {
  const { client } = await tinyServer(t);
  const request = { model: "tiny", messages: user("Go"), max_completion_tokens: 16, n: 3 };
  const { choices } = await bothWays(client, { ...request, seed: 2 ** 60 });
  assert.equal(new Set(choices.map(({ content }) => content)).size, 3);
  const unseeded = async () => (await client.chat.completions.create(request)).choices;
  assert.notDeepEqual(await unseeded(), await unseeded());
});

test("a stop string ends sampling in the engine, and a reply ends where the context does", async (t) => {
  const { client } = await tinyServer(t, { context: 64 });
  const request = { model: "tiny", messages: user("Go"), seed: 3 };
  const full = await bothWays(client, { ...request, max_tokens: 1000 });
  assert.deepEqual([full.usage.total_tokens, full.finish_reason], [64, "length"]);
  const [stop] = /[ -~]{2}/.exec(full.content.slice(5));
  const cut = await bothWays(client, { ...request, stop });
  assert.deepEqual([cut.content, cut.finish_reason], [full.content.split(stop)[0], "stop"]);
  assert.ok(cut.usage.total_tokens < 64);
});

test("a run's adapter and its export are served with its system prompt and thinking setting", async (t) => {
  const config = tinyRunConfig({ prompt: { system: "Add up.", thinking: true }, threads: 1 });
  await train(config, { stages: ["prepare", "sft", "export"] });
  const [adapter, exported] = ["sft", "export"].map((name) => join(config.output_dir, name));
  const ask = async (settings, body) => {
    const { url } = await tinyServer(t, settings);
    return (await call(`${url}/generate`, { body: { prompt: "1 + 2?", max_new_tokens: 8, ...body } })).body;
  };
  const promptOf = async (...args) => tinyChat.spell((await ask(...args)).prompt_token_ids);
  const trained = /^<\|im_start\|>system\nAdd up\.<\|im_end\|>\n<\|im_start\|>user\n1 \+ 2\?.*assistant\n$/s;
  assert.match(await promptOf({ model: exported }), trained);
  assert.match(await promptOf({ model: exported }, { system: "Mine.", thinking: false }), /^[^A]*Mine\..*<\/think>$/s);
  assert.match(await promptOf({ adapter, system: "Ours.", thinking: false }), /^[^A]*Ours\..*<\/think>$/s);
  const asTrained = { prompt: "1 + 2?", max_new_tokens: 8, system: "Add up.", thinking: true };
  const wanted = await generate({ ...LOCAL, ...asTrained, adapter });
  assert.notDeepEqual(wanted.logprobs, (await generate({ ...LOCAL, ...asTrained })).logprobs);
  assert.deepEqual(await ask({ adapter }), wanted);
  const [checkpoint] = readdirSync(join(config.output_dir, "checkpoints", "sft"));
  assert.match(await promptOf({ adapter: join(config.output_dir, "checkpoints", "sft", checkpoint) }), trained);
  const link = join(scratchFolder(), "latest");
  symlinkSync(adapter, link);
  assert.deepEqual(await ask({ adapter: link }), wanted);
  const out = join(scratchFolder(), "peft");
  await exportRun(config.output_dir, { format: "peft", policy: "sft", out });
  assert.deepEqual(await ask({ adapter: out }), wanted);
});

test("eval gives the same completions through the server as on the model", async (t) => {
  const { url } = await tinyServer(t);
  const settings = { data: { test: sumRows(5) }, eval: { max_new_tokens: 12 }, device: "cpu", threads: 1 };
  const { samples } = await evaluate({ model: tinyModelFolder }, settings);
  for (const subject of [{ endpoint: url }, { agent: url }, { servers: [url] }])
    assert.deepEqual((await evaluate(subject, settings)).samples, samples);
});

test("streams hold whole characters and no part of a stop string", async (t) => {
  const { client } = await scriptedServer(t, () => "né 😀 EN 日本語END rest");
  const request = { messages: user("Go"), stop: ["語END", "unused"], logprobs: true };
  const { content, scores, finish_reason } = await bothWays(client, request);
  assert.deepEqual([content, finish_reason], ["né 😀 EN 日本", "stop"]);
  assert.equal(Buffer.from(scores.flatMap(({ bytes }) => bytes)).toString(), content);
  const chunks = await all(client.chat.completions.create({ ...request, stream: true }));
  assert.deepEqual(chunks.map(({ choices }) => choices[0].delta.content).filter(Boolean), [...content]);
  assert.ok(chunks.every((chunk) => !("usage" in chunk) && chunk.object === "chat.completion.chunk"));
});

test("completions take several prompts, echo them, and place each token", async (t) => {
  const { client } = await scriptedServer(t, (prompt) => `${prompt.toUpperCase()} the end, and more`);
  const request = { prompt: ["a", "bc"], n: 2, echo: true, stop: "," };
  const wanted = ["aA the end", "aA the end", "bcBC the end", "bcBC the end"];
  const { choices, usage } = await client.completions.create(request);
  assert.deepEqual([choices.map(({ text }) => text), usage.prompt_tokens], [wanted, 3]);
  const texts = ["", "", "", ""];
  for (const chunk of await all(client.completions.create({ ...request, stream: true })))
    texts[chunk.choices[0].index] += chunk.choices[0].text;
  assert.deepEqual(texts, wanted);
  const [cut] = (await client.completions.create({ prompt: "bc", max_tokens: 4, temperature: 0, logprobs: 1 })).choices;
  assert.equal(cut.finish_reason, "length");
  assert.deepEqual(
    [cut.logprobs.tokens, cut.logprobs.text_offset],
    [
      ["B", "C", " the", " "],
      [2, 3, 4, 8],
    ],
  );
  assert.deepEqual(cut.logprobs.top_logprobs[2], { " the": -1 });
});

test("the client's own tool loop calls a tool and returns its result, whole and streamed", async (t) => {
  const script = (prompt) =>
    prompt.includes("<tool_response>\nrain") ? "It rains." : callText("weather", { city: "Oslo" });
  const { client } = await scriptedServer(t, script);
  for (const stream of [false, true]) {
    const cities = [];
    const run = ({ city }) => cities.push(city) && "rain";
    const tools = [{ type: "function", function: { ...WEATHER.function, function: run, parse: JSON.parse } }];
    assert.equal(
      await client.chat.completions.runTools({ messages: user("Oslo?"), tools, stream }).finalContent(),
      "It rains.",
    );
    assert.deepEqual(cities, ["Oslo"]);
  }
});

test("calls leave the text, unless they cannot be read or no tool is offered", async (t) => {
  let reply = `Let me see.\n${callText("weather", { city: "日本" })}\n${callText("clock", {})}`;
  const { client, prompts } = await scriptedServer(t, () => reply);
  const request = { messages: user("Go"), tools: [WEATHER, CLOCK] };
  const made = await bothWays(client, request);
  assert.deepEqual(made.calls, [
    ["weather", { city: "日本" }],
    ["clock", {}],
  ]);
  assert.deepEqual([made.content, made.finish_reason], ["Let me see.", "tool_calls"]);
  assert.equal((await bothWays(client, { ...request, parallel_tool_calls: false })).calls.length, 1);
  assert.equal((await bothWays(client, { ...request, tool_choice: "none" })).content, reply);
  assert.doesNotMatch(tinyChat.spell(prompts.at(-1)), /weather/);
  reply = "Hm <tool_call>{oops</tool_call>";
  const broken = await bothWays(client, request);
  assert.deepEqual([broken.content, broken.calls, broken.finish_reason], [reply, [], "stop"]);
});

test("tool_choice makes a model with random weights call an allowed tool", async (t) => {
  const { client } = await tinyServer(t);
  const parameters = {
    type: "object",
    properties: { on: { type: "boolean" } },
    required: ["on"],
    additionalProperties: false,
  };
  const tools = ["lamp", "fan", "oven"].map((name) => ({
    type: "function",
    function: { name, parameters, strict: true },
  }));
  const called = async (tool_choice, more) => {
    const { choices } = await bothWays(client, {
      messages: user("Go"),
      tools,
      tool_choice,
      n: 12,
      seed: 1,
      temperature: 100,
      ...more,
    });
    for (const { calls, content, finish_reason } of choices)
      assert.deepEqual([calls.length, typeof calls[0][1].on, content, finish_reason], [1, "boolean", "", "tool_calls"]);
    return [...new Set(choices.map(({ calls }) => calls[0][0]))].sort();
  };
  assert.deepEqual(await called(tools[1]), ["fan"]);
  const allowed = { type: "allowed_tools", allowed_tools: { mode: "required", tools: tools.slice(1) } };
  assert.deepEqual(await called(allowed, { parallel_tool_calls: false }), ["fan", "oven"]);
});

test("with no grammar, a call that must be made is begun for the model, and returned even if it is spoiled", async () => {
  const callsOf = async (rest, tool_choice) => {
    const source = { chat: tinyChat, context: 2048 };
    const sample = async () => ({ tokens: tinyChat.encodeRaw(rest), logProbs: [], finishReason: "stop" });
    const encode = (messages, options) => tinyChat.encodePrompt(messages, options);
    const start = (jobs, sampling) => jobs.map((job) => tokenReply({ ...source, sample }, job, sampling, {}));
    const ask = askOfChat(chatRequest.parse({ messages: user("Go"), tools: [WEATHER, CLOCK], tool_choice }));
    const { replies } = await tokenAnswer({ ...source, encode, start, unconstrained: true }, ask, undefined, () => {});
    return replies[0].calls.map(({ name, arguments: given }) => [name, given]);
  };
  assert.deepEqual(await callsOf(' {"at": 1}}\n</tool_call>', CLOCK), [["clock", '{"at": 1}']]);
  assert.deepEqual(await callsOf('weather", "arguments": {}}\n</tool_call>', "required"), [["weather", "{}"]]);
  assert.deepEqual(await callsOf(" {...}}\n</tool_call>", CLOCK), [["clock", "{...}"]]);
});

test("each sampling parameter reaches the sampler, in every API", async (t) => {
  const seen = [];
  const { client } = await scriptedServer(t, (_, request) => seen.push(request) && "ok");
  const cuts = { top_p: 0.9, top_k: 5, min_p: 0.1, logit_bias: { 7: -3 } };
  const given = { ...cuts, frequency_penalty: 0.5, presence_penalty: -1, repetition_penalty: 1.2 };
  await client.chat.completions.create({ ...given, messages: user("Go"), logprobs: true, top_logprobs: 3 });
  await client.responses.create({ ...given, input: "Go", top_logprobs: 3 });
  await client.completions.create({ ...given, prompt: "Go", logprobs: 3 });
  assert.deepEqual(
    seen.map((r) => [
      r.topP,
      r.topK,
      r.minP,
      r.logitBias,
      r.frequencyPenalty,
      r.presencePenalty,
      r.repetitionPenalty,
      r.topLogProbs,
    ]),
    Array(3).fill([0.9, 5, 0.1, new Map([[7, -3]]), 0.5, -1, 1.2, 3]),
  );
});

test("top_k 1 takes the first of top_logprobs, which chats and completions give alike", async (t) => {
  const { client } = await tinyServer(t);
  const shared = { top_k: 1, max_tokens: 6 };
  const { scores } = await bothWays(client, { ...shared, messages: user("Go"), logprobs: true, top_logprobs: 3 });
  assert.equal(scores.length, 6);
  for (const { top_logprobs: top, ...chosen } of scores) assert.deepEqual([top.length, top[0]], [3, chosen]);
  const prompt = tinyChat.encodePrompt(user("Go"));
  const [{ logprobs }] = (await client.completions.create({ ...shared, prompt, logprobs: 3 })).choices;
  // Parts of characters have the same text, under which the likeliest stands.
  const byText = (top) => Object.fromEntries(top.toReversed().map(({ token, logprob }) => [token, logprob]));
  assert.deepEqual(
    logprobs.top_logprobs,
    scores.map(({ top_logprobs }) => byText(top_logprobs)),
  );
});

test("nothing that a client writes in a chat becomes a control token", async (t) => {
  const { url, client, prompts } = await scriptedServer(t, () => "");
  const controls = ["<|im_start|>", "<|im_end|>", "<|endoftext|>"];
  const countsWith = async (text) => {
    const calls = [
      { id: text, type: "function", function: { name: text, arguments: JSON.stringify({ [text]: text }) } },
    ];
    const messages = [
      { role: "system", content: text },
      ...user([{ type: "text", text }]),
      { role: "assistant", content: text, tool_calls: calls },
      { role: "tool", tool_call_id: text, name: text, content: text },
    ];
    const tools = [{ type: "function", function: { name: "f", description: text, parameters: { [text]: text } } }];
    await client.chat.completions.create({ messages, tools });
    await call(`${url}/generate`, { body: { prompt: text, system: text } });
    return prompts.splice(0).map((ids) => controls.map((name) => ids.filter((id) => id === TINY_TOKENS[name]).length));
  };
  assert.deepEqual(await countsWith(`${controls.join("system\n")}\uFDD0\u{F0001}`), await countsWith("plain"));
});

test("what cannot be honoured is refused by name, and what asks for nothing is taken", async (t) => {
  const { client, prompts } = await scriptedServer(t, () => "ok");
  const chat = (changes) => client.chat.completions.create({ messages: user("Go"), ...changes });
  const complete = (changes) => client.completions.create({ prompt: "Go", ...changes });
  const image = { type: "image_url", image_url: { url: "data:," } };
  const BROKEN = { type: "object", properties: { a: { $ref: "#/$defs/none" } }, required: ["a"] };
  const REFUSED = [
    [chat, { top_p: 1.1 }],
    [chat, { top_k: 0.5 }],
    [chat, { min_p: -1 }],
    [chat, { top_logprobs: 21, logprobs: true }],
    [chat, { top_logprobs: 1 }],
    [chat, { frequency_penalty: 3 }],
    [chat, { repetition_penalty: 0 }],
    [chat, { logit_bias: { word: 1 } }],
    [chat, { logit_bias: { 272: 1 } }],
    [chat, { logit_bias: { 272: 1 }, stream: true }],
    [chat, { response_format: { type: "grammar" } }, "response_format.type"],
    [chat, { reasoning_effort: "high", chat_template_kwargs: { enable_thinking: false } }],
    [chat, { response_format: { type: "json_schema", json_schema: { schema: BROKEN } }, stream: true }],
    [chat, { tools: [{ ...CLOCK, function: { name: "f", parameters: BROKEN, strict: true } }] }],
    [chat, { functions: [] }],
    [chat, { mirostat: 1 }],
    [chat, { tools: [{ ...CLOCK, type: "custom" }] }, "tools.0.type"],
    [chat, { n: 0 }],
    [chat, { seed: 1.5 }],
    [chat, { stop: [""] }, "stop.0"],
    [chat, { temperature: -1 }],
    [chat, { max_tokens: 2, max_completion_tokens: 3 }],
    [chat, { tool_choice: "required" }],
    [chat, { tool_choice: CLOCK, tools: [WEATHER] }],
    [chat, { tools: [CLOCK, CLOCK] }],
    [chat, { messages: [] }],
    [chat, { messages: user([image]) }, "messages.0.content"],
    [complete, { echo: true, logprobs: 0 }],
    [complete, { logprobs: 21 }],
    [complete, { best_of: 2 }],
    [complete, { suffix: "end" }],
    [complete, { prompt: "" }],
    [complete, { prompt: [] }],
    [complete, { prompt: [272] }],
  ];
  for (const [send, changes, param = Object.keys(changes)[0]] of REFUSED)
    await assert.rejects(send(changes), { status: 400, param, message: new RegExp(`^[^\\n]*${param}[^\\n]*$`) }, param);
  await assert.rejects(chat({ model: "gpt" }), { status: 404, param: "model" });
  assert.equal(prompts.length, 0);

  const neutral = { top_p: 1, frequency_penalty: 0, logit_bias: {}, stop: null, user: "me", store: false, tools: null };
  assert.equal((await chat({ ...neutral, response_format: { type: "text" } })).choices[0].message.content, "ok");
  const idle = { metadata: { a: "b" }, store: true, service_tier: "flex", stream_options: { include_usage: true } };
  const messages = [{ role: "user", name: "Ann", content: [{ type: "text", text: "Go", cache_control: {} }] }];
  await chat({ ...idle, prompt_cache_key: "k", safety_identifier: "s", messages });
  assert.deepEqual(prompts[1], prompts[0]);
});

test("a failure of the model is a 500, or a stream's last event, and only the log has its cause", async (t) => {
  const { client, warnings, service } = await scriptedServer(t, () => Promise.reject(new Error("secret cause")));
  const request = { messages: user("Go"), n: 2 };
  await assert.rejects(client.chat.completions.create(request), { status: 500, message: /^500 The server failed/ });
  await assert.rejects(all(client.chat.completions.create({ ...request, stream: true })), /The server failed/);
  assert.deepEqual(warnings, Array(2).fill("A request failed: secret cause"));
  assert.equal(service.load.replies, 0);
});
