/**
 * `TRAIN.jsonl TEST.jsonl FOLDER [--emulated]`: runs the six stages through the CLI with SmolLM2-135M on GSM8K's
 * shortest rows, on CUDA and on the CPU, and requires them to agree within rounding. A run in fp32 shows what rounding
 * is. Runs that FOLDER holds already are not made again.
 */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { deserialize } from "node:v8";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { readPeftAdapter } from "#dist/engine/model/files/peft.js";
import { commonLength } from "#dist/engine/model/prefixes.js";
import { stagesWith } from "#dist/train/stages.js";
import { largestError, relativeError, rmsError } from "../test/helpers/compare.js";
import { readJson, readLines } from "../test/helpers/scratch.js";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { emulated: { type: "boolean" } } });
if (positionals.length !== 3) throw new Error("Give GSM8K's train.jsonl and test.jsonl, and a folder for the runs.");
const [train, test, folder] = positionals.map((path) => resolve(path));

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
/** CUDA also rounds the operands of adapters and attention, which makes up to twice the roundings: √2 the error, and chance. */
const FACTOR = 2;

function shortest(path, count) {
  const length = ({ question, answer }) => question.length + answer.length;
  return readLines(path)
    .sort((a, b) => length(a) - length(b))
    .slice(0, count);
}

const STEPS = { max_steps: 2, batch_size: 2, learning_rate: 2e-4, lr_schedule: "constant", warmup_ratio: 0 };
const JOB = {
  model: { base_model: MODEL },
  data: { train: shortest(train, 5), test: shortest(test, 2), validation_samples: 1 },
  prompt: { system: "Solve it." },
  sft: STEPS,
  grpo: { ...STEPS, num_generations: 4, max_new_tokens: 8, temperature: 1 },
  // So few tokens hold no answer. Their length in characters tells a group's replies apart.
  rewards: [{ type: "accuracy" }, { module: "./length.mjs" }],
  eval: { max_new_tokens: 8 },
  threads: 1,
};

function run(name, settings, env) {
  const [dir, notes, config] = ["", ".notes", ".json"].map((end) => join(folder, name + end));
  if (!existsSync(notes)) {
    rmSync(dir, { recursive: true, force: true });
    writeFileSync(config, JSON.stringify({ ...JOB, ...settings, output_dir: dir }));
    const [hook, cli] = ["./compare-devices-hook.js", "#dist/cli/main.js"].map((path) => import.meta.resolve(path));
    const options = { stdio: ["ignore", 2, 2], env: { ...process.env, ...env, NOTES: `${notes}.partial` } };
    execFileSync(process.execPath, ["--import", hook, fileURLToPath(cli), "--config", config], options);
    renameSync(`${notes}.partial`, notes);
  }
  const steps = readLines(dir, "metrics.jsonl").filter((line) => "grad_norm" in line);
  return { dir, steps, ...deserialize(readFileSync(notes)) };
}

mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, "length.mjs"), "export default ({ completion }) => completion.length / 10;\n");
const cuda = run(
  "cuda",
  { device: "cuda" },
  values.emulated && { RL_TRAIN_CUDA_KERNELS: "emulated", RL_EMULATOR_CARD: "large" },
);
const REPLIES = join(folder, "cuda.notes");
const [cpu, exact] = ["bf16", "fp32"].map((precision) =>
  run(`cpu-${precision}`, { device: "cpu", precision }, { REPLIES }),
);

const rows = [];
const holds = (check, isMet, figures) => rows.push({ check, ...figures, verdict: isMet ? "met" : "FAILED" });
const short = (value) => Number(value.toPrecision(3));

/** Compares the errors of CUDA and of the CPU's bf16 against fp32, and returns the bound. */
async function compare(check, errorOf, pick, bound) {
  const [own, peer] = [errorOf(await pick(cuda), await pick(exact)), errorOf(await pick(cpu), await pick(exact))];
  const most = bound ?? FACTOR * peer;
  holds(check, own <= most, { cuda: short(own), cpu: short(peer), bound: short(most) });
  return most;
}

const { stages, device } = readJson(cuda.dir, "results.json");
holds(
  `six stages on ${device}`,
  stagesWith(["sft", "grpo"]).every((stage) => stages[stage]),
);
const grpo = cuda.steps.filter(({ stage }) => stage === "grpo");
holds(
  "no GRPO group is tied, and each step has a gradient",
  grpo.length === STEPS.max_steps && grpo.every((step) => step.tied_share === 0 && step.grad_norm > 0),
);

const alike = cuda.replies.map(({ reply }, i) =>
  Math.min(
    ...[cpu, exact].map(({ replies }) => commonLength(reply.tokens, replies[i].reply.tokens, reply.tokens.length)),
  ),
);
const sampled = ({ replies }) => replies.flatMap(({ reply }, i) => reply.logProbs.slice(0, alike[i]));
const drawn = cuda.replies.flatMap(({ reply }) => reply.tokens).length;
await compare(
  `sampler's log-probabilities, rms (${sampled(cuda).length} of ${drawn} tokens are alike)`,
  rmsError,
  sampled,
);
const logProbBound = await compare(
  `trainer's log-probabilities, rms (${cuda.logProbs.length} tokens)`,
  rmsError,
  (each) => each.logProbs,
);
// A loss is a mean over log-probabilities, and a norm is off by no more than its vector.
await compare("losses, largest", largestError, ({ steps }) => steps.map(({ loss }) => loss), logProbBound);
for (const [i, { stage, step, grad_norm }] of cuda.steps.entries()) {
  const bound = await compare(
    `${stage} step ${step}: gradient, relative`,
    relativeError,
    ({ gradients }) => gradients[i],
  );
  await compare(
    `${stage} step ${step}: its norm of ${short(grad_norm)}, relative`,
    relativeError,
    ({ steps }) => [steps[i].grad_norm],
    bound,
  );
}
const { architecture } = await openModelFolder(MODEL);
for (const stage of ["sft", "grpo"]) {
  // B starts at zero, so all of it was learnt.
  const learnt = async ({ dir }) =>
    [...(await readPeftAdapter(join(dir, stage), architecture)).matrices.values()].flatMap(({ b }) => [...b]);
  await compare(`${stage} adapter's B, relative`, relativeError, learnt);
}
console.table(rows);
if (rows.some(({ verdict }) => verdict !== "met")) process.exitCode = 1;
