/** A sweep's page, which each of its processes keeps current. */
import { basename } from "node:path";
import { isShare } from "../eval/analysis/compare.js";
import { Pacer } from "../report/pacer.js";
import type { PageState, Resume, Status } from "../report/page/state.js";
import type { SweepPage } from "../report/page/sweep-data.js";
import { markPage, writePage } from "../report/page-file.js";
import { attend, type Ending, startAgain } from "../report/presence.js";
import { messageOf } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { RUN_FILES } from "../support/run-layout.js";
import type { SweepFolder } from "./folder.js";
import { valueText } from "./plan.js";
import { describeCounts, rankingOf, rankingRows, type SweepResults } from "./ranking.js";
import type { TrialRecord } from "./records.js";
import type { Dimension } from "./space.js";

function axisOf(dimension: Dimension, i: number, records: readonly TrialRecord[]): SweepPage["axes"][number] {
  const { key, isLog } = dimension;
  const places = Object.fromEntries(records.map(({ trial, point }) => [trial, point[i]!]));
  if ("choices" in dimension) return { key, places, labels: dimension.choices.map(valueText) };
  return { key, places, range: { least: dimension.least, most: dimension.most, isLog } };
}

function pageOf({ plan }: SweepFolder, results: SweepResults, records: readonly TrialRecord[]): SweepPage {
  const { dir, metric, method, seeds, trials, conclusion, best } = results;
  return {
    name: basename(dir),
    about: `${method} search · ${describeCounts(results)} · seed${seeds.length > 1 ? "s" : ""} ${seeds.join(", ")}`,
    metric,
    seeds,
    isShare: isShare(metric),
    conclusion,
    isWithinNoise: Boolean(best?.within_noise.length),
    table: rankingRows(results),
    trials,
    axes: plan.space.map((dimension, i) => axisOf(dimension, i, records)),
  };
}

export class SweepReport {
  readonly #path: string;
  readonly #pacer = new Pacer(() => this.#write());
  readonly #resume: Resume;
  /** The trial that this process took last. */
  #trial: number | undefined;
  /** How this process's part has ended. */
  #ending: Ending | undefined;
  #results: SweepResults | undefined;
  #hasWarned = false;
  #leave = () => {};

  constructor(
    readonly folder: SweepFolder,
    readonly options: { observer?: Observer; howToResume?: () => Resume } = {},
  ) {
    this.#path = folder.path(RUN_FILES.report);
    this.#resume = options.howToResume?.() ?? startAgain();
  }

  async start(): Promise<void> {
    this.#leave = attend((ending) => {
      this.#ending ??= ending;
      markPage(this.#path, this.#state());
    });
    await this.#write();
  }

  /** This process has begun `trial`. */
  holds(trial: number): Promise<void> {
    this.#trial = trial;
    return this.#write();
  }

  /** A trial's record has changed. */
  changed(): void {
    this.#pacer.changed();
  }

  async end(ending: Ending): Promise<void> {
    await this.#pacer.stop();
    [this.#trial, this.#ending] = [undefined, ending];
    await this.#write();
    markPage(this.#path, this.#state());
    this.#leave();
  }

  /** The sweep goes on for as long as any process is at work on it. */
  #state(): PageState {
    const held = this.folder.heldTrials().filter((trial) => !this.#ending || trial !== this.#trial);
    const { trials = [], planned_trials = this.folder.plan.search.trials } = this.#results ?? {};
    const ended = trials.filter(({ trial, status }) => trial <= planned_trials && status !== "unfinished").length;
    const stated = (status: Status, progress: string) => ({ resume: this.#resume, ...status, progress, stages: [] });
    const count = `${ended} of ${planned_trials} trials done`;
    if (held.length > 0) return stated({ state: "running" }, `trial${held.length > 1 ? "s" : ""} ${held.join(", ")}`);
    if (!this.#ending) return stated({ state: "running" }, count);
    const isOver = ended === planned_trials;
    if (this.#ending.state !== "finished")
      return stated({ ...this.#ending, ...(isOver && { resume: undefined }) }, count);
    return isOver
      ? stated({ state: "finished", resume: undefined }, "Finished")
      : stated({ state: "unfinished" }, count);
  }

  /** The records are read under the folder's lock, so the last process to write has seen every result. */
  async #write(): Promise<void> {
    const { folder } = this;
    const write = async () => {
      const records = await folder.records();
      this.#results = rankingOf(folder, records);
      const data = pageOf(folder, this.#results, records);
      await writePage(this.#path, { entry: "sweep", data, figuresFile: "ranking.csv" }, this.#state(), true);
    };
    await folder.exclusively(write).catch((error) => {
      if (!this.#hasWarned)
        this.options.observer?.warn?.(`The report failed, which does not affect the sweep: ${messageOf(error)}`);
      this.#hasWarned = true;
    });
  }
}
