/** The six stages. */

import type { Device } from "../device/device.js";
import { Engine } from "../rollout/engine.js";
import { planMemory } from "../rollout/memory-plan.js";
import { totalSteps } from "../train/schedule.js";
import type { ConfigInput } from "./config.js";
import { parseConfig } from "./config-file.js";
import { explained } from "./failures.js";
import { fingerprintsOf } from "./fingerprints.js";
import { type Job, withJob } from "./job.js";
import { parseStages, type Results, type Stage } from "./results.js";
import { Run, type RunControls } from "./run.js";
import { RunFolder } from "./run-folder.js";
import { stoppable, withDevice } from "./setup.js";
import { evalGrpoStage, evalSftStage } from "./stages/evaluate.js";
import { exportStage } from "./stages/export.js";
import { grpoStage } from "./stages/grpo.js";
import { prepareStage } from "./stages/prepare.js";
import { sftStage } from "./stages/sft.js";

export interface TrainOptions extends Partial<RunControls> {
  /** All six by default. They run in the pipeline's order, and build on what the run folder already holds. */
  stages?: readonly Stage[];
  /** Goes on from the newest whole checkpoint, and passes over finished stages. With nothing to resume, starts afresh. */
  resume?: boolean;
  /** Stops the run, which saves its last whole step and then rejects with the signal's reason. */
  signal?: AbortSignal;
}

async function runStages(run: Run): Promise<void> {
  await run.stage("prepare", prepareStage);
  await run.stage("sft", sftStage);
  await run.stage("eval-sft", evalSftStage);
  await run.stage("grpo", grpoStage);
  await run.stage("eval-grpo", evalGrpoStage);
  await run.stage("export", exportStage);
}

async function runIn(
  folder: RunFolder,
  job: Job,
  device: Device,
  options: TrainOptions & RunControls,
): Promise<Results> {
  const signal = AbortSignal.any([folder.lost!, ...(options.signal ? [options.signal] : [])]);
  const earlier = folder.resume ? folder.results.plan : undefined;
  const plan = planMemory(job.files.architecture, job.workload, device.info, job.config, earlier);
  const needsWeights = job.stages.some((stage) => stage !== "prepare" && !(stage in folder.results.stages));
  const engine = needsWeights ? await Engine.load(stoppable(device, signal), job.files, plan) : undefined;
  const run = new Run(job, { device: device.info.description, plan, engine }, folder, options);
  // Closing the rewards and the tools ends the wait for a slow one.
  const stopModules = () => void Promise.all([job.scorer.close(), job.own?.close(), job.task.agent?.close()]);
  signal.addEventListener("abort", stopModules);
  try {
    await runStages(run);
    return run.results;
  } catch (error) {
    signal.throwIfAborted();
    throw explained(error, run.results.unfinished?.stage);
  } finally {
    signal.removeEventListener("abort", stopModules);
    run.close();
  }
}

/** Runs the pipeline. Bad input is an `InputError`, thrown before anything is trained or written. */
export async function train(input: ConfigInput, { observer = {}, ...options }: TrainOptions = {}): Promise<Results> {
  const config = parseConfig(input);
  const stages = parseStages(options.stages);
  const checked = await RunFolder.open(config, stages, options.resume ?? false);
  const onDevice = async (job: Job, device: Device) => {
    // A job that cannot fit is refused before its folder is made.
    planMemory(job.files.architecture, job.workload, device.info, config);
    const { sampling } = checked.results;
    if (sampling && job.sampled.length > 0) job.steps.sft = totalSteps(config.sft, sampling.replies.kept);
    return checked.use(job, await fingerprintsOf(job), (folder) =>
      runIn(folder, job, device, { ...options, observer }),
    );
  };
  return withJob(config, stages, observer, (job) =>
    withDevice(config, observer, (device) => onDevice(job, device)),
  ).catch((error) => {
    throw explained(error, undefined);
  });
}
