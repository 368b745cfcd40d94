import { initialAdapter, loraShapeOf } from "../../model/adapter.js";
import { totalSteps } from "../../train/schedule.js";
import { sftLoss, sftSteps } from "../../train/sft.js";
import { Trainer } from "../../train/trainer.js";
import type { Run } from "../run.js";
import { TrainingLog, type Validator } from "../training-log.js";

export async function sftStage(run: Run): Promise<void> {
  const { engine } = run;
  const { config, files, sft: examples } = run.job;
  if (examples.train.length === 0) {
    run.results.sft = null;
    return run.warn(
      "No training problem has a worked solution, so there is no SFT, and GRPO starts from the base model.",
    );
  }
  const adapter = await engine.adapter(initialAdapter(files.architecture, loraShapeOf(config.lora), config.seed));
  const trainer = new Trainer(engine, adapter);
  const validator: Validator = {
    name: "loss",
    measure: () => sftLoss(engine, adapter, examples.validation),
    format: (loss) => loss.toFixed(4),
    lowerIsBetter: true,
  };
  await run.folder.forgetSteps("sft");
  const steps = totalSteps(config.sft, examples.train.length);
  const log = new TrainingLog(run, "sft", steps, adapter, examples.validation.length > 0 ? validator : undefined);
  for await (const metrics of sftSteps(trainer, examples.train, config.sft, config.seed)) {
    await log.step(
      metrics,
      `loss ${metrics.loss.toFixed(4)}, ${Math.round(metrics.tokens / metrics.seconds)} trained tokens/s`,
    );
  }
  run.results.sft = await log.finish();
  trainer.free();
  adapter.free();
}
