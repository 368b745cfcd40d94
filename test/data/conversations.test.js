import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { dataSettings } from "#dist/data/settings.js";
import { dryRun } from "#dist/index.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { assertRefused } from "../helpers/refusals.js";
import { tinyModelFolder } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";

const said = (role, content, more) => ({ role, content, ...more });
const CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call><|im_end|>';
const weather = { name: "weather", arguments: { city: "Oslo" } };
const calling = said("assistant", "", { tool_calls: [weather] });

/** What SFT would train on, of rows that `rowOf` makes. */
async function look(rowOf, settings) {
  const config = {
    model: { base_model: tinyModelFolder },
    data: { train: Array.from({ length: 4 }, (_, i) => rowOf(i)) },
    device: "cpu",
    output_dir: join(scratchFolder(), "run"),
    ...settings,
  };
  const dry = await dryRun(config, { stages: ["sft"] });
  return { ...dry, trained: dry.example.parts.filter(({ isTrained }) => isTrained).map(({ text }) => text) };
}

const chatting = (turns, more) => (i) => ({ messages: [said("user", `Q${i}`), ...turns], ...more });

test("OpenAI's calls, those of transformers and bare ones train alike, and results are not trained", async () => {
  const openAi = { id: "1", type: "function", function: { ...weather, arguments: '{"city":"Oslo"}' } };
  const tools = JSON.stringify([{ type: "function", function: { name: "weather", description: "Looks." } }]);
  for (const made of [openAi, { type: "function", function: weather }, weather]) {
    const turns = [said("assistant", null, { tool_calls: [made] }), said("tool", "Rain"), said("assistant", "Wet.")];
    const { trained, example } = await look(chatting(turns, { tools }));
    assert.deepEqual(trained, [CALL, "Wet.<|im_end|>"]);
    assert.match(example.prompt, /"description": "Looks."/);
    assert.match(example.parts[1].text, /<tool_response>\nRain\n/);
  }
});

test("calls for an earlier question are trained, and so is a conversation that ends with a call", async () => {
  const earlier = [
    calling,
    said("tool", "Rain"),
    said("assistant", "Wet."),
    said("user", "Thanks"),
    said("assistant", "Bye."),
  ];
  assert.deepEqual((await look(chatting(earlier))).trained, [CALL, "Wet.<|im_end|>", "Bye.<|im_end|>"]);
  assert.deepEqual((await look(chatting([calling]))).trained, [CALL]);
});

test("with an environment, every turn of a played game is trained", async () => {
  const game = [said("assistant", "Five"), said("user", "Lower."), said("assistant", "Two")];
  const environment = { module: { start: () => ({ state: 0 }), step: () => ({ done: true }) } };
  assert.deepEqual((await look(chatting(game), { environment })).trained, ["Five<|im_end|>", "Two<|im_end|>"]);
  assert.deepEqual((await look(chatting(game), { sft: { train_on: "last" } })).trained, ["Two<|im_end|>"]);
});

test("with the calculator, a solution's notes become calls", async () => {
  const working = "She has 48/2 = <<48/2=24>>24 clips.\nThat is <<24=24>>24, and <<24+1=25>>25 with mine.";
  const call = (sum) =>
    `\n<tool_call>\n{"name": "calculator", "arguments": {"expression": "${sum}"}}\n</tool_call><|im_end|>`;
  for (const cells of [{ answer: `${working}\n#### 25` }, { answer: 25, solution: working }]) {
    const { trained, referenceRewards } = await look((i) => ({ question: `Q${i}`, ...cells }), {
      tools: ["calculator"],
    });
    assert.deepEqual(trained, [
      `Step 1: She has 48/2 =${call("48/2")}`,
      `24 clips.\nStep 2: That is 24, and${call("24+1")}`,
      "25 with mine.\nFinal Answer: 25<|im_end|>",
    ]);
    assert.equal(referenceRewards[0].total, 1);
  }
  const { data } = await look((i) => ({ question: `Q${i}`, answer: "1 + 1 = 2\n#### 2" }), { tools: ["calculator"] });
  assert.match(data.notes.join(), /teaches the model to do without its tools/);
});

test("a conversation that cannot have happened is refused at its message", async () => {
  const broken = said("assistant", "", { tool_calls: [{ name: "a", arguments: "{" }] });
  await assertRefused(() => look(chatting([said("tool", "Rain")])), /row 1: "messages" .* message 2. .* must follow/);
  await assertRefused(() => look(chatting([broken])), /message 2. Fix its tool call: it is not valid JSON/);
});

test("an environment's rows may share a question, and their order of columns moves none between splits", async () => {
  const split = async (rowOf) => {
    const settings = dataSettings.parse({ train: Array.from({ length: 30 }, (_, i) => rowOf(i)) });
    const { train, test: held } = await prepareData(settings, { seed: 1, task: "auto", use: { environment: true } });
    return [train.length, held.map(({ row }) => row.secret)];
  };
  const first = await split((secret) => ({ question: "Guess.", secret }));
  assert.equal(first[0], 25);
  assert.deepEqual(await split((secret) => ({ secret, question: "Guess." })), first);
});

test("a row of units above an environment's numbers is pointed out", async () => {
  const notesWith = async (first) => {
    const rows = Array.from({ length: 9 }, (_, i) => ({ name: `Level ${i}`, weight: `${i}.5` }));
    const settings = dataSettings.parse({ train: [first, ...rows] });
    return (await prepareData(settings, { seed: 1, task: "auto", use: { environment: true } })).report.notes.join();
  };
  assert.match(await notesWith({ name: "", weight: "kg" }), /row 1 has text in "weight"/);
  assert.doesNotMatch(await notesWith({ name: "First", weight: "20" }), /has text/);
});

test("an unwanted turn of an episode is context, and the turns around it are trained", async () => {
  const turns = [
    { ...calling, weight: 0 },
    said("tool", "No"),
    calling,
    said("tool", "Rain"),
    said("assistant", "Wet."),
  ];
  for (const settings of [{}, { tools: ["calculator"] }]) {
    const { trained, example } = await look(chatting(turns), settings);
    assert.deepEqual(trained, [CALL, "Wet.<|im_end|>"]);
    assert.match(example.prompt, /<tool_response>\nNo\n/);
  }
});

test("by default an example may be as long as the model's context, if the memory holds it", async () => {
  const rowOf = (i) => ({ prompt: `Q${i}`, completion: i < 2 ? "Short" : "z".repeat(1800) });
  const { data, memory } = await look(rowOf, { data: { train: [0, 1, 2, 3].map(rowOf), test: [rowOf(4)] } });
  assert.doesNotMatch(data.notes.join(), /leaves out/);
  assert.ok(memory.passes.tokens > 1800);
});
