/** The clients that agents are written with, at their default settings, against a model that says what it is told. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { ChatOpenAI } from "@langchain/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import { createAgent, tool as langchainTool } from "langchain";
import { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";
import { scriptedServer, tinyChat, tinyServer, user } from "../helpers/serving.js";

// Otherwise each run is reported to OpenAI.
agents.setTracingDisabled(true);
agents.setTraceProcessors([]);

// Some of these clients fetch a tokenizer or report usage. A test must then fail, and send nothing.
const { fetch } = globalThis;
globalThis.fetch = (to, options) => {
  assert.equal(new URL(to.url ?? to).hostname, "127.0.0.1");
  return fetch(to, options);
};

const MODEL = "scripted";
const [SYSTEM, QUESTION, ANSWER] = ["Be brief.", "Oslo or Rome?", "Rome, as it rains in Oslo ☂."];
const CITY = z.object({ city: z.string() });
const WEATHER = { name: "weather", description: "Looks outside." };
const weather = async ({ city }) => (city === "Oslo" ? "rain" : "sun");
const callFor = (city) => `<tool_call>\n{"name": "weather", "arguments": {"city": "${city}"}}\n</tool_call>`;
const CALLS = `I will look.\n${callFor("Oslo")}\n${callFor("Rome")}`;
const thought = (text) => `<think>\n${text}\n</think>\n\n`;

async function all(stream) {
  const parts = [];
  for await (const part of await stream) parts.push(part);
  return parts;
}

function aiSdk(modelOf, settings) {
  return async ({ url }, stream) => {
    const asked = {
      model: modelOf(createOpenAI({ baseURL: `${url}/v1`, apiKey: "none" })),
      system: SYSTEM,
      prompt: QUESTION,
      tools: { weather: ai.tool({ description: WEATHER.description, inputSchema: CITY, execute: weather }) },
      stopWhen: ai.stepCountIs(3),
      ...settings,
    };
    const result = stream ? ai.streamText(asked) : await ai.generateText(asked);
    assert.deepEqual(await result.warnings, []);
    return stream ? (await all(result.textStream)).join("").replace("I will look.", "") : result.text;
  };
}

function agentsSdk(Model) {
  return async ({ client }, stream) => {
    const tools = [agents.tool({ ...WEATHER, parameters: CITY, execute: weather })];
    const agent = new agents.Agent({ name: "Guide", instructions: SYSTEM, model: new Model(client, MODEL), tools });
    const result = await agents.run(agent, QUESTION, { stream });
    if (stream) assert.ok((await all(result.toTextStream())).join("").endsWith(ANSWER));
    await result.completed;
    return result.finalOutput;
  };
}

const langchainModel = (url, settings) =>
  new ChatOpenAI({ model: MODEL, apiKey: "none", configuration: { baseURL: `${url}/v1` }, ...settings });

function langchain(settings) {
  return async ({ url }, stream) => {
    const tools = [langchainTool(weather, { ...WEATHER, schema: CITY })];
    const agent = createAgent({ model: langchainModel(url, settings), tools, systemPrompt: SYSTEM });
    if (!stream) return (await agent.invoke({ messages: user(QUESTION) })).messages.at(-1).text;
    const chunks = await all(agent.stream({ messages: user(QUESTION) }, { streamMode: "messages" }));
    const said = chunks.map(([chunk]) => (chunk.type === "ai" ? chunk.text : "")).join("");
    return said.replace("I will look.", "");
  };
}

function openaiResponses(goOn) {
  return async ({ client }, stream) => {
    const tools = [zodResponsesFunction({ ...WEATHER, parameters: CITY })];
    const ask = (more) => {
      const request = { model: MODEL, instructions: SYSTEM, tools, ...more };
      return stream ? client.responses.stream(request).finalResponse() : client.responses.parse(request);
    };
    const first = await ask({ input: QUESTION });
    const results = [];
    for (const { call_id, parsed_arguments } of first.output.filter(({ type }) => type === "function_call"))
      results.push({ type: "function_call_output", call_id, output: await weather(parsed_arguments) });
    return (await ask(goOn(first, results))).output_text;
  };
}

/** Each client's loop, and whether it sends the model's thinking back. */
const LOOPS = {
  "the AI SDK": [aiSdk((openai) => openai(MODEL)), true],
  "the AI SDK, storing nothing": [
    aiSdk((openai) => openai(MODEL), { providerOptions: { openai: { store: false } } }),
    true,
  ],
  "the AI SDK's chat model": [aiSdk((openai) => openai.chat(MODEL)), false],
  "the Agents SDK": [agentsSdk(agents.OpenAIResponsesModel), true],
  "the Agents SDK's chat model": [agentsSdk(agents.OpenAIChatCompletionsModel), false],
  LangChain: [langchain(), false],
  "LangChain on the Responses API": [langchain({ useResponsesApi: true }), true],
  "openai's runTools": [
    ({ client }, stream) => {
      const tools = [zodFunction({ ...WEATHER, parameters: CITY, function: weather })];
      const messages = [{ role: "system", content: SYSTEM }, ...user(QUESTION)];
      return client.chat.completions.runTools({ model: MODEL, messages, tools, stream }).finalContent();
    },
    false,
  ],
  "openai's responses, sent whole": [
    openaiResponses(({ output }, results) => ({ input: [...user(QUESTION), ...output, ...results] })),
    true,
  ],
  "openai's responses, going on by id": [
    openaiResponses(({ id }, input) => ({ previous_response_id: id, input })),
    true,
  ],
};

