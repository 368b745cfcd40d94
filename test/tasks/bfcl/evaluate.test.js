/** BFCL as an evaluation and as a training task. */
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { analyze, compare, dryRun, evaluate, evaluateBfcl, train } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { openTask } from "#dist/run/task.js";
import { checkAllowed } from "#dist/serve/mcp/allowed.js";
import { readBfcl } from "#dist/tasks/bfcl/problems.js";
import { openRewards } from "#dist/tasks/rewards.js";
import { cli, tinyRunConfig } from "../../helpers/runs.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../../helpers/scratch.js";
import { scriptedServer } from "../../helpers/serving.js";

const EXAMPLE = fileURLToPath(new URL("../../../examples/bfcl", import.meta.url));
const SIMPLE = join(EXAMPLE, "BFCL_v4_simple_python.jsonl");
const on = (source, settings) => ({ data: { test: source }, ...settings });
const refused = (message) => ({ name: "InputError", message });

/** A model that gives the reference solution, but for the problems that `isWrong`. `asked` gains each request. */
async function oracle(mode, isWrong = () => false) {
  const problems = await readBfcl(EXAMPLE, { mode, tool_form: "bfcl" });
  const asked = [];
  async function reply(messages, options) {
    asked.push({ messages, ...options });
    const { id, solution } = problems.find(({ question }) => question === messages.at(-1).content);
    const wrong = id.startsWith("irrelevance") ? '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>' : "Hm.";
    return { text: isWrong(id, asked.length) ? wrong : solution, finishReason: "stop", tokenCount: 7 };
  }
  return { subject: { chatModel: { reply } }, asked };
}

const data = process.env.RL_TRAIN_TEST_DATA;
test("every stored official verdict is ours", { skip: !data && "no RL_TRAIN_TEST_DATA" }, async () => {
  const out = scratchFolder();
  const { summary } = await evaluateBfcl({ predictions: join(data, "bfcl-outputs") }, on(join(data, "bfcl")), { out });
  assert.deepEqual(
    Object.values(summary.bfcl.categories).map(({ correct }) => correct),
    [378, 189, 183, 176, 205],
  );
  for (const name of readdirSync(join(data, "bfcl-outputs", "score"))) {
    const essence = ([header, ...failures]) => [header, failures.map((line) => `${line.id} ${line.error_type}`).sort()];
    assert.deepEqual(essence(readLines(out, "score", name)), essence(readLines(data, "bfcl-outputs", "score", name)));
  }
});

