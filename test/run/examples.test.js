import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { evaluate, loadConfig, openTools, train } from "#dist/index.js";
import { call, scripted } from "../helpers/episodes.js";
import { tinyModelFolder } from "../helpers/runs.js";
import { readLines, scratchFolder } from "../helpers/scratch.js";

const example = (path) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));

const numbers = scratchFolder();
execFileSync(process.execPath, [example("large-numbers/make-data.js"), numbers]);
/** Rows in GSM8K's form, which needs no download. */
const GENERATED = ["train", "test"].map((split) => `data.${split}=${join(numbers, `${split}.jsonl`)}`);

const TINY = [
  `model.base_model=${tinyModelFolder}`,
  "device=cpu",
  "data.max_samples=4",
  "data.validation_samples=2",
  "episode.max_tokens=1024",
  "eval.max_samples=2",
  ...["sft", "grpo"].flatMap((stage) => [`${stage}.max_steps=1`, `${stage}.batch_size=1`]),
  ...["grpo", "eval"].map((stage) => `${stage}.max_new_tokens=4`),
];

for (const [file, settings = []] of [
  ["gsm8k-calculator/config.json", GENERATED],
  ["mcp-warehouse/config.json"],
  ["guessing-game/config.json"],
  ["custom-reward/config.json"],
]) {
  test(`${file} runs all six stages on a tiny model`, async () => {
    const dir = join(scratchFolder(), "run");
    const results = await train(await loadConfig(example(file), [...TINY, ...settings, `output_dir=${dir}`]));
    assert.equal(Object.keys(results.stages).length, 6);
    assert.deepEqual([results.test.grpo.episodes.faults, results.test.grpo.reward_failures], [0, 0]);
    assert.ok(readLines(dir, "metrics.jsonl").at(-1).tokens > 0);
  });
}

/** The summary of a model that plays an example as it is meant to be played. */
async function playedWell(file, chatModel, settings = []) {
  return (await evaluate({ chatModel }, await loadConfig(example(file), settings))).summary;
}

const question = (messages) => messages[1].content;
const results = (messages) => messages.filter(({ role }) => role === "tool").map(({ content }) => Number(content));

test("the warehouse's questions can be answered from its server", async () => {
  const ask = (messages) => question(messages).match(/lamp|chair|mug|pillow|candle|plate|towel|clock/g);
  const model = scripted(
    (messages) =>
      ask(messages)
        .map((item) => call("warehouse_stock", { item }))
        .join(""),
    (messages) => `Final Answer: ${results(messages).reduce((a, b) => a + b) - (/\d+/.exec(question(messages)) ?? 0)}`,
  );
  assert.equal((await playedWell("mcp-warehouse/config.json", model)).accuracy, 1);
});

test("halving wins the guessing game", async () => {
  const model = scripted((messages) => {
    let [low, high] = [1, Number(/to (\d+)/.exec(messages[0].content)[1])];
    for (const [i, { content }] of messages.entries()) {
      if (content === "Higher.") low = Number(messages[i - 1].content) + 1;
      if (content === "Lower.") high = Number(messages[i - 1].content) - 1;
    }
    return String((low + high) >> 1);
  });
  assert.equal((await playedWell("guessing-game/config.json", model)).accuracy, 1);
});

test("an answer that the calendar backs earns the custom reward", async () => {
  const dates = (messages) =>
    question(messages)
      .match(/\d+ \w+ \d{4}/g)
      .map((day) => new Date(`${day} UTC`).toJSON().slice(0, 10));
  const model = scripted(
    (messages) => call("days_between", { from: dates(messages)[0], to: dates(messages)[1] }),
    (messages) => `Final Answer: ${results(messages)[0]}`,
  );
  assert.deepEqual((await playedWell("custom-reward/config.json", model)).reward_terms, { accuracy: 1, grounded: 1 });
});

test("countdown trains on its puzzles, and pays only for an expression of the given numbers", async () => {
  const file = example("countdown/config.json");
  const settings = [
    ...TINY.filter((each) => !each.startsWith("episode")),
    `output_dir=${join(scratchFolder(), "run")}`,
  ];
  assert.equal((await train(await loadConfig(file, settings))).test.grpo.reward_failures, 0);

  const answers = [
    ["8 / (3 - 8 / 3)", 1],
    ["8 ÷ (3 - 8 ÷ 3) = 24", 1],
    ["8 + 8 + 3 + 3 = 24", 0.1],
    ...["24", "8 * 3", "8 * 3 * 8 / 8 * 3 / 3", "8 * 8 / (3 - 3)", "8 ** 3 - 8 - 3", "exit(8 + 8 + 3 + 3)"].map(
      (text) => [text, 0],
    ),
  ];
  const { prompt, rewards } = await loadConfig(file);
  const { samples } = await evaluate(
    { predictions: answers.map(([text]) => `<answer>${text}</answer>`) },
    {
      prompt,
      rewards,
      data: { test: answers.map(() => ({ nums: [3, 3, 8, 8], target: 24 })) },
      eval: { metric: "reward" },
    },
  );
  assert.deepEqual(
    samples.map(({ reward }, i) => [answers[i][0], reward]),
    answers,
  );
});

test("the two arms of the large-numbers experiment differ only in the calculator", async () => {
  const [given, without] = await Promise.all(
    ["with", "without"].map((arm) => loadConfig(example(`large-numbers/${arm}-calculator.json`))),
  );
  assert.deepEqual({ ...given, tools: [], episode: without.episode, output_dir: without.output_dir }, without);
});

test("the examples' programs run from a copy in a CommonJS project", async (t) => {
  const project = scratchFolder();
  writeFileSync(join(project, "package.json"), '{ "type": "commonjs" }');
  symlinkSync(example("../node_modules"), join(project, "node_modules"));
  cpSync(example(""), join(project, "examples"), { recursive: true });
  for (const name of ["large-numbers", "json-extraction"])
    execFileSync(process.execPath, [join(project, "examples", name, "make-data.js")]);
  assert.ok(existsSync(join(project, "examples/large-numbers/train.jsonl")));
  const { mcpServers } = await loadConfig(join(project, "examples/mcp-warehouse/config.json"));
  const tools = await openTools({ mcpServers });
  t.after(() => tools.close());
  assert.ok(tools.specs.some(({ name }) => name === "warehouse_stock"));
});

test("the SQL agent answers from its database, and trains as it is", async () => {
  const dir = join(scratchFolder(), "sql-agent");
  cpSync(example("sql-agent"), dir, { recursive: true });
  symlinkSync(example("../node_modules"), join(dir, "node_modules"));
  execFileSync(join(dir, "node_modules/.bin/jiti"), [join(dir, "make-data.ts")]);
  const config = join(dir, "config.json");
  const shown = readLines(dir, "train.jsonl").slice(0, 6);
  const model = scripted(
    (messages) =>
      call("query", shown.find((row) => row.question === question(messages)).messages[2].tool_calls[0].arguments),
    (messages) => String(JSON.parse(messages.at(-1).content)[0][0]),
  );
  const test = shown.map(({ question, expected }) => ({ question, expected }));
  assert.equal(
    (await evaluate({ chatModel: model }, { ...(await loadConfig(config)), data: { test } })).summary.mean_reward,
    1,
  );

  const results = await train(
    await loadConfig(config, [...TINY, "sft.max_length=1024", `output_dir=${join(dir, "run")}`]),
  );
  assert.deepEqual([Object.keys(results.stages).length, results.test.grpo.episodes.faults], [6, 0]);
});
