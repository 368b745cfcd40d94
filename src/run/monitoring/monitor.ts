/**
 * Watches a run: checks its health, sends its figures to TensorBoard and W&B, and keeps its report current. No failure
 * here ends or changes the run, and each part is loaded only when it is needed.
 */
import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import {
  emptyHistory,
  type Finding,
  type History,
  newFindings,
  type Step,
  stepFindings,
  testFindings,
  validationFindings,
  withStep,
} from "../../report/health.js";
import { readLog } from "../../report/logs.js";
import { Pacer } from "../../report/pacer.js";
import type { Resume, Status } from "../../report/page/state.js";
import { markPage } from "../../report/page-file.js";
import { attend, type Ending, startAgain } from "../../report/presence.js";
import { messageOf } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { RUN_FILES, RUN_FOLDERS } from "../../support/run-layout.js";
import type { Config } from "../config/config.js";
import { sharedConfig } from "../config/stored.js";
import { POLICIES, type Policy, type Results, type TrainingResult, type TrainingStage } from "../folder/results.js";
import type { RunFolder } from "../folder/run-folder.js";
import type { TrainingJob } from "../job.js";
import type { ReportWriter } from "./report-writer.js";
import { pageStateOf, storeStatus } from "./run-state.js";

/** What a monitor sees of a run. */
interface MonitoredRun {
  job: TrainingJob;
  folder: RunFolder;
  results: Results;
  observer: Observer;
  controls: { howToResume?: () => Resume };
  info(message: string): void;
  warn(message: string): void;
}

/** A place that figures are sent to. */
interface Sink {
  name: string;
  write(prefix: string, step: number, scalars: Record<string, number>): void;
  finish?(hasFailed: boolean): Promise<void>;
}

/** Every finite number in `values`, by its path. */
function scalarsOf(values: object, prefix: string): [string, number][] {
  return Object.entries(values).flatMap(([key, value]): [string, number][] => {
    if (Number.isFinite(value)) return [[`${prefix}/${key}`, value]];
    return typeof value === "object" && value ? scalarsOf(value, `${prefix}/${key}`) : [];
  });
}

async function openTensorBoard({ folder }: MonitoredRun): Promise<Omit<Sink, "name">> {
  const { TensorBoardWriter } = await import("../../report/tensorboard.js");
  const writer = new TensorBoardWriter(folder.path(RUN_FOLDERS.tensorboard));
  return { write: (_, step, scalars) => writer.scalars(step, scalars) };
}

async function openWandb(run: MonitoredRun): Promise<Omit<Sink, "name">> {
  const { startWandb } = await import("../../report/wandb.js");
  const { job, folder, results } = run;
  results.wandb_id ??= randomUUID().replaceAll("-", "").slice(0, 16);
  const wandb = await startWandb({
    id: results.wandb_id,
    name: basename(folder.dir),
    project: job.config.monitoring.wandb_project || process.env.WANDB_PROJECT || "rl-train",
    config: sharedConfig(job.config),
    dir: folder.dir,
  });
  run.info(`Logging to Weights & Biases: ${wandb.address}`);
  return {
    write: (prefix, step, scalars) => wandb.log({ ...scalars, [`${prefix}/step`]: step }),
    finish: (hasFailed) => wandb.finish(Number(hasFailed)),
  };
}

/** Warns, as a run would, if W&B is asked for and its client is missing. It contacts no server. */
export async function checkMonitoring({ monitoring }: Config, observer: Observer): Promise<void> {
  if (!monitoring.use_wandb) return;
  const { checkWandb } = await import("../../report/wandb.js");
  await checkWandb().catch((error) =>
    observer.warn?.(`Nothing would be logged to Weights & Biases: ${messageOf(error)}.`),
  );
}

export class Monitor {
  readonly #sinks = new Set<Sink>();
  readonly #pacer = new Pacer(() => this.#writeReport());
  /** The policies whose test scores have been sent to the sinks. */
  readonly #plotted = new Set<Policy>();
  /** The parts that have failed, and said so. */
  readonly #failed = new Set<string>();
  readonly #lastSteps: Partial<Record<TrainingStage, number>> = {};
  #status: Status = { state: "running" };
  #leave = () => {};
  #isStarted = false;
  #history: History | undefined;
  #report: Promise<ReportWriter> | undefined;

  constructor(readonly run: MonitoredRun) {}

