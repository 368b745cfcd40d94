/** The six stages. */

import { Engine } from "../rollout/engine.js";
import { planMemory } from "../rollout/memory-plan.js";
import type { ConfigInput } from "./config.js";
import { parseConfig } from "./config-file.js";
import { fingerprintsOf } from "./fingerprints.js";
import { withJob } from "./job.js";
import type { Observer } from "./observer.js";
import { parseStages, type Results, type Stage } from "./results.js";
import { Run } from "./run.js";
import { RunFolder } from "./run-folder.js";
import { withDevice } from "./setup.js";
import { evalGrpoStage, evalSftStage } from "./stages/evaluate.js";
import { exportStage } from "./stages/export.js";
import { grpoStage } from "./stages/grpo.js";
import { prepareStage } from "./stages/prepare.js";
import { sftStage } from "./stages/sft.js";

export interface TrainOptions {
  /** All six by default. They run in the pipeline's order, and build on what the run folder already holds. */
  stages?: readonly Stage[];
  observer?: Observer;
}

async function runStages(run: Run): Promise<void> {
  await run.stage("prepare", prepareStage);
  await run.stage("sft", sftStage);
  await run.stage("eval-sft", evalSftStage);
  await run.stage("grpo", grpoStage);
  await run.stage("eval-grpo", evalGrpoStage);
  await run.stage("export", exportStage);
}

/** Runs the pipeline. Bad input is an `InputError`, thrown before anything is trained or written. */
export async function train(input: ConfigInput, { observer = {}, ...options }: TrainOptions = {}): Promise<Results> {
  const config = parseConfig(input);
  const stages = parseStages(options.stages);
  const folder = await RunFolder.open(config, stages);
  return withJob(config, stages, observer, (job) =>
    withDevice(config, observer, async (device) => {
      const plan = planMemory(job.files.architecture, job.workload, device.info, config);
      const [engine, fingerprints] = await Promise.all([Engine.load(device, job.files, plan), fingerprintsOf(job)]);
      return folder.use(fingerprints, async () => {
        const run = new Run(job, engine, folder, observer);
        await runStages(run).finally(() => run.close());
        return run.results;
      });
    }),
  );
}
