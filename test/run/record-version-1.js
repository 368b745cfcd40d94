/**
 * Records `test/fixtures/version-1`: two stopped runs, a stopped sweep and an evaluation, and what each comes to when
 * the same release resumes it. Give it a built checkout of commit 8921ba1:
 *
 *     node test/run/record-version-1.js CHECKOUT
 */
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { jsonLines, readJson } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";
import { storedOutcome } from "./version-1-outcome.js";

const { evaluate, loadConfig, sweep, train } = await import(resolve(process.argv[2], "dist/index.js"));
const FIXTURE = join(import.meta.dirname, "../fixtures/version-1");
/** Runs store absolute paths, so they are made in a place that says nothing of the machine. */
const ROOT = "/tmp/rl-train-version-1";

const range = (count, first) => Array.from({ length: count }, (_, i) => first + i);
const solved = (n) => `${n} + 2 = ${n + 2}\n#### ${n + 2}`;
const sum = (n) => ({ question: `${n} + 2?`, answer: solved(n) });
const talk = (...texts) => ({ messages: texts.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content })) });
const trainRows = [
  ...range(14, 0).map(sum),
  ...range(6, 20).map((n) => talk(`${n} + 2?`, solved(n), "And 2 more?", solved(n + 2))),
  // Two conversations that differ only in their last reply, a plain repeat, and a row that is too long for SFT.
  talk("30 + 2?", solved(30)),
  talk("30 + 2?", "2 + 30 = 32\n#### 32"),
  sum(3),
  { question: "40 + 2?", answer: `${"40 + 1 + 1 = 42, ".repeat(70)}\n#### 42` },
];

const shared = {
  model: { base_model: "./model" },
  data: { train: "train.jsonl", test: "test.jsonl", validation_samples: 3 },
  lora: { rank: 2, target_modules: ["v_proj", "down_proj"] },
  sft: { max_steps: 6, batch_size: 4, learning_rate: 0.02, eval_steps: 2 },
  grpo: { max_steps: 4, batch_size: 2, num_generations: 3, max_new_tokens: 8, learning_rate: 0.02, eval_steps: 2 },
  eval: { max_samples: 4, max_new_tokens: 8 },
  device: "cpu",
  // In bf16, other kernels soon tip a draw, and then runs part ways.
  precision: "fp32",
  threads: 1,
};
const space = { "grpo.learning_rate": [0.01, 0.03] };
const files = {
  "train.jsonl": jsonLines(trainRows),
  "test.jsonl": jsonLines(range(12, 50).map(sum)),
  "letters.mjs": "export const letters = (text) => new Set(text).size;\n",
  "variety.mjs":
    'import { letters } from "./letters.mjs";\nexport default ({ completion }) => letters(completion) / 8;\n',
  "in-sft.json": { ...shared, rewards: [{ type: "accuracy" }, { module: "./variety.mjs" }], output_dir: "in-sft" },
  "in-grpo.json": { ...shared, rewards: [{ module: "./variety.mjs" }], output_dir: "in-grpo" },
  "sweep.json": { base: "in-grpo.json", method: "grid", space, output_dir: "sweep" },
};

/** Runs `work` with options that stop it once the step is done that `label` and `done` name. */
async function stopped(label, done, work) {
  const stop = new AbortController();
  const progress = (at) => at.label === label && at.done === done && stop.abort(new Error("Stopped."));
  await work({ signal: stop.signal, observer: { progress } }).catch((error) => {
    if (error !== stop.signal.reason) throw error;
  });
}

rmSync(ROOT, { recursive: true, force: true });
mkdirSync(ROOT);
process.chdir(ROOT);
await writeTinyChatModel("model", { layers: 1, hidden: 32, intermediate: 32, heads: 2, kvHeads: 1 });
for (const [name, text] of Object.entries(files))
  writeFileSync(name, typeof text === "string" ? text : JSON.stringify(text, null, 2));
const [inSft, inGrpo] = [await loadConfig("in-sft.json"), await loadConfig("in-grpo.json")];
await stopped("SFT", 3, (options) => train(inSft, options));
await stopped("GRPO", 3, (options) => train(inGrpo, options));
await stopped("trial 2, GRPO", 1, (options) => sweep("sweep.json", options));
await evaluate({ model: join(ROOT, "model"), adapter: "in-grpo/sft" }, inGrpo, { out: "evaluation" });

// A log's last line has the stack of the stop, with the checkout's paths. The pages are large, and are written anew.
for (const log of ["in-sft", "in-grpo", "sweep/runs/trial-2-seed-42"].map((run) => join(run, "log.jsonl")))
  writeFileSync(log, readFileSync(log, "utf8").replace(/^.*"stack":.*\n/gm, ""));
mkdirSync(FIXTURE, { recursive: true });
const anonymous = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name"];
execFileSync("tar", ["-czf", join(FIXTURE, "stored.tar.gz"), ...anonymous, "--exclude=report.html", "."]);

for (const config of [inSft, inGrpo]) await train(config, { resume: true });
await sweep("sweep.json", { resume: true });
const runs = ["in-sft", "in-grpo", "sweep/runs/trial-2-seed-42"].map((run) => [run, storedOutcome(run)]);
const scores = readJson("sweep/ranking.json").trials.map(({ trial, score }) => [trial, score]);
writeFileSync(join(FIXTURE, "expected.json"), JSON.stringify({ runs: Object.fromEntries(runs), scores }));
rmSync(ROOT, { recursive: true });
