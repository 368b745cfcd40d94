/** A run's folder on disk. One process writes to it at a time, and nothing that is not the run's own is replaced. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { appendFile, mkdir, mkdtemp, readdir, readFile, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { InputError, messageOf } from "../support/errors.js";
import {
  isLeftover,
  jsonLines,
  jsonText,
  readJsonFile,
  sync,
  wholeJsonLines,
  writeFileAtomic,
} from "../support/files.js";
import { checkpointSteps } from "./checkpoints.js";
import type { Config } from "./config.js";
import { contentConflict, lengthen, type Past, settingsConflict, stageConflict, storedForm } from "./continuity.js";
import type { Fingerprints } from "./fingerprints.js";
import { LOCK, lockFolder } from "./folder-lock.js";
import type { Job } from "./job.js";
import type { Results, Stage, TrainingStage } from "./results.js";

const OWN_FOLDERS = ["checkpoints", "data", "eval", "export", "tensorboard"];
const LOGS = ["metrics.jsonl", "rollouts.jsonl"] as const;
const TRAINING_STAGES = ["sft", "grpo"] as const;
const ELSEWHERE = "For a new run, use --set output_dir=DIR";

function hasFiles(path: string): boolean {
  return (
    existsSync(path) &&
    (!statSync(path).isDirectory() || readdirSync(path).some((name) => !name.startsWith(LOCK) && !isLeftover(name)))
  );
}

function isInside(path: string, folder: string): boolean {
  return !/^\.\.($|\/)/.test(relative(folder, path));
}

async function readResults(dir: string): Promise<Results> {
  if (!hasFiles(dir)) return { format_version: 1, device: "", stages: {}, validation: {}, test: {}, warnings: [] };
  const path = join(dir, "results.json");
  const results = (existsSync(path) ? await readJsonFile(path) : null) as Results | null;
  if (results?.format_version === 1 && results.stages) return results;
  throw new InputError(`${dir} holds files that are not a run of this rl-train. ${ELSEWHERE}.`);
}

async function requireWritable(dir: string, key: string): Promise<void> {
  try {
    await mkdir(dir, { recursive: true });
    await rmdir(await mkdtemp(join(dir, `${LOCK}-probe-`)));
  } catch (error) {
    throw new InputError(`Cannot write to ${dir} (${messageOf(error)}). Set ${key} to another folder.`);
  }
}

async function readPast(dir: string): Promise<Past> {
  const results = await readResults(dir);
  const stored = join(dir, "config.json");
  const config = (existsSync(stored) ? await readJsonFile(stored) : {}) as object;
  return {
    results,
    config,
    checkpointed: TRAINING_STAGES.filter((stage) => checkpointSteps(join(dir, "checkpoints", stage)).length > 0),
  };
}

export class RunFolder {
  readonly dir: string;
  readonly results: Results;

  private constructor(
    readonly config: Config,
    readonly stages: readonly Stage[],
    readonly resume: boolean,
    private readonly past: Past,
  ) {
    this.dir = config.output_dir;
    this.results = past.results;
  }

  /** Checks that `stages` can run here without replacing anything. It writes nothing. */
  static async open(config: Config, stages: readonly Stage[], resume: boolean): Promise<RunFolder> {
    const past = await readPast(config.output_dir);
    const folder = new RunFolder(config, stages, resume, past);
    folder.#refuse(stageConflict(past, stages, resume) ?? settingsConflict(past, config));
    folder.#checkDestinations();
    return folder;
  }

  /** Lends `work` the folder, locked, with its results and its config written. */
  async use<T>(job: Job, fingerprints: Fingerprints, work: () => Promise<T>): Promise<T> {
    this.#refuse(contentConflict(this.past, fingerprints));
    for (const stage of this.#trainingStages.filter((each) => this.config[each].output_dir)) {
      await requireWritable(dirname(this.adapterDir(stage)), `${stage}.output_dir`);
    }
    await requireWritable(this.dir, "output_dir");
    const unlock = await lockFolder(this.dir);
    if (!unlock) this.#refuse("is in use by another process");
    try {
      if (!isDeepStrictEqual(await readPast(this.dir), this.past)) this.#refuse("was changed by another process");
      for (const stage of this.#trainingStages) {
        const [reached = 0] = checkpointSteps(this.checkpointsDir(stage));
        this.#refuse(lengthen(this.past, stage, job.steps[stage], reached));
      }
      for (const name of await readdir(this.dir, { recursive: true })) {
        if (isLeftover(basename(name))) await rm(this.path(name), { recursive: true, force: true });
      }
      this.results.fingerprints = fingerprints;
      await this.save();
      await writeFileAtomic(this.path("config.json"), jsonText(storedForm(this.config)));
      return await work();
    } finally {
      await unlock!();
    }
  }

  path(...names: string[]): string {
    return join(this.dir, ...names);
  }

  adapterDir(stage: TrainingStage): string {
    return this.config[stage].output_dir ?? this.path(stage);
  }

  checkpointsDir(stage: TrainingStage): string {
    return this.path("checkpoints", stage);
  }

  save(): Promise<void> {
    return writeFileAtomic(this.path("results.json"), jsonText(this.results));
  }

  append(name: (typeof LOGS)[number], lines: readonly { stage: TrainingStage }[]): Promise<void> {
    return appendFile(this.path(name), jsonLines(lines));
  }

  /** A checkpoint must not outlast the lines of its steps, if the machine goes down. */
  async syncLogs(): Promise<void> {
    for (const path of this.#logs) await sync(path);
  }

  /** Drops the lines that an interrupted attempt at `stage` logged after `step`. */
  async forgetStepsAfter(stage: TrainingStage, step: number): Promise<void> {
    for (const path of this.#logs) {
      const lines = wholeJsonLines(await readFile(path, "utf8")) as { stage: string; step: number }[];
      await writeFileAtomic(path, jsonLines(lines.filter((line) => line.stage !== stage || line.step <= step)));
    }
  }

  get #logs(): string[] {
    return LOGS.map((name) => this.path(name)).filter(existsSync);
  }

  get #trainingStages(): TrainingStage[] {
    return TRAINING_STAGES.filter((stage) => this.stages.includes(stage));
  }

  #refuse(conflict: string | undefined): void {
    if (conflict) throw new InputError(`The run in ${this.dir} ${conflict}. ${ELSEWHERE}.`);
  }

  #checkDestinations(): void {
    const requireEmpty = (path: string, stage: Stage, key: string) => {
      if (hasFiles(path))
        throw new InputError(
          `${path} is not empty, and ${stage} would replace it. Move it away, or set ${key} to another folder.`,
        );
    };
    for (const stage of this.#trainingStages) {
      const dir = this.adapterDir(stage);
      // A stage keeps its adapter after its last checkpoint, so with one there the folder is the run's own.
      if (!this.past.checkpointed.includes(stage) && !this.results[stage])
        requireEmpty(dir, stage, `${stage}.output_dir`);
      const others = [this.adapterDir(stage === "sft" ? "grpo" : "sft"), ...OWN_FOLDERS.map((name) => this.path(name))];
      const clash =
        this.config[stage].output_dir && others.find((other) => isInside(other, dir) || isInside(dir, other));
      if (clash) throw new InputError(`${stage}.output_dir overlaps ${clash}. Give it a folder of its own.`);
    }
    // On resuming, the export itself checks that what it replaces is an export.
    if (this.stages.includes("export") && !this.resume) requireEmpty(this.path("export"), "export", "output_dir");
  }
}
