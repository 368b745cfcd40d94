import { totalSteps } from "../../train/schedule.js";
import { examplesOf, sftLoss, sftSteps } from "../../train/sft.js";
import type { Trainer } from "../../train/trainer.js";
import { TrainingLog, type Validator } from "../monitoring/training-log.js";
import type { Run } from "../run.js";
import { chosenValue, metricValidator } from "./policy-scores.js";
import { sampledExamples } from "./self-sampling.js";

function lossValidator({ job: { sft } }: Run, trainer: Trainer): Validator | undefined {
  if (sft.validation.length === 0) return undefined;
  return {
    name: "loss",
    measure: async () => ({ value: await sftLoss(trainer, examplesOf(sft.validation)) }),
    describe: ({ value }) => `loss ${value.toFixed(4)}`,
    lowerIsBetter: true,
  };
}

export async function sftStage(run: Run): Promise<void> {
  const { job, results } = run;
  const { sft: settings, seed } = job.config;
  const isSampled = settings.source !== "data";
  if (!isSampled) delete results.sampling;
  const examples = isSampled ? await sampledExamples(run) : job.sft.train;
  await run.load();
  const { compute } = run;
  if (examples.length === 0) {
    results.sft = null;
    return run.warn(
      "No training problem has a worked solution, so there is no SFT, and GRPO starts from the base model. " +
        'With sft.source "self", the model writes its own.',
    );
  }
  job.steps.sft = totalSteps(settings, examples.length);
  results.planned_steps = { ...results.planned_steps, sft: job.steps.sft };
  await run.save();

  const { trainer, resumed } = await run.trainerFor("sft", job.start);
  const { adapter } = trainer;
  // The loss on the data's solutions says how near a model is to their style, which it is not being taught.
  const validator = isSampled ? metricValidator(run, compute.chatModel(adapter)) : lossValidator(run, trainer);
  const log = new TrainingLog(run, { stage: "sft", trainer, resumed, validator, stepsPerBatch: 1 });
  results.sft = await log.follow(async (firstStep) => {
    for await (const metrics of sftSteps(trainer, examples, settings, seed, firstStep)) {
      const rate = Math.round(metrics.tokens / metrics.seconds);
      await log.step(metrics, `loss ${metrics.loss.toFixed(4)}, ${rate} trained tokens/s`);
    }
  });
  if (isSampled) results.validation.sft = chosenValue(results.sft);
  trainer.free();
  compute.free(adapter);
}
