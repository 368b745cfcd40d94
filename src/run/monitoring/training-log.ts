/** Follows a training stage step by step: logs it, validates, keeps the best adapter, and saves checkpoints. */

import type { AdapterWeights } from "../../engine/model/types.js";
import { messageOf } from "../../support/errors.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { stopwatch } from "../../support/time.js";
import { resumeOption } from "../../support/wording.js";
import type { StepMetrics } from "../../train/schedule.js";
import type { Trainer, TrainerState } from "../../train/trainer.js";
import { hasDiverged } from "../failures.js";
import { type Checkpoint, saveCheckpoint } from "../folder/checkpoints.js";
import { type Check, POLICY_NAMES, type TrainingResult, type TrainingStage } from "../folder/results.js";
import type { Run } from "../run.js";

export interface Validator {
  name: string;
  measure(step: number): Promise<Omit<Check, "step">>;
  /** For people, with the name. */
  describe(check: Check): string;
  lowerIsBetter: boolean;
}

export interface Training {
  stage: TrainingStage;
  trainer: Trainer;
  /** Where the stage was interrupted. The trainer has its state already. */
  resumed: Checkpoint | undefined;
  reference?: AdapterWeights;
  /** The growing list that GRPO chooses its prompts by. */
  outcomes?: Checkpoint["outcomes"];
  validator: Validator | undefined;
  /** A checkpoint can only lie between batches, as it does not hold a batch's samples. */
  stepsPerBatch: number;
}

export class TrainingLog {
  readonly #steps: number;
  readonly #validation: TrainingResult["validation"];
  #best: Checkpoint["best"];
  /** The last step that a checkpoint could be of. Its state is kept only where the trainer moves on within a batch. */
  #whole: { step: number; state?: TrainerState; best?: Checkpoint["best"] };
  #saved: { step: number; age: () => number };

  constructor(
    readonly run: Run,
    readonly training: Training,
  ) {
    const { stage, resumed } = training;
    this.#steps = run.job.steps[stage];
    this.#validation = resumed?.validation ?? [];
    this.#best = resumed?.best;
    this.#whole = { step: resumed?.step ?? 0 };
    this.#saved = { step: this.#whole.step, age: stopwatch() };
    run.results.unfinished!.validation = this.#validation;
  }

