/** Runs one trial: for each seed, the training stages and then the validation problems. No stage here tests or exports. */

import { join } from "node:path";
import { evaluate } from "../run/commands/evaluate.js";
import type { Config } from "../run/config/config.js";
import { checkpointSteps } from "../run/folder/checkpoints.js";
import { checkpointsDir } from "../run/folder/kept-adapter.js";
import type { TrainOptions } from "../run/options.js";
import type { ValidationCheck } from "../run/run.js";
import { problemScores } from "../run/stages/policy-scores.js";
import { train } from "../run/train.js";
import { messageOf, oneLine } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { stopwatch } from "../support/time.js";
import type { SweepFolder } from "./folder.js";
import { openInputs } from "./inputs.js";
import { type SeedResult, shouldStop, statusOf, type TrialRecord } from "./records.js";
import { isOwnFault, ownStages, type SharedSft } from "./shared-sft.js";

/** A trial that keeps ending its process, as by running out of memory, must not hold up the rest for ever. */
const MOST_DEATHS = 3;

export type TrialControls = Pick<TrainOptions, "saveRequests" | "onStage" | "howToResume"> & {
  observer: Observer;
  signal: AbortSignal;
  /** Called when the record has been saved with more in it. */
  onProgress(): void;
};

export class Trial {
  readonly #stop = new AbortController();

  constructor(
    readonly folder: SweepFolder,
    readonly shared: SharedSft,
    readonly record: TrialRecord,
    readonly controls: TrialControls,
  ) {}

  /** Leaves the record finished, stopped or failed. It rejects only if the whole sweep must end. */
  async run(): Promise<void> {
    const { record, folder, controls } = this;
    const checkpoints = this.#checkpoints();
    if (checkpoints !== record.checkpoints) Object.assign(record, { checkpoints, deaths: 0 });
    if (record.deaths >= MOST_DEATHS)
      record.error = `Its process died ${MOST_DEATHS} times with no progress. It may be out of memory.`;
    const { seeds } = folder.plan;
    while (statusOf(record, seeds) === "unfinished") {
      const outcome = await this.#runSeed(seeds[record.results.length]!).catch((error) => {
        if (!record.is_stopped && !isOwnFault(error, controls.signal)) throw error;
        return oneLine(messageOf(error));
      });
      // Each run reads the files again. If one has changed, neither this outcome nor a later one is like the earlier ones.
      await folder.check(await openInputs(folder.plan, {}), true);
      if (typeof outcome !== "string") record.results.push(outcome);
      else if (!record.is_stopped) record.error = outcome;
      await this.#saveProgress();
    }
  }

  /** The newest checkpoint of each stage, in the runs of the seed in hand. */
  #checkpoints(): string {
    const { record, folder, shared } = this;
    const seed = folder.plan.seeds[record.results.length]!;
    const runs = [shared.dirOf(record.point, seed), folder.runDir(record.trial, seed)];
    return runs
      .flatMap((run) => folder.plan.stages.map((stage) => checkpointSteps(checkpointsDir(run, stage))[0]))
      .join();
  }

  async #runSeed(seed: number): Promise<SeedResult> {
    const { record, folder } = this;
    const { stages, seeds } = folder.plan;
    const [last, dir] = [stages.at(-1)!, folder.runDir(record.trial, seed)];
    const config = folder.plan.config(record.point, seed, dir);
    const options = { ...this.controls, signal: AbortSignal.any([this.controls.signal, this.#stop.signal]) };
    record.deaths++;
    await folder.save(record);
    if (seeds.length > 1) options.observer.info?.(`Seed ${seed}`);
    const sft = { ...options, onValidation: () => this.#saveProgress(1) };
    // To die while waiting for another process is not this trial's doing.
    const onWait = () => this.#saveProgress(0);
    const own = ownStages(folder.plan);
    const from =
      own.length < stages.length ? await this.shared.provide(record.point, seed, dir, sft, onWait) : undefined;

    const seconds = stopwatch();
    try {
      // Later seeds run to their end, so every finished trial has a score for each.
      const onValidation = (check: ValidationCheck) =>
        seed === seeds[0] && check.stage === last ? this.#judge(check, config) : this.#saveProgress(1);
      const results = await train(config, { ...options, stages: own, resume: true, from, onValidation });
      const { summary, samples } = await evaluate(
        { model: config.model.base_model, adapter: join(dir, last) },
        { ...config, eval: { ...config.eval, metric: folder.metric, k: 1, max_samples: null } },
        { split: "validation", out: join(dir, "validation"), observer: options.observer, signal: options.signal },
      );
      const problem_scores = problemScores(samples, summary.metric);
      return { seed, score: summary.score, problem_scores, chosen_step: results[last]!.chosen_step };
    } finally {
      record.seconds += seconds();
    }
  }

  async #judge({ stage, step, steps, name, value }: ValidationCheck, { model, sft, dpo }: Config): Promise<void> {
    const { record, folder } = this;
    if (!Number.isFinite(value)) return;
    // A loss is that of the examples that fit, in the model's own tokens, and DPO's goes with its beta.
    const scale = stage === "dpo" ? [dpo.max_length, dpo.beta] : [sft.max_length];
    const conditions = name === "loss" ? JSON.stringify([model.base_model, ...scale]) : "";
    record.measure = { name, conditions };
    record.checks = [...record.checks.filter((check) => check.step < step), { step, steps, value }];
    if (shouldStop(record, await folder.records(), folder.plan.settings.early_stopping)) record.is_stopped = true;
    await this.#saveProgress(1);
    if (record.is_stopped) this.#stop.abort(new Error("The sweep has stopped this trial early."));
  }

  /** `deaths` is 1 while training goes on, as only a death would leave it so. */
  async #saveProgress(deaths = 0): Promise<void> {
    this.controls.signal.throwIfAborted();
    this.record.deaths = deaths;
    await this.folder.save(this.record);
    this.controls.onProgress();
  }
}