  /** From here on there is a page, which says how the run is doing however its process ends. */
  async start(): Promise<void> {
    this.#enter({ state: "running", resume: this.run.controls.howToResume?.() ?? startAgain() });
    this.#leave = attend((ending) => {
      if (ending && this.#status.state === "running") this.#enter({ ...this.#status, ...ending });
      this.#mark();
    });
    await this.#writeReport();
  }

  #enter(status: Status): void {
    this.#status = status;
    if (!this.run.folder.lost?.aborted) storeStatus(this.run.folder.dir, status);
  }

  #mark(): void {
    const { folder, results, job } = this.run;
    if (folder.lost?.aborted) return;
    markPage(folder.path(RUN_FILES.report), pageStateOf(results, job.config, this.#status, this.#lastSteps));
  }

  /** The first stage opens the sinks, so one that cannot be used is reported before any training. */
  async stageStarts(): Promise<void> {
    this.#mark();
    if (!this.#isStarted) await this.#openSinks();
    this.#pacer.changed();
  }

  async #openSinks(): Promise<void> {
    this.#isStarted = true;
    const { folder, results, job } = this.run;
    results.health ??= [];
    this.run.info(`The report is kept current in ${folder.path(RUN_FILES.report)}.`);
    const { use_tensorboard, use_wandb } = job.config.monitoring;
    if (use_tensorboard) await this.#open("TensorBoard", openTensorBoard);
    if (use_wandb) await this.#open("Weights & Biases", openWandb);
    await this.#review();
  }

  /** A resumed stage's earlier steps are read back, so the checks see what they would have seen without the stop. */
  async trainingStarts(stage: TrainingStage): Promise<void> {
    const { job, folder, results } = this.run;
    // A stage that trains for longer is tested again.
    const outdated = results.health!.filter((finding) => finding.stage === stage && finding.step === null);
    results.health = results.health!.filter((finding) => !outdated.includes(finding));
    results.warnings = results.warnings.filter((warning) => !outdated.some(({ message }) => message === warning));
    this.#history = emptyHistory({ stage, steps: job.steps[stage], settings: job.config });
    await this.#attempt("The health checks", async () => {
      for await (const line of readLog<Step & { stage: string }>(folder.path(RUN_FILES.metrics)))
        if (line.stage === stage) this.#check(line);
    });
  }

  step(stage: TrainingStage, metrics: Step): void {
    const { step, ...figures } = metrics;
    this.#plot(stage, step, { ...figures, tokens_per_second: metrics.tokens / metrics.seconds });
    this.#check(metrics);
    this.#pacer.changed();
  }

  #check(metrics: Step): void {
    this.#lastSteps[this.#history!.stage] = metrics.step;
    this.#history = withStep(this.#history!, metrics);
    this.#note(stepFindings(this.#history));
  }

  validated(stage: TrainingStage, name: string, checks: TrainingResult["validation"]): void {
    const { step, value, ...others } = checks.at(-1)!;
    const figures = Object.entries({ [name]: value, ...others }).map(([key, each]) => [`validation_${key}`, each]);
    this.#plot(stage, step, Object.fromEntries(figures));
    if (name === "loss") this.#note(validationFindings(checks, stage));
    this.#pacer.changed();
  }

  /** Analyses, plots and checks each test that is new. */
  async stageEnds(): Promise<void> {
    const { results, job } = this.run;
    for (const policy of POLICIES.filter((each) => results.test[each] && !this.#plotted.has(each))) {
      this.#plotted.add(policy);
      const { accuracy_interval, reward_interval, ...summary } = results.test[policy]!;
      this.#plot(`test/${policy}`, policy === "base" ? 0 : (results[policy]?.chosen_step ?? 0), summary);
    }
    // The threshold is for a model that GRPO will start from.
    const endsWithSft = job.stages.includes("export") && !job.stages.includes("grpo") && !results.grpo;
    this.#note(
      testFindings(results.test, job.config.eval, results).filter(
        ({ check }) => !endsWithSft || check !== "below_threshold",
      ),
    );
    await this.#review();
    this.#pacer.changed();
  }

  /** Writes the last report, and closes the sinks. A run that cannot resume has an error that says what to do. */
  async end(ending: Ending, canResume = false): Promise<void> {
    await this.#pacer.stop();
    this.#enter({ ...ending, resume: canResume ? this.#status.resume : undefined });
    await this.#writeReport();
    this.#mark();
    this.#leave();
    const hasFailed = ending.state !== "finished";
    for (const { name, finish } of this.#sinks) await this.#attempt(name, async () => finish?.(hasFailed));
  }

  /** This is done between stages, where it holds up no step. */
  async #review(): Promise<void> {
    const { results } = this.run;
    if (Object.keys(results.test).length === 0) return;
    await this.#attempt("The analysis", async () =>
      this.#note((await (await this.#writer()).review(results)).findings),
    );
  }

  #writer(): Promise<ReportWriter> {
    const { folder, observer } = this.run;
    this.#report ??= import("./report-writer.js").then(
      ({ ReportWriter }) => new ReportWriter(folder.dir, { observer }),
    );
    return this.#report;
  }

  #note(found: readonly Finding[]): void {
    const { results } = this.run;
    for (const finding of newFindings(results.health!, found)) {
      results.health!.push(finding);
      this.run.warn(finding.message);
    }
  }

  async #open(name: string, open: (run: MonitoredRun) => Promise<Omit<Sink, "name">>): Promise<void> {
    try {
      this.#sinks.add({ name, ...(await open(this.run)) });
    } catch (error) {
      this.run.warn(`Nothing is logged to ${name}: ${messageOf(error)}. The run goes on.`);
    }
  }

  #plot(prefix: string, step: number, values: object): void {
    for (const sink of this.#sinks) {
      try {
        sink.write(prefix, step, Object.fromEntries(scalarsOf(values, prefix)));
      } catch (error) {
        this.#sinks.delete(sink);
        this.run.warn(`Nothing more is logged to ${sink.name}: ${messageOf(error)}. The run goes on.`);
      }
    }
  }

  #writeReport(): Promise<void> {
    const { folder, results } = this.run;
    return this.#attempt("The report", async () => {
      if (folder.lost?.aborted) return;
      const writer = await this.#writer();
      // The run goes on while the report is made.
      await writer.write(structuredClone(results), this.#status);
    });
  }

  /** A failure is told once, and not through the run's log: the cause may be a full disk. */
  async #attempt(part: string, work: () => Promise<void>): Promise<void> {
    await work().catch((error) => {
      if (!this.#failed.has(part))
        this.run.observer.warn?.(`${part} failed, which does not affect the run: ${messageOf(error)}`);
      this.#failed.add(part);
    });
  }
}
