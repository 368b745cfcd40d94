/**
 * A sweep's folder, which many processes may use at once. Each trial has a record of its own, written atomically by the
 * holder of that trial's lock. Choosing a point and writing the ranking take the folder's lock, briefly.
 */

import { existsSync, readdirSync, statSync } from "node:fs";
import { mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { storedForm } from "../run/config/stored.js";
import { asJson, differences } from "../run/config/trees.js";
import { isDiskFull } from "../run/failures.js";
import { describeChange } from "../run/folder/continuity.js";
import { InputError, messageOf } from "../support/errors.js";
import { errorCode, jsonText, readJsonFile, writeFileAtomic } from "../support/files.js";
import { isHeld, type Lock, takeLock } from "../support/lock.js";
import { masked } from "../support/masking.js";
import { isUnused, LOCK } from "../support/own-files.js";
import { resumeOption, setting } from "../support/wording.js";
import { FREE_KEYS } from "./fairness.js";
import type { Inputs } from "./inputs.js";
import type { Plan } from "./plan.js";
import type { TrialRecord } from "./records.js";
import { readState, STATE, type SweepState } from "./state.js";

const elsewhere = () => `For a new sweep, use ${setting("output_dir", "DIR")}`;
/** Files may move, as their content is compared. */
const PATH_KEYS = /^(model\.(base_model|adapter|chat_template)|.*\.module|tools\.\d+|mcpServers|a2aAgents)(\.|$)/;

function stateOf(plan: Plan, { fingerprints }: Inputs): SweepState {
  const { method, search_seed, space } = plan.settings;
  const search = masked(asJson({ space, method, search_seed, stages: plan.stages.join() }));
  // One choice may hide a change that another would meet, as some defaults follow other keys. Rows are fingerprinted.
  const configs = plan.variations.map((point) => {
    const config = plan.config(point);
    const dpo = { ...config.dpo, data: config.dpo.data && [] };
    return storedForm({ ...config, data: { ...config.data, train: [], test: null }, dpo });
  });
  return { format_version: 1, search, seeds: plan.seeds, configs, fingerprints };
}

function conflictOf(before: SweepState, now: SweepState): string | undefined {
  const [changed] = [
    ...differences(masked(before.search), now.search),
    ...differences(before.seeds, now.seeds.slice(0, before.seeds.length), ["seeds"]),
    ...before.configs
      .flatMap((config, i) => differences(config, now.configs[i]))
      .filter(({ key }) => !FREE_KEYS.test(key) && !PATH_KEYS.test(key)),
  ];
  if (changed) return `ran with other settings: ${describeChange(changed)}`;
  // A sweep has no fingerprint of what its version did not look at.
  const content = differences(before.fingerprints, now.fingerprints).find((each) => each.before !== undefined);
  return content && `ran before its ${/[a-z_]+$/.exec(content.key)?.[0].replace("_", " ") ?? "files"} changed`;
}

export class SweepFolder {
  constructor(
    readonly plan: Plan,
    /** What every trial is judged by. */
    readonly metric: Inputs["metric"],
    private readonly signal?: AbortSignal,
  ) {}

  path(...names: string[]): string {
    return join(this.plan.dir, ...names);
  }

  runDir(trial: number, seed: number): string {
    return this.path("runs", `trial-${trial}-seed-${seed}`);
  }

  /** Refuses a folder that is not this sweep's, or that has trials unless it may `resume`. It writes nothing. */
  async check(inputs: Inputs, resume: boolean): Promise<void> {
    const { dir } = this.plan;
    if (existsSync(dir) && !statSync(dir).isDirectory())
      throw new InputError(`Cannot use ${dir} as a folder, as it is a file. ${elsewhere()}.`);
    // The state is the first file to be written, so a sweep that another process is starting passes.
    if (isUnused(dir)) return;
    const before = await readState(dir);
    if (!before) throw new InputError(`${dir} holds files that are not a sweep of this rl-train. ${elsewhere()}.`);
    const conflict = conflictOf(before, stateOf(this.plan, inputs));
    if (conflict) throw new InputError(`The sweep in ${dir} ${conflict}. Undo that. ${elsewhere()}.`);
    if (!resume && (await this.records()).length > 0)
      throw new InputError(`The sweep in ${dir} has begun, and goes on with ${resumeOption()}. ${elsewhere()}.`);
  }

  async begin(inputs: Inputs, resume: boolean): Promise<void> {
    await this.check(inputs, resume);
    const write = async () => {
      await this.check(inputs, resume);
      await writeFileAtomic(this.path(STATE), jsonText(stateOf(this.plan, inputs)));
      for (const name of ["trials", "runs"]) await mkdir(this.path(name), { recursive: true });
    };
    await mkdir(this.plan.dir, { recursive: true })
      .then(() => this.exclusively(write))
      .catch((error) => {
        if (!errorCode(error) || isDiskFull(error) || this.signal?.aborted) throw error;
        throw new InputError(`Cannot write to ${this.plan.dir} (${messageOf(error)}). ${elsewhere()}.`);
      });
  }

  /** Nothing, if another process still holds the trial after `seconds`. */
  lockTrial(trial: number, seconds: number): Promise<Lock | undefined> {
    return takeLock(this.path(`${LOCK}-trial-${trial}.lock`), seconds);
  }

  /** The trials that a living process is at work on, in order. */
  heldTrials(): number[] {
    const names = existsSync(this.plan.dir) ? readdirSync(this.plan.dir) : [];
    const trialOf = (name: string) => (name.startsWith(LOCK) && /-trial-(\d+)\.lock$/.exec(name)?.[1]) || [];
    const held = names.flatMap((name) => (isHeld(this.path(name)) ? trialOf(name) : []));
    return held.map(Number).sort((a, b) => a - b);
  }

  /** Waits as long as it takes for the lock of that `name`, and holds it for `work`. */
  async exclusively<T>(
    work: (lost: AbortSignal) => Promise<T>,
    name = "folder",
    onWait?: () => Promise<void>,
  ): Promise<T> {
    for (let waits = 0; ; waits++) {
      const lock = await takeLock(this.path(`${LOCK}-${name}.lock`), 1);
      if (lock) return work(lock.lost).finally(lock.release);
      this.signal?.throwIfAborted();
      if (waits === 0) await onWait?.();
    }
  }

  async record(trial: number): Promise<TrialRecord | undefined> {
    const path = this.path("trials", `trial-${trial}.json`);
    if (!existsSync(path)) return undefined;
    const record = (await readJsonFile(path)) as TrialRecord | null;
    if (record?.trial === trial && [record.point, record.checks, record.results].every(Array.isArray)) return record;
    throw new InputError(`${path} is not a trial's record. Remove it and the trial's runs, to run the trial again.`);
  }

  /** Every trial that has begun, in order. */
  async records(): Promise<TrialRecord[]> {
    const names = existsSync(this.path("trials")) ? await readdir(this.path("trials")) : [];
    const trials = names.flatMap((name) => /^trial-([1-9]\d*)\.json$/.exec(name)?.[1] ?? []).map(Number);
    const records: TrialRecord[] = [];
    for (const trial of trials.sort((a, b) => a - b)) records.push((await this.record(trial))!);
    return records;
  }

  save(record: TrialRecord): Promise<void> {
    return writeFileAtomic(this.path("trials", `trial-${record.trial}.json`), `${JSON.stringify(masked(record))}\n`);
  }
}
