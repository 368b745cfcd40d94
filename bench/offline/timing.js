/**
 * Calls the benchmark for one side of one workload, so that a side that hangs can be ended alone. Its argument is
 * JSON: an `action` of the table below, and that action's options. Its last line is the result, as JSON.
 */
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defaultThreads } from "#dist/engine/device/host.js";
import { readJsonFile, writeFileAtomic } from "#dist/support/files.js";
import { mean } from "#dist/support/numbers.js";
import { pythonPath } from "../../test/live/setup.js";
import { withCeilings } from "../ceilings.js";
import { costsOf, grpoFloor, samplingFloor } from "../floor.js";
import { summaryOf } from "../measure.js";
import { openCaseModel, randomModel } from "../models.js";
import { planJob } from "../plan.js";
import { benchPath, run, runJob } from "../process.js";
import { architectureOf, SHAPES } from "../shapes.js";
import { runOurs } from "../sides/ours.js";
import { PEERS } from "../sides/peers.js";
import { workloadOf } from "./workloads.js";

const { action, workload, tiny, device, ...options } = JSON.parse(process.argv[2]);
// With no ceilings, every floor is 0.
const ceilings = options.ceilings ?? { flops: Infinity, bandwidth: Infinity };
const spec = workloadOf(workload ?? "grpo", tiny);
const shape = SHAPES[spec.model];
const threads = defaultThreads();
const verbose = true;

/** Planned once in a run of the check, whose own folder is TMPDIR. */
async function plannedJob() {
  const path = join(tmpdir(), `job-${workload}.json`);
  if (!existsSync(path)) {
    const job = await planJob(spec, await openCaseModel(spec), { device, threads, problems: "generated" });
    await writeFileAtomic(path, JSON.stringify(job));
  }
  return readJsonFile(path);
}

function summary(job, name, round) {
  const { seconds, tokens, floor } = summaryOf(job, architectureOf(shape), name, [round], ceilings);
  const promptTokens = mean(job.steps.flat().map(({ prompt }) => prompt.length));
  return { seconds, tokens, floor, promptTokens };
}

/** With no TRL: PEFT for SFT, and for GRPO only the step's sampling, greedy and with no adapter. */
async function standIn(job, settings) {
  if (job.work === "sft") {
    const script = benchPath("offline/peft_sft.py");
    const env = { PYTHONPATH: `${benchPath("python")}:${process.env.PYTHONPATH}` };
    return summary(job, "PEFT", await runJob(pythonPath(), [script], { ...job, settings }, { env, verbose }));
  }
  const rows = job.steps.at(-1).flatMap((group) => group.lengths.map((length) => ({ ...group, lengths: [length] })));
  const sampling = { ...job, work: "eval", untimedSteps: 0, steps: [rows] };
  const round = await PEERS.transformers.run(sampling, { ...settings, batch: rows.length }, { verbose });
  return summary(sampling, "transformers", round);
}

/** Adds the most memory that the card showed in use, by all processes, while `work` ran. */
async function withCardMemory(work) {
  const query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"];
  let cardBytes = 0;
  const look = () => {
    cardBytes = Math.max(cardBytes, 2 ** 20 * Number.parseInt(execFileSync("nvidia-smi", query), 10));
  };
  const timer = setInterval(look, 250);
  return { ...(await work().finally(() => clearInterval(timer))), cardBytes };
}

const ACTIONS = {
  model: () => randomModel(shape),

  plan: async () => (await plannedJob()).steps.length,

  async ceilings() {
    if (device === "cpu") return withCeilings({ threads }, (measure) => measure());
    return JSON.parse(await run(pythonPath(), [benchPath("offline/ceilings.py")], { verbose }));
  },

  async ours({ cliArgs, watchCard }) {
    const job = await plannedJob();
    const work = async () => summary(job, "rl-train", await runOurs(job, { cliArgs, verbose }));
    return watchCard ? withCardMemory(work) : work();
  },

  async peer({ settings: changes, isStandIn }) {
    const whole = await plannedJob();
    // Every GRPO step has the same lengths in another order, and a peer's steps are long. So only its first is timed.
    const job = whole.work === "grpo" ? { ...whole, steps: whole.steps.slice(0, whole.untimedSteps + 1) } : whole;
    const peer = job.work === "eval" ? PEERS.transformers : PEERS.trl;
    const settings = { ...(await peer.probe({ ...job, device: "cuda" })).settings, ...changes };
    if (isStandIn) return { ...(await standIn(job, settings)), settings };
    return { ...summary(job, peer.name, await peer.run(job, settings, { verbose })), settings };
  },

  /** Prints the profile of the warm-up alone, and then of the whole job. Gives the floor of a timed step's passes. */
  async profile() {
    const job = await plannedJob();
    for (const steps of [job.steps.slice(0, job.untimedSteps), job.steps]) {
      await runOurs({ ...job, steps }, { cliArgs: ["--profile"], verbose });
    }
    const costs = costsOf(architectureOf(shape), job.lora.rank);
    const passes = (groups) =>
      grpoFloor(costs, groups, ceilings, device === "cuda") - samplingFloor(costs, groups, ceilings);
    const timed = job.steps.slice(job.untimedSteps);
    return { passesFloor: mean(timed.map(passes)), steps: timed.length };
  },
};

console.log(JSON.stringify(await ACTIONS[action](options)));
