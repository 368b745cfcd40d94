/** SFT as a run of its own, done once for all the trials that it is the same for. Each trial's run takes it from there. */

import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { basename } from "node:path";
import type { Config } from "../run/config/config.js";
import { isDiskFull, NothingToTrain } from "../run/failures.js";
import { readResults } from "../run/folder/results.js";
import type { TrainOptions } from "../run/options.js";
import { trainPart } from "../run/train.js";
import { InputError, messageOf } from "../support/errors.js";
import { writeFileAtomic } from "../support/files.js";
import { isSftRewarded } from "./fairness.js";
import type { SweepFolder } from "./folder.js";
import type { Plan } from "./plan.js";
import type { Point } from "./space.js";

type Options = TrainOptions & { signal: AbortSignal };

export function isReadBySft(key: string, config: Config): boolean {
  if (/^teacher\b/.test(key)) return config.sft.source === "teacher";
  return !(isSftRewarded(config) ? /^(dpo|grpo)\b/ : /^(dpo|grpo|rewards)\b/).test(key);
}

/** The stages that each trial runs for itself: all but an SFT that another stage follows. */
export function ownStages({ stages }: Plan): Plan["stages"] {
  return stages.length > 1 ? stages.filter((stage) => stage !== "sft") : stages;
}

/** Points have the same name if they differ only in keys that SFT does not read. */
export function sftName(plan: Plan, point: Point, seed: number): string {
  const config = plan.config(point);
  const read = point.map((each, i) => (isReadBySft(plan.space[i]!.key, config) ? each : null));
  return `sft-${hash("sha256", JSON.stringify(read)).slice(0, 12)}-seed-${seed}`;
}

/** Whether an error is the trial's own. Any other ends the sweep, and leaves the trial to be resumed. */
export function isOwnFault(error: unknown, signal: AbortSignal): boolean {
  return !signal.aborted && !isDiskFull(error) && !isDiskFull((error as Error | undefined)?.cause);
}

export class SharedSft {
  /** The runs that this process has tried. */
  readonly #tried = new Set<string>();

  constructor(
    readonly folder: SweepFolder,
    readonly retry: boolean,
  ) {}

  dirOf(point: Point, seed: number): string {
    return this.folder.path("shared", sftName(this.folder.plan, point, seed));
  }

  /** Gives the folder of a run that has finished SFT, unless `runDir` has taken that already. */
  async provide(point: Point, seed: number, runDir: string, options: Options, onWait: () => Promise<void>) {
    if ((await readResults(runDir))?.stages.sft) return undefined;
    const dir = this.dirOf(point, seed);
    const work = async (lost: AbortSignal) => {
      if ((await readResults(dir))?.stages.sft) options.observer?.info?.(`Reusing the SFT in ${dir}.`);
      else await this.#train(point, seed, dir, { ...options, signal: AbortSignal.any([options.signal, lost]) });
    };
    await this.folder.exclusively(work, basename(dir), () => {
      options.observer?.info?.(`Waiting for another process to finish the SFT in ${dir}.`);
      return onWait();
    });
    return dir;
  }

  /** A failure is noted, so that the other trials fail at once and do not repeat it. */
  async #train(point: Point, seed: number, dir: string, options: Options) {
    const note = `${dir}.failed`;
    if (this.retry && !this.#tried.has(dir)) await rm(note, { force: true });
    this.#tried.add(dir);
    if (existsSync(note)) throw new Error(await readFile(note, "utf8"));
    const config = this.folder.plan.config(point, seed, dir);
    await trainPart(config, { ...options, stages: ["sft"], resume: true }).catch(async (error) => {
      // Bad input is found before any work, and may lie in a setting that only this trial has.
      if (isOwnFault(error, options.signal) && (error instanceof NothingToTrain || !(error instanceof InputError)))
        await writeFileAtomic(note, messageOf(error));
      throw error;
    });
  }
}
