/** A run's folder on disk. One process writes to it at a time, and nothing that is not the run's own is replaced. */

import { appendFileSync, createReadStream, existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rm, rmdir, truncate } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { createInterface } from "node:readline";
import { type PeftOptions, writePeftAdapter } from "../../engine/model/files/peft.js";
import type { AdapterWeights } from "../../engine/model/types.js";
import { folderOf, VARIANT_NAMES } from "../../export/formats.js";
import { InputError, messageOf } from "../../support/errors.js";
import {
  isLeftover,
  jsonLines,
  jsonText,
  readJsonFile,
  sync,
  wholeJsonLines,
  writeFileAtomic,
} from "../../support/files.js";
import { takeLock } from "../../support/lock.js";
import { masked } from "../../support/masking.js";
import { isUnused, LOCK } from "../../support/own-files.js";
import { RUN_FILES, RUN_FOLDERS } from "../../support/run-layout.js";
import { option, setting } from "../../support/wording.js";
import { stagesWith } from "../../train/stages.js";
import type { Config } from "../config/config.js";
import { parseConfig } from "../config/file.js";
import { storedForm } from "../config/stored.js";
import { withSettings } from "../config/trees.js";
import { certainTraining } from "../default-stages.js";
import { isDiskFull, startAnew } from "../failures.js";
import type { TrainingJob } from "../job.js";
import { adapterChecksum, checkpointSteps } from "./checkpoints.js";
import {
  changeToAdapter,
  conflictWith,
  hasBegun,
  LASTING_STAGES,
  lengthen,
  type Now,
  type Past,
  stageConflict,
} from "./continuity.js";
import { adapterDir, checkpointsDir } from "./kept-adapter.js";
import type { Fingerprints } from "./results.js";
import {
  POLICY_NAMES,
  type Policy,
  type Results,
  readResults,
  type Stage,
  TRAINING_STAGES,
  type TrainingStage,
} from "./results.js";
import { earlierDefaults, upToDate } from "./version-1.js";

const OWN_FOLDERS = [...Object.values(RUN_FOLDERS), ...VARIANT_NAMES.map(folderOf)];
/** Long enough for a dead holder on another machine to be found out, or a stopped one to save. */
const LOCK_SECONDS = 12;
const LOGS = [RUN_FILES.metrics, RUN_FILES.rollouts] as const;
const elsewhere = () => `For a new run, use ${setting("output_dir", "DIR")}`;

function isInside(path: string, folder: string): boolean {
  return !/^\.\.($|\/)/.test(relative(folder, path));
}

async function resultsIn(dir: string): Promise<Results> {
  if (isUnused(dir)) return { format_version: 2, device: "", stages: {}, validation: {}, test: {}, warnings: [] };
  const foreign = `${dir} holds files that are not a run of this rl-train`;
  const results = await readResults(dir).catch((error) => {
    throw new InputError(`${foreign} (${messageOf(error)}) ${elsewhere()}.`);
  });
  if (!results) throw new InputError(`${foreign}. ${elsewhere()}.`);
  return results;
}

async function requireWritable(dir: string, key: string): Promise<void> {
  try {
    await mkdir(dir, { recursive: true });
    await rmdir(await mkdtemp(join(dir, `${LOCK}-probe-`)));
  } catch (error) {
    if (isDiskFull(error)) throw error;
    throw new InputError(`Cannot write to ${dir} (${messageOf(error)}). Set ${key} to another folder.`);
  }
}

async function readPast(dir: string): Promise<Past> {
  const results = await resultsIn(dir);
  const stored = join(dir, RUN_FILES.config);
  const config = existsSync(stored) ? await upToDate((await readJsonFile(stored)) as object, dir) : {};
  return {
    results,
    config,
    checkpointed: TRAINING_STAGES.filter((stage) => checkpointSteps(checkpointsDir(dir, stage)).length > 0),
  };
}

async function begunIn(dir: string | undefined): Promise<Past | undefined> {
  const past = dir === undefined ? undefined : await readPast(dir).catch(() => undefined);
  return past && hasBegun(past) ? past : undefined;
}

