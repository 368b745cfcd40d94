import { sftLoss, sftSteps } from "../../train/sft.js";
import type { Run } from "../run.js";
import { TrainingLog, type Validator } from "../training-log.js";

export async function sftStage(run: Run): Promise<void> {
  const { engine } = run;
  const { config, start, sft: examples } = run.job;
  if (examples.train.length === 0) {
    run.results.sft = null;
    return run.warn(
      "No training problem has a worked solution, so there is no SFT, and GRPO starts from the base model.",
    );
  }
  const { trainer, resumed } = await run.trainerFor("sft", start);
  const { adapter } = trainer;
  const validator: Validator = {
    name: "loss",
    measure: () => sftLoss(engine, adapter, examples.validation),
    format: (loss) => loss.toFixed(4),
    lowerIsBetter: true,
  };
  const log = new TrainingLog(run, {
    stage: "sft",
    trainer,
    resumed,
    validator: examples.validation.length > 0 ? validator : undefined,
    stepsPerBatch: 1,
  });
  run.results.sft = await log.follow(async (firstStep) => {
    for await (const metrics of sftSteps(trainer, examples.train, config.sft, config.seed, firstStep)) {
      const rate = Math.round(metrics.tokens / metrics.seconds);
      await log.step(metrics, `loss ${metrics.loss.toFixed(4)}, ${rate} trained tokens/s`);
    }
  });
  trainer.free();
  adapter.free();
}
