/**
 * `DEVICE MODEL`: runs the six stages through the CLI three times at once, and kills and resumes the third run. Prints
 * four verdicts as JSON, for the stages, the repeat, the resume and the sampler's gap.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import { hashFiles } from "#dist/support/files.js";
import { mean } from "#dist/support/numbers.js";
import { stagesWith } from "#dist/train/stages.js";
import { EXECUTABLE, outcomeOf, tinyProject } from "../../test/helpers/runs.js";
import { readJson, readLines } from "../../test/helpers/scratch.js";
import { causeIn } from "./processes.js";
import { against, failed, met } from "./verdicts.js";

const [device, model] = process.argv.slice(2);
const GAP = 0.01;
const KILL_AFTER = ["SFT step 2/", "GRPO step 2/"];
const TRAINING = { max_steps: 4, learning_rate: 1e-4, logging_steps: 1, save_steps: 1 };
const JOB = {
  model: { base_model: model },
  lora: { rank: 16 },
  sft: TRAINING,
  grpo: { ...TRAINING, batch_size: 4, num_generations: 8, max_new_tokens: 96 },
  device,
  threads: Math.ceil(availableParallelism() / 3),
  // The default follows the free memory, which the other runs change.
  memory_budget: 5,
};

/** Gives its exit code or its signal, and its log. */
async function start(name, dir, killAfter) {
  const args = [EXECUTABLE, "--config", join(dir, "job.json"), "--resume"];
  const child = spawn(process.execPath, args, { stdio: ["ignore", 2, "pipe"] });
  let log = "";
  createInterface(child.stderr).on("line", (line) => {
    if (killAfter && line.startsWith(killAfter)) child.kill("SIGKILL");
    console.error(`${name}: ${line}`);
    log += `${line}\n`;
  });
  const [code, signal] = await once(child, "close");
  return { end: code ?? signal, log };
}

async function wholeRun(name, kills = []) {
  const project = tinyProject(JOB);
  for (const killAfter of [...kills, undefined]) {
    const { end, log } = await start(name, project, killAfter);
    if (end !== (killAfter ? "SIGKILL" : 0)) throw new Error(`the ${name} run ended with ${end}: ${causeIn(log)}`);
  }
  // An fp32 export is too large for `outcomeOf` to read whole, so its hash takes its place.
  const weights = join(project, "run", "export", "model.safetensors");
  if (!existsSync(weights)) throw new Error(`the ${name} run exported no weights`);
  await writeFile(weights, await hashFiles([weights]));
  return join(project, "run");
}

function stagesVerdict(dir) {
  const results = readJson(dir, "results.json");
  const lacking = stagesWith(["sft", "grpo"]).filter((stage) => !results.stages[stage]);
  return lacking.length > 0 ? failed(`no result for ${lacking}`) : met(`on ${results.device}`);
}

const grpoSteps = (dir) => readLines(dir, "metrics.jsonl").filter(({ stage }) => stage === "grpo");

function sameVerdict(one, other) {
  if (!grpoSteps(one).every((step) => step.grad_norm > 0)) return failed("a GRPO step had no gradient to compare");
  const [expected, actual] = [one, other].map(outcomeOf);
  const differing = Object.keys(expected).filter((key) => !isDeepStrictEqual(expected[key], actual[key]));
  if (differing.length === 0) return met("adapters, export, rollouts, samples and metrics");
  const at = expected.metrics.findIndex((line, i) => !isDeepStrictEqual(line, actual.metrics[i]));
  if (at < 0) return failed(`these differ: ${differing}`);
  console.error(JSON.stringify([expected.metrics[at], actual.metrics[at]]));
  return failed(
    `they part at ${expected.metrics[at].stage} step ${expected.metrics[at].step}; these differ: ${differing}`,
  );
}

function gapVerdict(dir) {
  const gaps = grpoSteps(dir).map((step) => step.sampler_gap ?? Number.NaN);
  return against(mean(gaps), { most: GAP }, `a mean of ${mean(gaps).toPrecision(2)} over ${gaps.length} steps`);
}

const [first, second, killed] = [wholeRun("first"), wholeRun("second"), wholeRun("killed", KILL_AFTER)];
const checks = [
  first.then(stagesVerdict),
  ...[second, killed].map((run) => Promise.all([first, run]).then((dirs) => sameVerdict(...dirs))),
  first.then(gapVerdict),
];
console.log(JSON.stringify(await Promise.all(checks.map((check) => check.catch(({ message }) => failed(message))))));
