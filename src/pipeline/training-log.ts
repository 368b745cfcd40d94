/** Follows a training stage step by step: logs it, saves checkpoints, validates, and keeps the best adapter. */
import { join } from "node:path";
import type { Adapter } from "../model/adapter.js";
import { writePeftAdapter } from "../model/files/peft.js";
import type { AdapterWeights } from "../model/types.js";
import { TensorBoardWriter } from "../report/tensorboard.js";
import { jsonText } from "../support/files.js";
import type { StepMetrics } from "../train/schedule.js";
import { POLICY_NAMES, type TrainingResult, type TrainingStage } from "./results.js";
import type { Run } from "./run.js";

export interface Validator {
  name: string;
  measure(step: number): Promise<number>;
  format(value: number): string;
  lowerIsBetter: boolean;
}

/** Every finite number in `values`, by its path. */
function scalarsOf(values: object, prefix: string): [string, number][] {
  return Object.entries(values).flatMap(([key, value]): [string, number][] => {
    if (Number.isFinite(value)) return [[`${prefix}/${key}`, value]];
    return typeof value === "object" && value ? scalarsOf(value, `${prefix}/${key}`) : [];
  });
}

export class TrainingLog {
  readonly #validation: TrainingResult["validation"] = [];
  readonly #tensorBoard: TensorBoardWriter | undefined;
  #best: { step: number; merit: number; weights: AdapterWeights } | undefined;

  constructor(
    readonly run: Run,
    readonly stage: TrainingStage,
    readonly steps: number,
    readonly adapter: Adapter,
    readonly validator: Validator | undefined,
  ) {
    if (run.job.config.monitoring.use_tensorboard)
      this.#tensorBoard = new TensorBoardWriter(run.folder.path("tensorboard"));
    this.#progress(0);
  }

  /** `detail` is the step's main figures, for people. */
  async step(metrics: StepMetrics, detail: string): Promise<void> {
    const { run, stage } = this;
    const { step, ...figures } = metrics;
    const { logging_steps, eval_steps, save_steps } = run.job.config[stage];
    const isDue = (every: number | null) => every !== null && step % every === 0;
    const isLast = step === this.steps;
    const name = `${POLICY_NAMES[stage]} step ${step}`;

    await run.folder.append("metrics.jsonl", [{ stage, ...metrics }]);
    this.#plot(step, figures);
    if (isDue(logging_steps) || isLast) run.info(`${name}/${this.steps}: ${detail}`);
    this.#progress(step);
    if (metrics.grad_norm === null)
      run.warn(`${name} had a gradient that was not finite, and was skipped. Lower ${stage}.learning_rate.`);
    if (isDue(save_steps))
      await this.#save(join(run.folder.checkpointsDir(stage), `step-${step}`), step, await this.adapter.read());
    if (!this.validator || eval_steps === null || !(isDue(eval_steps) || isLast)) return;

    const value = await this.validator.measure(step);
    this.#validation.push({ step, value });
    this.#plot(step, { [`validation_${this.validator.name}`]: value });
    run.info(`${name}: validation ${this.validator.name} ${this.validator.format(value)}`);
    const merit = this.validator.lowerIsBetter ? -value : value;
    // A tie goes to the later step, and NaN never wins.
    if (merit >= (this.#best?.merit ?? -Infinity)) this.#best = { step, merit, weights: await this.adapter.read() };
  }

  /** Saves the best adapter that was validated, or else the last. */
  async finish(): Promise<TrainingResult> {
    if (this.#validation.length > 0 && !this.#best)
      throw new Error(`every validation ${this.validator!.name} was not finite`);
    const { step, weights } = this.#best ?? { step: this.steps, weights: await this.adapter.read() };
    const dir = this.run.folder.adapterDir(this.stage);
    await this.#save(dir, step, weights);
    this.run.info(`Kept the ${POLICY_NAMES[this.stage]} adapter of step ${step}, in ${dir}.`);
    return { steps: this.steps, chosen_step: step, adapter: dir, validation: this.#validation };
  }

  #progress(done: number): void {
    this.run.observer.progress?.({ label: POLICY_NAMES[this.stage], done, total: this.steps, unit: "steps" });
  }

  #plot(step: number, values: object): void {
    this.#tensorBoard?.scalars(step, Object.fromEntries(scalarsOf(values, this.stage)));
  }

  #save(dir: string, step: number, weights: AdapterWeights): Promise<void> {
    const { architecture, name } = this.run.job.files;
    const extraFiles = { "training.json": jsonText({ stage: this.stage, step }) };
    return writePeftAdapter(dir, weights, { architecture, baseModel: name, extraFiles });
  }
}
