/** What the stages of a run share: the engine, the folder, the log, and each policy's scores. */
import { pino } from "pino";
import type { ChatModel } from "../envs/chat-model.js";
import { engineModel } from "../envs/engine-model.js";
import { evaluate } from "../eval/evaluate.js";
import type { Summary } from "../eval/summary.js";
import { writeEvaluation } from "../eval/write.js";
import type { Adapter } from "../model/adapter.js";
import { readPeftAdapter } from "../model/files/peft.js";
import type { AdapterWeights } from "../model/types.js";
import type { Engine } from "../rollout/engine.js";
import { stopwatch } from "../support/time.js";
import type { Job } from "./job.js";
import type { Observer } from "./observer.js";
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
      throw error;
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
    const { summary } = await evaluate({
      ...this.#evaluation(`validate ${label}`),
      model,
      problems: this.job.data.validation,
      settings,
    });
    return summary.score;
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
      const options = { model, problems: this.job.data.test, settings: this.job.config.eval };
      const evaluation = await evaluate({ ...this.#evaluation(`test ${name}`), ...options });
      await writeEvaluation(this.folder.path("eval", policy), evaluation);
      const { metric, score, total } = evaluation.summary;
      this.info(`The ${name} model's ${metric} on ${total} test problems is ${formatScore(metric, score)}.`);
      return evaluation.summary;
    });
    return this.results.test[policy];
  }

  #evaluation(label: string) {
    const { task, scorer, config } = this.job;
    const onProgress = (done: number, total: number) =>
      this.observer.progress?.({ label, done, total, unit: "problems" });
    return { task, scorer, seed: config.seed, onProgress };
  }

  async #withPolicy<T>(policy: Policy, work: (model: ChatModel) => Promise<T>): Promise<T> {
    const weights = await this.weightsOf(policy);
    const adapter = weights && (await this.engine.adapter(weights));
    const result = await work(this.chatModel(adapter));
    adapter?.free();
    return result;
  }
}
