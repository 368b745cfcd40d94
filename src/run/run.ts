/** What the stages of a run share: the engine, the folder, the log and the adapters. */

import { isDeepStrictEqual } from "node:util";
import { pino } from "pino";
import { readOwnAdapter } from "../chat/adapter-base.js";
import { promptOfRun } from "../chat/trained-prompt.js";
import { initialAdapter } from "../engine/model/adapter.js";
import { FILES } from "../engine/model/files/names.js";
import type { PeftOptions } from "../engine/model/files/peft.js";
import type { AdapterWeights } from "../engine/model/types.js";
import { choicesOf, type MemoryPlan } from "../engine/sampling/memory-plan.js";
import type { Resume } from "../report/page/state.js";
import { jsonLines } from "../support/files.js";
import { mask, masked } from "../support/masking.js";
import type { Observer } from "../support/observer.js";
import { RUN_FILES } from "../support/run-layout.js";
import { stopwatch } from "../support/time.js";
import type { Trainer } from "../train/trainer.js";
import type { Compute } from "./compute.js";
import { isDiskFull } from "./failures.js";
import { type Checkpoint, newestCheckpoint } from "./folder/checkpoints.js";
import { restoreAdapter, wholeAdapter } from "./folder/kept-adapter.js";
import {
  POLICY_NAMES,
  type Policy,
  type Results,
  type Stage,
  TRAINING_STAGES,
  type TrainingStage,
} from "./folder/results.js";
import type { RunFolder } from "./folder/run-folder.js";
import type { TrainingJob } from "./job.js";
import { Monitor } from "./monitoring/monitor.js";
import { sharedSystem } from "./task.js";

export interface RunControls {
  observer: Observer;
  /** Each `save` event on it asks for a checkpoint at the end of the step in hand. */
  saveRequests?: EventTarget;
  /** What the report tells its reader to do if the run ends early. It is asked once the config has been read. */
  howToResume?: () => Resume;
  /** Called as each stage starts. */
  onStage?: (stage: Stage) => void;
  /** Awaited after each validation check of a training stage. A resumed run may make a check again. */
  onValidation?: (check: ValidationCheck) => void | Promise<void>;
}

export interface ValidationCheck {
  stage: TrainingStage;
  step: number;
  /** The steps of the whole stage. */
  steps: number;
  /** `loss`, or `eval.metric`. */
  name: string;
  value: number;
}

/** Where a run computes. */
export interface Hardware {
  device: string;
  warning: string | undefined;
  plan: MemoryPlan;
  /** Absent if no stage that is left needs the weights. */
  load: (() => Promise<Compute>) | undefined;
  /** Fires when the run is to stop. */
  signal: AbortSignal;
}

const maskedLine = (line: string) => jsonLines([masked(JSON.parse(line))]);

export class Run {
  readonly results: Results;
  readonly #logFile: ReturnType<typeof pino.destination>;
  readonly #log: pino.Logger;
  readonly observer: Observer;
  readonly peftOptions: PeftOptions;
  readonly monitor = new Monitor(this);
  readonly #listening = new AbortController();
  #compute: Compute | undefined;
  #isSaveAsked = false;
  #stageSeconds = () => 0;