/** The config that goes on with what its run folder holds, or else the run in `from`. They may have had other defaults. */
export async function continuing(config: Config, from?: string): Promise<Config> {
  const past = (await begunIn(config.output_dir)) ?? (await begunIn(from));
  if (!past) return config;
  const thinks = past.results.data?.replies_think && (past.config as Config).prompt.thinking;
  const earlier = { ...earlierDefaults(config, [past.config]), ...(thinks && { "prompt.thinking": true }) };
  return parseConfig(withSettings(config, earlier, "config"));
}

export class RunFolder {
  readonly dir: string;
  readonly results: Results;

  private constructor(
    readonly config: Config,
    readonly stages: readonly Stage[],
    readonly resume: boolean,
    private readonly past: Past,
    /** Fires if another process takes the folder. Nothing more is written then. */
    readonly lost: AbortSignal | undefined,
  ) {
    this.dir = config.output_dir;
    this.results = past.results;
  }

  /** Checks that the stages can run here without replacing anything. It writes nothing. */
  static async open(
    config: Config,
    listed: readonly Stage[] | undefined,
    resume: boolean,
    lost?: AbortSignal,
  ): Promise<RunFolder> {
    const past = await readPast(config.output_dir);
    const begun = TRAINING_STAGES.filter((stage) => past.checkpointed.includes(stage) || past.results[stage]);
    const stages = listed ?? stagesWith([...certainTraining(config), ...begun]);
    const folder = new RunFolder(config, stages, resume, past, lost);
    folder.#refuse(stageConflict(past, stages, resume), past.results.export && { config });
    folder.#refuse(conflictWith(past, { config }), { config });
    folder.#checkDestinations();
    return folder;
  }

  /** Lends `work` the folder as it is once locked, with its results and its config written. */
  async use<T>(job: TrainingJob, fingerprints: Fingerprints, work: (folder: RunFolder) => Promise<T>): Promise<T> {
    for (const stage of TRAINING_STAGES.filter((each) => job.stages.includes(each) && this.config[each].output_dir)) {
      await requireWritable(dirname(this.adapterDir(stage)), `${stage}.output_dir`);
    }
    await requireWritable(this.dir, "output_dir");
    const lock = await takeLock(this.path(LOCK), LOCK_SECONDS);
    if (!lock) throw new InputError(`The run in ${this.dir} is in use by another process. ${elsewhere()}.`);
    try {
      const folder = await RunFolder.open(
        { ...this.config, prompt: job.config.prompt },
        job.stages,
        this.resume,
        lock.lost,
      );
      await folder.#begin(job, fingerprints);
      return await work(folder);
    } finally {
      await lock.release();
    }
  }

  async #begin(job: TrainingJob, fingerprints: Fingerprints): Promise<void> {
    const now = { config: this.config, fingerprints };
    this.#refuse(conflictWith(this.past, now), now);
    for (const stage of this.#trainingStages) this.#refuse(lengthen(this.past, stage, job.steps[stage]));
    // With file types, the walk does not follow links out of the folder.
    for (const { parentPath, name } of await readdir(this.dir, { recursive: true, withFileTypes: true })) {
      if (isLeftover(name)) await rm(join(parentPath, name), { recursive: true, force: true });
    }
    if (this.results.fingerprints?.data !== fingerprints.data) delete this.results.stages.prepare;
    Object.assign(this.results, { format_version: this.config.format_version, fingerprints });
    await this.save();
    await writeFileAtomic(this.path(RUN_FILES.config), jsonText(storedForm(this.config)));
  }

  get hasBegun(): boolean {
    return hasBegun(this.past);
  }

  path(...names: string[]): string {
    return join(this.dir, ...names);
  }

  dataFile(name: string): string {
    return this.path(RUN_FOLDERS.data, `${name}.jsonl`);
  }

  /** Where work that is under way is noted as it comes, so that it can be resumed. */
  journalFile(name: string): string {
    return this.path(RUN_FOLDERS.checkpoints, `${name}.jsonl`);
  }

  evaluationDir(policy: Policy): string {
    return this.path(RUN_FOLDERS.evaluations, policy);
  }

  adapterDir(stage: TrainingStage): string {
    return adapterDir(this, stage);
  }