for (const [name, [loop, returnsThinking]] of Object.entries(LOOPS)) {
  test(`${name} calls two tools and gets the answer, whole and streamed`, async (t) => {
    const script = (prompt) => (prompt.includes("\nrain\n") ? thought("Sun wins.") + ANSWER : thought("Ask.") + CALLS);
    const server = await scriptedServer(t, script, { context: 4096 });
    for (const stream of [false, true]) {
      assert.equal(await loop(server, stream), ANSWER);
      const [first, second, ...more] = server.prompts.splice(0).map((ids) => tinyChat.spell(ids));
      assert.deepEqual(more, []);
      assert.match(first, /^<\|im_start\|>system\nBe brief\..*Looks outside\..*user\nOslo or Rome\?<\|im_end\|>/s);
      const turn = second.slice(first.lastIndexOf("assistant\n") + "assistant\n".length);
      assert.ok(turn.includes(`${returnsThinking ? thought("Ask.") : ""}${CALLS}<|im_end|>`), turn);
      assert.match(turn, /<tool_response>\nrain\n<\/tool_response>\n<tool_response>\nsun\n<\/tool_response>/);
    }
    assert.deepEqual(server.warnings, []);
  });
}

test("a model with random weights gives each client an object that fits its schema", async (t) => {
  const { url, client } = await tinyServer(t, { name: MODEL });
  const schema = z.object({ sky: z.enum(["rain", "sun"]), isWarm: z.boolean(), days: z.int().min(1).max(7) });
  const [model, messages] = [MODEL, user(QUESTION)];
  const provider = createOpenAI({ baseURL: `${url}/v1`, apiKey: "none" });
  const output = ai.Output.object({ schema });
  const agent = new agents.Agent({
    name: "A",
    model: new agents.OpenAIResponsesModel(client, model),
    outputType: schema,
  });
  const text = { format: zodTextFormat(schema, "day") };
  const day = { name: "day", parameters: schema };
  const objects = await Promise.all([
    ai.generateText({ model: provider(model), messages, output }).then((result) => result.output),
    ai.streamText({ model: provider.chat(model), messages, output }).output,
    agents.run(agent, QUESTION).then(({ finalOutput }) => finalOutput),
    langchainModel(url).withStructuredOutput(schema).invoke(QUESTION),
    client.responses
      .stream({ model, input: messages, text })
      .finalResponse()
      .then(({ output_parsed }) => output_parsed),
    client.chat.completions
      .parse({ model, messages, response_format: zodResponseFormat(schema, "day") })
      .then(({ choices }) => choices[0].message.parsed),
    client.chat.completions
      .parse({
        model,
        messages,
        tools: [zodFunction(day)],
        tool_choice: { type: "function", function: { name: "day" } },
      })
      .then(({ choices }) => choices[0].message.tool_calls[0].function.parsed_arguments),
  ]);
  for (const object of objects) assert.deepEqual(schema.parse(object), object);
});