  constructor(
    readonly job: TrainingJob,
    private readonly hardware: Hardware,
    readonly folder: RunFolder,
    readonly controls: RunControls,
  ) {
    const { observer, saveRequests } = controls;
    this.observer = observer;
    saveRequests?.addEventListener(
      "save",
      () => {
        this.#isSaveAsked = true;
      },
      this.#listening,
    );
    this.results = folder.results;
    this.#logFile = pino.destination({ dest: folder.path(RUN_FILES.log), sync: true });
    this.#log = pino(
      { base: null, timestamp: pino.stdTimeFunctions.isoTime, hooks: { streamWrite: maskedLine } },
      this.#logFile,
    );
    const { device, warning, load } = hardware;
    // Only a choice that both plans make can differ: stages that do not train make none for training.
    const plan = { ...this.results.plan, ...choicesOf(hardware.plan) };
    const isSamePlan = isDeepStrictEqual(plan, { ...plan, ...this.results.plan });
    const kernelsOf = (description: string) => description.replace(/, \d+ threads?\)$/, ")");
    const hasWork = job.stages.some((stage) => !(stage in this.results.stages));
    const isMoved = kernelsOf(device) !== kernelsOf(this.results.device) || !isSamePlan;
    if (folder.resume && this.results.plan && hasWork && isMoved) {
      this.warn(
        "The run resumes on another device or memory plan, so it matches an uninterrupted one only within rounding.",
      );
    }
    if (hasWork) Object.assign(this.results, { device }, load && { plan });
    // The observer has had this one, from the device's start.
    if (load && warning && !this.results.warnings.includes(warning)) this.results.warnings.push(warning);
    this.results.data = job.data.report;
    this.results.metric = job.config.eval.metric;
    this.results.system = sharedSystem(job);
    const prompt = promptOfRun(job.config, this.results.system);
    const { architecture, name: baseModel, givenTemplate } = job.files;
    const extraFiles = givenTemplate && { [FILES.chatTemplate]: givenTemplate.source };
    this.peftOptions = { architecture, baseModel, prompt, extraFiles };
    for (const note of job.data.report.notes) this.info(note);
  }

  get compute(): Compute {
    return this.#compute!;
  }

  get signal(): AbortSignal {
    return this.hardware.signal;
  }

  /** Loads the model, unless that has been done. */
  async load(): Promise<void> {
    this.#compute ??= await this.hardware.load?.();
  }

  info(text: string): void {
    const message = mask(text);
    this.#log.info(message);
    this.observer.info?.(message);
  }

  /** A warning also stays in the results. */
  warn(text: string): void {
    const message = mask(text);
    if (this.results.warnings.includes(message)) return;
    this.results.warnings.push(message);
    this.#log.warn(message);
    this.observer.warn?.(message);
  }

  /** Runs a stage if it was asked for and has not finished. */
  async stage(name: Stage, work: (run: Run) => Promise<void>): Promise<void> {
    if (!this.job.stages.includes(name)) return;
    try {
      const isRepeated = name === "prepare" && !this.folder.resume;
      if (isRepeated || !(name in this.results.stages)) await this.#perform(name, work);
    } catch (error) {
      // What the checks found since the last checkpoint may explain the failure, which matters more than this write's.
      await this.save().catch(() => {});
      throw error;
    }
  }

  async #perform(name: Stage, work: (run: Run) => Promise<void>): Promise<void> {
    const { results } = this;
    const [earlier, seconds] = [results.unfinished?.stage === name ? results.unfinished.seconds : 0, stopwatch()];
    this.#stageSeconds = () => earlier + seconds();
    results.unfinished = { stage: name, seconds: earlier };
    await this.monitor.stageStarts();
    await this.save();
    this.controls.onStage?.(name);
    this.info(`Stage ${name}`);
    await work(this).catch((error) => {
      if (!isDiskFull(error)) this.#log.error(error);
      throw error;
    });
    await this.monitor.stageEnds();
    results.stages[name] = { seconds: this.#stageSeconds() };
    delete results.unfinished;
    await this.save();
  }

  save(): Promise<void> {
    if (this.results.unfinished) this.results.unfinished.seconds = this.#stageSeconds();
    return this.folder.save();
  }

  /** Whether a checkpoint was asked for since the last call. */
  takeSaveRequest(): boolean {
    const isAsked = this.#isSaveAsked;
    this.#isSaveAsked = false;
    return isAsked;
  }

  /** A trainer for `stage`, from its newest whole checkpoint, or else from `start` or a new adapter. */
  async trainerFor(
    stage: TrainingStage,
    start: AdapterWeights | undefined,
  ): Promise<{ trainer: Trainer; resumed: Checkpoint | undefined }> {
    const { files, lora, config } = this.job;
    const resumed = await newestCheckpoint(this.folder.checkpointsDir(stage), this.peftOptions, (message) =>
      this.warn(message),
    );
    const weights = start ?? initialAdapter(files.architecture, lora, config.seed);
    const trainer = await this.compute.trainer(weights, resumed?.trainer);
    if (resumed) this.info(`Resuming ${POLICY_NAMES[stage]} after step ${resumed.step}.`);
    await this.folder.forgetStepsAfter(stage, resumed?.step ?? 0);
    return { trainer, resumed };
  }

  close(): void {
    this.#listening.abort();
    this.#logFile.end();
  }

  /** Puts back the adapters of finished stages that were damaged since. */
  async restoreAdapters(): Promise<void> {
    for (const stage of TRAINING_STAGES.filter((each) => this.results[each])) {
      const note = await restoreAdapter(this.folder, stage);
      if (note) this.warn(note);
    }
  }

  /** A finished stage's adapter, as it was saved. Otherwise the base model's own, if it has one. */
  async weightsOf(policy: Policy): Promise<AdapterWeights | undefined> {
    if (policy === "base" || !this.results[policy]) return this.job.start;
    return readOwnAdapter(
      await wholeAdapter(this.folder, policy),
      this.job.files.architecture,
      this.job.config.precision,
    );
  }
}