  checkpointsDir(stage: TrainingStage): string {
    return checkpointsDir(this.dir, stage);
  }

  /** Writes the adapter that a stage keeps, and returns what the results say of it. */
  async keepAdapter(stage: TrainingStage, step: number, weights: AdapterWeights, options: PeftOptions) {
    const adapter = this.adapterDir(stage);
    await writePeftAdapter(adapter, weights, {
      isShared: true,
      ...options,
      extraFiles: { ...options.extraFiles, "training.json": jsonText({ stage, step }) },
    });
    return { chosen_step: step, adapter, sha256: await adapterChecksum(adapter) };
  }

  async save(): Promise<void> {
    this.lost?.throwIfAborted();
    return writeFileAtomic(this.path(RUN_FILES.results), jsonText(masked(this.results)));
  }

  async append(name: (typeof LOGS)[number], lines: readonly { stage: TrainingStage }[]): Promise<void> {
    this.lost?.throwIfAborted();
    // The device waits for this, and a few lines are written sooner than they are handed to another thread.
    appendFileSync(this.path(name), jsonLines(masked(lines)));
  }

  /** A checkpoint must not outlast the lines of its steps, if the machine goes down. */
  async syncLogs(): Promise<void> {
    for (const path of this.#logs) await sync(path);
  }

  /** Drops the lines that an interrupted attempt at `stage` logged after `step`. */
  async forgetStepsAfter(stage: TrainingStage, step: number): Promise<void> {
    for (const path of this.#logs) {
      let kept = 0;
      for await (const text of createInterface(createReadStream(path))) {
        const [line] = wholeJsonLines(`${text}\n`) as { stage: string; step: number }[];
        if (!line || (line.stage === stage && line.step > step)) break;
        kept += Buffer.byteLength(text) + 1;
      }
      await truncate(path, kept);
    }
  }

  get #logs(): string[] {
    return LOGS.map((name) => this.path(name)).filter(existsSync);
  }

  get #trainingStages(): TrainingStage[] {
    return TRAINING_STAGES.filter((stage) => this.stages.includes(stage));
  }

  /** With `now`, the advice is to keep the first adapter, if that config can. */
  #refuse(conflict: string | undefined, now?: Now): void {
    if (!conflict) return;
    const { dir, past } = this;
    const kept = LASTING_STAGES.find((stage) => now && past.results[stage] && !changeToAdapter(past, stage, now));
    const options = `${option("from", dir)} and ${setting("output_dir", "DIR")}`;
    const again = kept && `a new run from its ${POLICY_NAMES[kept]} adapter with ${options}`;
    const [anew, otherwise] = again ? [`start ${again}`, `Start ${again}`] : [startAnew(), elsewhere()];
    const advice = this.resume && past.checkpointed.length > 0 ? `Undo that, or ${anew}` : otherwise;
    throw new InputError(`The run in ${dir} ${conflict}. ${advice}.`);
  }

  #checkDestinations(): void {
    const requireEmpty = (path: string, stage: Stage, key: string) => {
      if (!isUnused(path))
        throw new InputError(
          `${path} is not empty, and ${stage} would replace it. Move it away, or set ${key} to another folder.`,
        );
    };
    for (const stage of this.#trainingStages) {
      const dir = this.adapterDir(stage);
      // A stage keeps its adapter after its last checkpoint, so with one there the folder is the run's own.
      if (!this.past.checkpointed.includes(stage) && !this.results[stage])
        requireEmpty(dir, stage, `${stage}.output_dir`);
      const adapters = TRAINING_STAGES.filter((other) => other !== stage).map((other) => this.adapterDir(other));
      const others = [...adapters, ...OWN_FOLDERS.map((name) => this.path(name))];
      const clash =
        this.config[stage].output_dir && others.find((other) => isInside(other, dir) || isInside(dir, other));
      if (clash) throw new InputError(`${stage}.output_dir overlaps ${clash}. Give it a folder of its own.`);
    }
    // On resuming, the export itself checks that what it replaces is an export.
    if (!this.stages.includes("export") || this.resume) return;
    for (const name of this.config.export.formats) requireEmpty(this.path(folderOf(name)), "export", "output_dir");
  }
}
