/** A run's folder on disk. One process writes to it at a time, and nothing that is not the run's own is replaced. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { appendFile, mkdir, mkdtemp, readFile, rmdir } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { lock } from "proper-lockfile";
import { InputError, messageOf } from "../support/errors.js";
import { errorCode, jsonLines, jsonText, readJsonFile, writeFileAtomic } from "../support/files.js";
import type { Config } from "./config.js";
import { contentConflict, type StoredConfig, settingsConflict, stageConflict, storedForm } from "./continuity.js";
import type { Fingerprints } from "./fingerprints.js";
import type { Results, Stage, TrainingStage } from "./results.js";

const OWN_FOLDERS = ["checkpoints", "data", "eval", "export", "tensorboard"];
const LOCK = ".lock";
/** A holder touches its lock every two seconds. One that has not been touched for ten was left by a dead process. */
const LOCK_TIMING = { update: 2000, stale: 10_000, retries: { retries: 24, factor: 1, minTimeout: 500 } };
const ELSEWHERE = "For a new run, use --set output_dir=DIR";

function hasFiles(path: string): boolean {
  return (
    existsSync(path) && (!statSync(path).isDirectory() || readdirSync(path).some((name) => !name.startsWith(LOCK)))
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

export class RunFolder {
  readonly dir: string;

  private constructor(
    readonly config: Config,
    readonly stages: readonly Stage[],
    readonly results: Results,
  ) {
    this.dir = config.output_dir;
  }

  /** Checks that `stages` can run here without replacing anything. It writes nothing. */
  static async open(config: Config, stages: readonly Stage[]): Promise<RunFolder> {
    const folder = new RunFolder(config, stages, await readResults(config.output_dir));
    const stored = folder.path("config.json");
    const before = (existsSync(stored) ? await readJsonFile(stored) : {}) as StoredConfig;
    folder.#refuse(
      stageConflict(folder.results, stages) ?? settingsConflict(folder.results, before, storedForm(config)),
    );
    folder.#checkDestinations();
    return folder;
  }

  /** Lends `work` the folder, locked, with its results and its config written. */
  async use<T>(fingerprints: Fingerprints, work: () => Promise<T>): Promise<T> {
    this.#refuse(contentConflict(this.results, fingerprints));
    for (const stage of this.#trainingStages.filter((each) => this.config[each].output_dir)) {
      await requireWritable(dirname(this.adapterDir(stage)), `${stage}.output_dir`);
    }
    await requireWritable(this.dir, "output_dir");
    const unlock = await lock(this.dir, { ...LOCK_TIMING, lockfilePath: this.path(LOCK) }).catch((error) => {
      if (errorCode(error) === "ELOCKED") this.#refuse("is in use by another process");
      throw error;
    });
    try {
      if (!isDeepStrictEqual(await readResults(this.dir), this.results)) this.#refuse("was changed by another process");
      this.results.fingerprints = fingerprints;
      await this.save();
      await writeFileAtomic(this.path("config.json"), jsonText(storedForm(this.config)));
      return await work();
    } finally {
      await unlock();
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

  append(name: "metrics.jsonl" | "rollouts.jsonl", lines: readonly { stage: TrainingStage }[]): Promise<void> {
    return appendFile(this.path(name), jsonLines(lines));
  }

  /** Drops the lines that an interrupted attempt at `stage` logged. */
  async forgetSteps(stage: TrainingStage): Promise<void> {
    for (const path of ["metrics.jsonl", "rollouts.jsonl"].map((name) => this.path(name)).filter(existsSync)) {
      const lines = (await readFile(path, "utf8")).match(/[^\n]*\n/g) ?? [];
      await writeFileAtomic(path, lines.filter((line) => JSON.parse(line).stage !== stage).join(""));
    }
  }

  get #trainingStages(): TrainingStage[] {
    return (["sft", "grpo"] as const).filter((stage) => this.stages.includes(stage));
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
      requireEmpty(dir, stage, `${stage}.output_dir`);
      requireEmpty(this.checkpointsDir(stage), stage, "output_dir");
      const others = [this.adapterDir(stage === "sft" ? "grpo" : "sft"), ...OWN_FOLDERS.map((name) => this.path(name))];
      const clash =
        this.config[stage].output_dir && others.find((other) => isInside(other, dir) || isInside(dir, other));
      if (clash) throw new InputError(`${stage}.output_dir overlaps ${clash}. Give it a folder of its own.`);
    }
    if (this.stages.includes("export")) requireEmpty(this.path("export"), "export", "output_dir");
  }
}