test("both modes ask, score and export, and the export scores the same and can be compared", async () => {
  const folders = [];
  for (const [mode, wrong] of [
    ["tool", /^parallel_\d/],
    ["prompt", /^multiple_0/],
  ]) {
    const { subject, asked } = await oracle(mode, (id) => wrong.test(id));
    const out = scratchFolder();
    const { summary, samples } = await evaluateBfcl(subject, on(EXAMPLE, { bfcl: { mode } }), { out });
    const [{ messages, tools }] = asked;
    assert.deepEqual(
      tools?.map(({ name }) => name),
      mode === "tool" ? ["timer.set"] : undefined,
    );
    assert.equal(messages[0].content.includes('"name": "timer.set"'), mode === "prompt");
    assert.equal(summary.correct, mode === "tool" ? 32 : 39);
    assert.match(readLines(out, "result", "BFCL_v4_simple_python_result.json")[0].result, /minutes(": |=)5\.0/);
    const again = await evaluateBfcl({ predictions: out }, on(EXAMPLE));
    assert.deepEqual(again.summary.bfcl, summary.bfcl);
    assert.deepEqual(
      again.samples.map((each) => each.failure),
      samples.map((each) => each.failure),
    );
    folders.push(out);
  }
  const [{ analysis }] = await analyze(folders[0], { by: ["category"], data: EXAMPLE });
  assert.equal(analysis.by_column.category.find(({ value }) => value === "parallel").correct, 0);
  assert.equal(analysis.diagnoses[0].evidence, "The number of calls is 0, and must be 2.");
  const { fixed_ids, broken_ids } = await compare(...folders);
  assert.deepEqual([fixed_ids.length, broken_ids], [8, ["multiple_0"]]);
});

test("an endpoint gets JSON Schema and names without dots, and its 5.0 stays a float", async (t) => {
  const list = { type: "array", items: { type: "float" }, description: "Values." };
  const row = (id, content) =>
    `${JSON.stringify({
      id,
      question: [[{ role: "user", content }]],
      function: [{ name: "stats.mean", description: "", parameters: { type: "dict", properties: { of: list } } }],
    }).slice(0, -1)}, "ground_truth": [{"stats.mean": {"of": [[5.0]]}}]}\n`;
  const prompts = [];
  const { url } = await scriptedServer(t, (prompt) => {
    prompts.push(prompt);
    return `<tool_call>\n{"name": "stats_mean", "arguments": {"of": [${/Say (\S+)!/.exec(prompt)[1]}]}}\n</tool_call>`;
  });
  const out = scratchFolder();
  const file = fileWith("own.jsonl", row("a", "Say 5.0!") + row("b", "Say 5!"));
  const { samples } = await evaluateBfcl({ endpoint: url }, on(file), { out });
  assert.match(prompts[0], /"stats_mean".*"type": "object".*"type": "number"/s);
  assert.deepEqual(
    samples.map(({ failure }) => failure?.type),
    [undefined, "type_error:nested"],
  );
  assert.deepEqual(readLines(out, "result", "BFCL_v4_simple_python_result.json")[0].result, [
    { stats_mean: '{"of": [5.0]}' },
  ]);
  const { summary } = await evaluateBfcl({ predictions: out }, on(file));
  assert.deepEqual([summary.bfcl.tool_form, summary.correct], ["openai", 1]);
});

test("in the openai form a name with its dots is wrong, as it is officially", async () => {
  const { subject } = await oracle("tool");
  const settings = on(SIMPLE, { bfcl: { tool_form: "openai" } });
  const { samples } = await evaluateBfcl(subject, settings);
  assert.equal(samples[0].failure?.type, "simple_function_checker:wrong_func_name");
});

test("our own results are scored again in their recorded mode, and never over themselves", async () => {
  const out = scratchFolder();
  const { summary } = await evaluateBfcl((await oracle("prompt")).subject, on(EXAMPLE), { out });
  assert.deepEqual((await evaluateBfcl({ predictions: out }, on(EXAMPLE))).summary.bfcl, summary.bfcl);
  for (const predictions of [out, join(out, "result", "BFCL_v4_simple_python_result.json")])
    await assert.rejects(evaluateBfcl({ predictions }, on(SIMPLE), { out }), refused(/would be replaced/));
  assert.equal(readdirSync(join(out, "result")).length, 5);
});

test("a judge can be a reward, and a staged run counts the calls of all its stages", async (t) => {
  const { url } = await scriptedServer(t, () => "No.");
  const judge = { chatModel: { reply: async () => ({ text: '{"reason": "Fine.", "score": 5}' }) } };
  const settings = on(EXAMPLE, { rewards: [{ type: "judge", judge, criteria: ["coherence"] }] });
  const { summary } = await evaluateBfcl({ endpoint: url }, settings, { categories: ["irrelevance"], stages: [2, 3] });
  assert.deepEqual([summary.reward_terms.judge, summary.usage.calls, summary.judges.judge.usage.calls], [1, 3, 3]);
});

test("the caller's own model may give its calls as objects", async () => {
  const toolCalls = [{ name: "timer.set", arguments: { minutes: 5 } }];
  const chatModel = { reply: async () => ({ text: "On it.", toolCalls, finishReason: "stop", tokenCount: null }) };
  const { samples } = await evaluate({ chatModel }, on(SIMPLE));
  assert.deepEqual(
    samples.slice(0, 2).map(({ correct }) => correct),
    [true, false],
  );
  assert.equal(samples[0].predicted, "[timer.set(minutes=5)]");
});

test("in training, right calls that run on to the token limit earn nothing", async () => {
  const config = parseConfig(tinyRunConfig({ rewards: [{ type: "bfcl" }] }));
  const scorer = await openRewards(config, await openTask("bfcl", config));
  const [problem] = await readBfcl(SIMPLE, { mode: "tool", tool_form: "bfcl" });
  const replies = ["stop", "length"].map((finishReason) => ({ text: problem.solution, finishReason, tokenCount: 9 }));
  const totals = async (training) => (await scorer.score(problem, replies, { training })).map(({ total }) => total);
  assert.deepEqual([...(await totals(true)), ...(await totals(false))], [1, 0, 1, 1]);
});

test("stages ask each problem once, and go on only above the threshold", async () => {
  const run = async (wrong, options) => {
    const { subject, asked } = await oracle("tool", (_, number) => wrong(number));
    const { summary } = await evaluateBfcl(subject, on(EXAMPLE), { stages: [5, 20, 50, "all"], ...options });
    const { scores, stopped } = summary.bfcl.stages;
    return [scores.map(({ correct, total }) => `${correct}/${total}`).join(" "), stopped, asked.length, summary.total];
  };
  assert.deepEqual(await run((n) => n === 1), ["4/5", true, 5, 5]);
  assert.deepEqual(await run((n) => n === 1, { threshold: 0.7 }), ["4/5 19/20 39/40", false, 40, 40]);
  assert.deepEqual(await run((n) => n > 8), ["5/5 8/20", true, 20, 20]);
  assert.deepEqual(await run((n) => n > 24), ["5/5 20/20 24/40", false, 40, 40]);
});

test("a folder's own official files are replaced, and nobody else's", async () => {
  const { subject, asked } = await oracle("tool");
  const out = scratchFolder();
  await evaluateBfcl(subject, on(EXAMPLE), { out });
  await evaluateBfcl(subject, on(EXAMPLE), { out, categories: ["parallel"] });
  assert.deepEqual(readdirSync(join(out, "result")), ["BFCL_v4_parallel_result.json"]);
  const theirs = join(out, "result", "BFCL_v4_multiple_result.json");
  writeFileSync(theirs, "mine");
  await assert.rejects(evaluateBfcl(subject, on(EXAMPLE), { out }), refused(/multiple_result.json exists/));
  assert.deepEqual([readFileSync(theirs, "utf8"), asked.length], ["mine", 48]);
});

test("a config whose data is BFCL's is evaluated as the benchmark is, and its samples can be scored again", async () => {
  const { subject } = await oracle("prompt", (id) => id === "parallel_3");
  const settings = { data: { train: SIMPLE, test: EXAMPLE }, bfcl: { mode: "prompt" } };
  const [a, b] = [scratchFolder(), scratchFolder()];
  const named = await evaluateBfcl(subject, settings, { out: a });
  const found = await evaluate(subject, { data: { test: EXAMPLE }, bfcl: settings.bfcl }, { out: b });
  assert.deepEqual([found.samples, found.summary.bfcl], [named.samples, named.summary.bfcl]);
  assert.deepEqual(readdirSync(b, { recursive: true }), readdirSync(a, { recursive: true }));
  const again = await evaluate({ predictions: join(b, "samples.jsonl") }, on(EXAMPLE));
  assert.deepEqual(again.summary.bfcl, named.summary.bfcl);

  await evaluate({ predictions: ["1"] }, on([{ question: "q", answer: 1 }]), { out: b });
  assert.deepEqual(readdirSync(join(b, "result")), []);
});

test("bad data, predictions and options are refused with their cause", async () => {
  const { subject } = await oracle("tool");
  const [first] = readLines(SIMPLE);
  const answered = (ground_truth) => on([{ ...first, ground_truth }]);
  const stored = (...ids) => ({ predictions: fileWith("r.json", jsonLines(ids.map((id) => ({ id, result: "" })))) });
  const cases = [
    [/needs its data/, subject, {}],
    [/no file such as/, subject, on(scratchFolder())],
    [/line 1: "simple_python_0" has no answer.*possible_answer/, subject, on(fileWith("q.json", jsonLines([first])))],
    [/line 2: not valid JSON/, subject, on(fileWith("q.json", `${jsonLines([first])}{"id"`))],
    [/simple_java is not supported/, subject, on(fileWith("BFCL_v4_simple_java.json", jsonLines([first])))],
    [/must hold one turn/, subject, on([{ ...first, question: [...first.question, ...first.question] }])],
    [/no function "timer"/, subject, answered([{ timer: {} }])],
    [/minutes": must be a list of the accepted values/, subject, answered([{ "timer.set": { minutes: 5 } }])],
    [/0 calls do not fit/, subject, answered([])],
    [/7 of the 8 problems of simple_python have no result.*partial: true/, stored("simple_python_0"), on(EXAMPLE)],
    [/line 2: no problem has the id "simple_python_9"/, stored("simple_python_0", "simple_python_9"), on(SIMPLE)],
    [/line 2: "simple_python_0" is also in an earlier line/, stored("simple_python_0", "simple_python_0"), on(SIMPLE)],
    [
      /no result of parallel/,
      stored(...[..."01234567"].map((n) => `multiple_${n}`)),
      on(EXAMPLE),
      { categories: ["multiple", "parallel"] },
    ],
    [/must grow/, subject, on(SIMPLE), { stages: [5, 5] }],
    [/threshold needs stages/, subject, on(SIMPLE), { threshold: 0.5 }],
    [/no problem of the category parallel/, subject, on(SIMPLE), { categories: ["parallel"] }],
    [/runs none/, subject, on(SIMPLE, { tools: ["calculator"] })],
  ];
  for (const [message, ...call] of cases) await assert.rejects(evaluateBfcl(...call), refused(message));
  await assert.rejects(evaluate(subject, on(SIMPLE, { task: "text" })), refused(/Set the task to bfcl/));
  await assert.rejects(evaluate(subject, on("arithmetic", { task: "bfcl" })), refused(/not in BFCL's format/));
  await assert.rejects(evaluate(subject, on("arithmetic", { bfcl: { mode: "tool" } })), refused(/for the bfcl task/));
  const { summary } = await evaluateBfcl(stored("irrelevance_3"), on(EXAMPLE), { partial: true });
  assert.deepEqual([summary.correct, summary.total], [1, 1]);
});

test("over MCP, the answers beside a question file must be inside the server's folder too", (t) => {
  const [inside, before] = [scratchFolder(), process.cwd()];
  mkdirSync(join(inside, "data"));
  cpSync(SIMPLE, join(inside, "data", "BFCL_v4_simple_python.jsonl"));
  symlinkSync(join(EXAMPLE, "possible_answer"), join(inside, "data", "possible_answer"));
  process.chdir(inside);
  t.after(() => process.chdir(before));
  for (const source of ["data", "data/BFCL_v4_simple_python.jsonl"])
    assert.throws(() => checkAllowed({ data: { train: source } }), refused(/does not stay inside/));
});

test("the command prints the categories, and exits with 1 when a stage stops it", async () => {
  const cwd = scratchFolder();
  const model = ["--model", tinyRunConfig().model.base_model, "--threads", "1", "--max-new-tokens", "4"];
  const task = ["eval", "--task", "bfcl", "--data", EXAMPLE];
  const stopped = await cli(
    [...task, ...model, "--category", "irrelevance", "simple_python", "--stages", "--out", "a"],
    { cwd },
  );
  assert.equal(stopped.code, 1, stopped.stderr);
  assert.match(stopped.stdout, /irrelevance +100\.0%.* 3 of 3.*Stopped after 5 problems, as 60\.0% is not above/s);
  const stray = await cli(["eval", "--task", "arithmetic", "--mode", "tool", ...model, "--out", "b"], { cwd });
  assert.deepEqual([stray.code, stray.stderr], [2, "error: --mode is only for --task bfcl. Leave it out.\n"]);
});

test("BFCL data trains: SFT on calls that the checker passes, and GRPO with it as the reward", async () => {
  const config = (changes) =>
    tinyRunConfig({
      data: { train: SIMPLE, test: null, validation_samples: 1 },
      rewards: [{ type: "bfcl" }],
      sft: { max_steps: 2, batch_size: 2, max_length: 2048 },
      grpo: { max_steps: 1, max_new_tokens: 4 },
      eval: { max_new_tokens: 4 },
      threads: 1,
      ...changes,
    });
  const { example, referenceRewards } = await dryRun(config({ bfcl: { mode: "prompt" } }));
  assert.match(example.prompt, /Python list of calls.*"parameters".*Add\./s);
  assert.match(example.completion, /^\[(timer\.set\(minutes=[\d.]+|weather\.get\(city='\w+')\)\]/);
  assert.deepEqual(
    referenceRewards.map(({ terms }) => terms),
    Array(6).fill({ bfcl: 1 }),
  );

  const run = config();
  await train(run);
  assert.match(readLines(run.output_dir, "data", "train.jsonl")[0].solution, /^<tool_call>\n\{"name": "/);
  const [sample] = readLines(run.output_dir, "eval", "grpo", "samples.jsonl");
  assert.deepEqual([sample.failure.type, sample.reward_terms], ["simple_function_checker:wrong_count", { bfcl: 0 }]);
  assert.equal(readJson(run.output_dir, "results.json").data.problems.train, 6);
  await assert.rejects(train({ ...run, bfcl: { mode: "prompt" } }, { resume: true }), refused(/bfcl\.mode was "auto"/));
});
