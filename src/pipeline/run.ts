/** What the stages of a run share: the engine, the folder, the log, and each policy's scores. */

import { pino } from "pino";
import type { Problem } from "../data/problem.js";
import type { ChatModel } from "../envs/chat-model.js";
import { engineModel } from "../envs/engine-model.js";
import { type Evaluation, evaluate, rewardFailures } from "../eval/evaluate.js";
import type { EvalSettings } from "../eval/settings.js";
import type { Summary } from "../eval/summary.js";
import { writeEvaluation } from "../eval/write.js";
import type { Adapter } from "../model/adapter.js";
import { readPeftAdapter } from "../model/files/peft.js";
import type { AdapterWeights } from "../model/types.js";
import type { Engine } from "../rollout/engine.js";
import { InputError, messageOf } from "../support/errors.js";
import { stopwatch } from "../support/time.js";
import type { Job } from "./job.js";
import { type Observer, problemProgress } from "./observer.js";
import { formatScore, POLICY_NAMES, type Policy, type Results, type Stage } from "./results.js";
import type { RunFolder } from "./run-folder.js";

export class Run {
  readonly results: Results;
  readonly #logFile: ReturnType<typeof pino.destination>;
  readonly #log: pino.Logger;

  constructor(
    readonly job: Job,
    readonly engine: Engine,
    readonly folder: RunFolder,
    readonly observer: Observer,
  ) {
    this.results = folder.results;
    this.#logFile = pino.destination({ dest: folder.path("log.jsonl"), sync: true });
    this.#log = pino({ base: null, timestamp: pino.stdTimeFunctions.isoTime }, this.#logFile);
    this.results.device = engine.model.device.info.description;
    this.results.data = job.data.report;
    for (const note of job.data.report.notes) this.info(note);
  }

  info(message: string): void {
    this.#log.info(message);
    this.observer.info?.(message);
  }

  /** A warning also stays in the results. */
  warn(message: string): void {
    if (this.results.warnings.includes(message)) return;
    this.results.warnings.push(message);
    this.#log.warn(message);
    this.observer.warn?.(message);
  }

  /** Runs a stage if it was asked for, and records that it finished. */
  async stage(name: Stage, work: (run: Run) => Promise<void>): Promise<void> {
    if (!this.job.stages.includes(name)) return;
    const seconds = stopwatch();
    this.info(`Stage ${name}`);
    await work(this).catch((error) => {
      this.#log.error(error);
      if (!/not finite/.test(messageOf(error))) throw error;
      const trained = name.includes("sft") ? "sft" : "grpo";
      throw new Error(
        `In stage ${name}, the model has diverged (${messageOf(error)}). Lower ${trained}.learning_rate.`,
        { cause: error },
      );
    });
    this.results.stages[name] = { seconds: seconds() };
    await this.folder.save();
  }

  close(): void {
    this.#logFile.end();
  }

  chatModel(adapter: Adapter | undefined): ChatModel {
    return engineModel(this.engine.sampler(adapter), this.job.files.chat, this.job.config.prompt.thinking);
  }

  /** A finished stage's adapter, as it was saved. The base model has none. */
  async weightsOf(policy: Policy): Promise<AdapterWeights | undefined> {
    if (policy === "base" || !this.results[policy]) return undefined;
    return readPeftAdapter(this.folder.adapterDir(policy), this.job.files.architecture);
  }

  /** `eval.metric` of greedy replies to every validation problem. */
  async validate(model: ChatModel, label: string): Promise<number> {
    const settings = { ...this.job.config.eval, k: 1, max_samples: null };
    return (await this.#evaluate(`validate ${label}`, model, this.job.data.validation, settings)).summary.score;
  }

  async validationScore(policy: Policy): Promise<number> {
    this.results.validation[policy] ??= await this.#withPolicy(policy, (model) =>
      this.validate(model, POLICY_NAMES[policy]),
    );
    return this.results.validation[policy];
  }

  /** Evaluates a policy on the test problems, unless the run has done so. */
  async testScore(policy: Policy): Promise<Summary> {
    this.results.test[policy] ??= await this.#withPolicy(policy, async (model) => {
      const name = POLICY_NAMES[policy];
      const evaluation = await this.#evaluate(`test ${name}`, model, this.job.data.test, this.job.config.eval);
      await writeEvaluation(this.folder.path("eval", policy), evaluation);
      const { metric, score, total } = evaluation.summary;
      this.info(`The ${name} model's ${metric} on ${total} test problems is ${formatScore(metric, score)}.`);
      return evaluation.summary;
    });
    return this.results.test[policy];
  }

  async #evaluate(label: string, model: ChatModel, problems: Problem[], settings: EvalSettings): Promise<Evaluation> {
    const { task, scorer, config } = this.job;
    const options = {
      model,
      task,
      scorer,
      problems,
      settings,
      seed: config.seed,
      onProgress: problemProgress(this.observer, label),
    };
    const evaluation = await evaluate(options).catch((error) => {
      // The run is under way, so this is a failure and no longer bad input.
      throw error instanceof InputError ? new Error(error.message, { cause: error }) : error;
    });
    const failures = rewardFailures(evaluation);
    if (failures) this.warn(`In "${label}", ${failures}`);
    return evaluation;
  }

  async #withPolicy<T>(policy: Policy, work: (model: ChatModel) => Promise<T>): Promise<T> {
    const weights = await this.weightsOf(policy);
    const adapter = weights && (await this.engine.adapter(weights));
    const result = await work(this.chatModel(adapter));
    adapter?.free();
    return result;
  }
}