  /**
   * Runs `train`, which takes the steps from the one it is given and reports each to `step`. If it fails or is
   * interrupted, the last whole step is saved first. Otherwise the best adapter that was validated is kept, or the last.
   */
  async follow(train: (firstStep: number) => Promise<void>): Promise<TrainingResult> {
    const { step } = this.#whole;
    try {
      await this.run.monitor.trainingStarts(this.training.stage);
      this.#progress(step);
      if (step > 0) await this.#validateIfDue(step);
      await train(step + 1);
    } catch (error) {
      if (this.#whole.step > this.#saved.step && !hasDiverged(error)) {
        await this.#save(true).catch((failure) =>
          this.run.observer.warn?.(`No checkpoint could be saved: ${messageOf(failure)}`),
        );
      }
      throw error;
    }
    return this.#keepBest();
  }

  /** `detail` is the step's main figures, for people. */
  async step(metrics: StepMetrics, detail: string, rollouts?: { stage: TrainingStage }[]): Promise<void> {
    const { run } = this;
    const { stage, trainer, stepsPerBatch } = this.training;
    const { step } = metrics;
    const { logging_steps, save_steps } = run.job.config[stage];
    const isLast = step === this.#steps;
    const isWhole = step % stepsPerBatch === 0;

    // The trainer has moved on from the step before, and this one is not on record yet.
    if (!this.#whole.state) this.#whole = { step: this.#saved.step };
    if (rollouts) await run.folder.append(RUN_FILES.rollouts, rollouts);
    await run.folder.append(RUN_FILES.metrics, [{ stage, ...metrics }]);
    if (isWhole) this.#whole = stepsPerBatch > 1 ? { step, state: await trainer.state(), best: this.#best } : { step };
    const waited = metrics.wait_seconds === undefined ? "" : `, ranks waited ${metrics.wait_seconds.toFixed(2)} s`;
    if (step % logging_steps === 0 || isLast) run.info(`${this.#name(step)}/${this.#steps}: ${detail}${waited}`);
    this.#progress(step);
    run.monitor.step(stage, metrics);
    // A checkpoint does not wait for a validation, which a resumed run makes up for.
    const byCount =
      save_steps !== null && Math.floor(this.#whole.step / save_steps) > Math.floor(this.#saved.step / save_steps);
    await this.#saveIfDue(isLast || byCount);
    await this.#validateIfDue(step);
    await this.#saveIfDue(false);
  }

  async #saveIfDue(isDue: boolean): Promise<void> {
    if (this.#whole.step === this.#saved.step) return;
    const isAsked = this.run.takeSaveRequest();
    const isOld = this.#saved.age() >= 60 * this.run.job.config[this.training.stage].save_minutes;
    if (isDue || isAsked || isOld) await this.#save(isAsked);
  }

  async #validateIfDue(step: number): Promise<void> {
    const { stage, trainer, validator } = this.training;
    const every = this.run.job.config[stage].eval_steps;
    if (
      !validator ||
      every === null ||
      (step % every !== 0 && step !== this.#steps) ||
      this.#validation.at(-1)?.step === step
    )
      return;
    const check = { step, ...(await validator.measure(step)) };
    const { value } = check;
    const best = this.#validation.find((each) => each.step === this.#best?.step)?.value ?? value;
    // A tie goes to the later step, and NaN never wins.
    if (validator.lowerIsBetter ? value <= best : value >= best)
      this.#best = { step, weights: await trainer.adapter.read() };
    this.#validation.push(check);
    if (step === this.#whole.step) this.#whole.best = this.#best;
    this.run.info(`${this.#name(step)}: validation ${validator.describe(check)}`);
    this.run.monitor.validated(stage, validator.name, this.#validation);
    await this.run.controls.onValidation?.({ stage, step, steps: this.#steps, name: validator.name, value });
  }

  async #save(announce: boolean): Promise<void> {
    const { run } = this;
    const { stage, trainer, reference } = this.training;
    const { step, state, best } = this.#whole;
    const validation = this.#validation.filter((check) => check.step <= step);
    const outcomes = this.training.outcomes?.filter((outcome) => outcome.step <= step);
    const checkpoint = state ? { trainer: state, best } : { trainer: await trainer.state(), best: this.#best };
    await run.folder.syncLogs();
    await run.save();
    await saveCheckpoint(
      run.folder.checkpointsDir(stage),
      { ...checkpoint, step, reference, validation, outcomes },
      run.peftOptions,
      run.job.config.keep_checkpoints,
    );
    this.#saved = { step, age: stopwatch() };
    if (announce)
      run.info(`Saved a checkpoint of ${this.#name(step)}. The run goes on from it with ${resumeOption()}.`);
  }

  async #keepBest(): Promise<TrainingResult> {
    const { stage, trainer, validator } = this.training;
    if (this.#validation.length > 0 && !this.#best)
      throw Object.assign(new Error(`every validation ${validator!.name} was not finite`), { code: "NOT_FINITE" });
    const { step, weights } = this.#best ?? { step: this.#steps, weights: await trainer.adapter.read() };
    const kept = await this.run.folder.keepAdapter(stage, step, weights, this.run.peftOptions);
    this.run.info(`Kept the ${POLICY_NAMES[stage]} adapter of step ${step}, in ${kept.adapter}.`);
    return { steps: this.#steps, ...kept, validation: this.#validation };
  }

  #name(step: number): string {
    return `${POLICY_NAMES[this.training.stage]} step ${step}`;
  }

  #progress(done: number): void {
    this.run.observer.progress?.({ label: POLICY_NAMES[this.training.stage], done, total: this.#steps, unit: "steps" });
  }
}
