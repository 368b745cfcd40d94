import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { analysisText } from "#dist/cli/analysis-text.js";
import { analyze, evaluate } from "#dist/index.js";
import { call, play, questions, resultsOf, scripted } from "../helpers/episodes.js";
import { scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";

/** Evaluates an endpoint that gives `replies` in turn. */
async function onEndpoint(t, replies, settings) {
  const bodies = [];
  const { url } = await serve(t, async (request, response) => {
    const message = replies[bodies.push(await json(request)) - 1];
    const usage = { prompt_tokens: 100 * bodies.length, completion_tokens: 5 };
    response.setHeader("content-type", "application/json").end(JSON.stringify({ choices: [{ message }], usage }));
  });
  const all = { data: { test: questions(1) }, tools: ["calculator"], ...settings };
  return { bodies, sample: (await evaluate({ endpoint: url, model: "m" }, all)).samples[0] };
}

const apiCall = (id, given) => ({ id, type: "function", function: { name: "calculator", arguments: given } });
const SUM = '{"expression":"3+4"}';

test("an endpoint is offered the tools, and gets each result under its call's id", async (t) => {
  const replies = [
    { content: null, tool_calls: [apiCall("a", SUM), apiCall("b", "{oops")] },
    { content: call("calculator", { expression: "7*1" }) },
    { content: "Final Answer: 7" },
  ];
  const { bodies, sample } = await onEndpoint(t, replies);
  assert.deepEqual(bodies[0].tools[0].function.parameters.required, ["expression"]);
  assert.deepEqual(bodies[2].messages.slice(2), [
    { role: "assistant", content: "", tool_calls: [apiCall("a", SUM), apiCall("b", "{}")] },
    { role: "tool", content: "7", tool_call_id: "a" },
    { role: "tool", content: "Error: the call cannot be read: it is not valid JSON.", tool_call_id: "b" },
    { role: "assistant", content: "", tool_calls: [apiCall("call_1", '{"expression":"7*1"}')] },
    { role: "tool", content: "7", tool_call_id: "call_1" },
  ]);
  assert.deepEqual([sample.correct, sample.tokens], [true, 15]);
});

test("an endpoint's episode ends when its own count passes episode.max_tokens", async (t) => {
  const replies = Array(3).fill({ tool_calls: [apiCall("a", SUM)] });
  const { bodies, sample } = await onEndpoint(t, replies, { episode: { max_tokens: 150 } });
  assert.deepEqual(
    bodies.map(({ max_tokens }) => max_tokens),
    [150, 45],
  );
  assert.deepEqual([sample.episode.ending, resultsOf(sample)], ["token_limit", ["7", "7"]]);
});

test("the analysis reads every turn of an episode, and counts each tool's calls", async () => {
  const sum = (expression) => call("calculator", { expression });
  const games = [
    [sum("12-5"), "Final Answer: 7"],
    [sum("12-5"), sum("12-5"), sum("12-5")],
    [sum("twelve"), "Final Answer: 1"],
    [`12 - 5 = 8${sum("8*1")}`, "Final Answer: 8"],
    [sum("12+5"), "Final Answer: 17"],
  ];
  const test = games.map((_, i) => ({
    question: `${"ABCDE"[i]} has 12 pens and loses 5. How many are left?`,
    answer: "12 - 5 = 7\n#### 7",
  }));
  const model = { reply: (messages) => scripted(...games["ABCDE".indexOf(messages[1].content[0])]).reply(messages) };
  const out = scratchFolder();
  await play(model, { data: { test }, tools: ["calculator"], episode: { max_turns: 3 } }, { out });
  const analyzed = await analyze(out);
  const { diagnoses, episodes } = analyzed[0].analysis;
  assert.deepEqual(
    diagnoses.map(({ cause }) => cause),
    ["turn_limit", "failed_calls", "false_equation", "wrong_plan"],
  );
  assert.deepEqual(episodes.tools, [{ name: "calculator", calls: 6, errors: 1 }]);
  assert.deepEqual(
    episodes.by_calls.map(({ calls, accuracy }) => [calls, accuracy]),
    [
      [1, 0.25],
      [2, 0],
    ],
  );
  assert.match(analysisText(analyzed), /2\.2 turns on average, and 20\.0% reach the limit.*calculator +6 +1/s);
});
