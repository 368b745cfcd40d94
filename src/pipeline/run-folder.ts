/** A run's folder. Stages may be added to a run later, but nothing that one has finished is ever replaced. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { appendFile, mkdir, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { InputError, messageOf } from "../support/errors.js";
import { jsonText, readJsonFile, writeFileAtomic } from "../support/files.js";
import type { Config } from "./config.js";
import type { Results, Stage, TrainingStage } from "./results.js";

const SHARED_KEYS = ["model", "data", "prompt", "seed"] as const;
/** The settings that a finished stage's outcome stands on, besides the shared ones. */
const KEYS_OF: Record<Exclude<Stage, "prepare">, (keyof Config)[]> = {
  sft: ["lora", "sft"],
  "eval-sft": ["eval", "rewards"],
  grpo: ["lora", "grpo", "rewards"],
  "eval-grpo": ["eval"],
  export: ["eval"],
};
/** A training stage cannot come after these: their outcome would no longer follow from it. */
const BUILT_ON: Record<TrainingStage, Stage[]> = { sft: ["eval-sft", "grpo", "export"], grpo: ["export"] };

const ELSEWHERE = "Choose another folder with --set output_dir=DIR";

function hasFiles(path: string): boolean {
  return existsSync(path) && (!statSync(path).isDirectory() || readdirSync(path).length > 0);
}

function isInside(path: string, folder: string): boolean {
  return !/^\.\.($|\/)/.test(relative(folder, path));
}

/** The config as JSON. A reward that is a function can only be named. */
function storedForm(config: Config): Record<string, unknown> {
  return JSON.parse(
    JSON.stringify(config, (key, value) => (key === "module" && typeof value !== "string" ? "(given in code)" : value)),
  );
}

/** The first setting under `key` that differs, with both of its values. */
function difference(key: string, before: unknown, now: unknown): string | undefined {
  if (isDeepStrictEqual(before, now)) return undefined;
  if (!before || !now || typeof before !== "object" || typeof now !== "object") {
    return `${key} was ${JSON.stringify(before)?.slice(0, 200)} and is now ${JSON.stringify(now)?.slice(0, 200)}`;
  }
  const inner = (name: string) => difference(`${key}.${name}`, Reflect.get(before, name), Reflect.get(now, name));
  return Object.keys({ ...before, ...now })
    .map(inner)
    .find(Boolean);
}

export class RunFolder {
  readonly dir: string;

  private constructor(
    readonly config: Config,
    readonly results: Results,
  ) {
    this.dir = config.output_dir;
  }

  /** Checks that `stages` can run here without replacing anything. It writes nothing. */
  static async open(config: Config, stages: readonly Stage[]): Promise<RunFolder> {
    const path = join(config.output_dir, "results.json");
    let results: Results = { format_version: 1, device: "", stages: {}, validation: {}, test: {}, warnings: [] };
    if (hasFiles(config.output_dir)) {
      results = (existsSync(path) ? await readJsonFile(path) : null) as Results;
      if (results?.format_version !== 1 || !results.stages) {
        throw new InputError(`${config.output_dir} holds files that are not a run of this rl-train. ${ELSEWHERE}.`);
      }
    }
    const folder = new RunFolder(config, results);
    folder.#checkStages(stages);
    await folder.#checkSettings();
    return folder;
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

  #checkStages(stages: readonly Stage[]): void {
    const done = (stage: Stage) => stage !== "prepare" && stage in this.results.stages;
    const repeated = stages.find(done);
    if (repeated) {
      throw new InputError(
        `${this.dir} holds a run that has finished ${repeated}. ${ELSEWHERE}, or run only the remaining --stages.`,
      );
    }
    if (stages.includes("eval-grpo") && !stages.includes("grpo") && !done("grpo")) {
      throw new InputError(`${this.dir} has no GRPO adapter for eval-grpo. Add grpo to --stages.`);
    }
    for (const stage of (["sft", "grpo"] as const).filter((each) => stages.includes(each))) {
      const later = BUILT_ON[stage].find(done);
      if (later)
        throw new InputError(`${this.dir} has run ${later} without ${stage}, which must come first. ${ELSEWHERE}.`);
      const dir = this.adapterDir(stage);
      const taken = [dir, this.checkpointsDir(stage)].find(hasFiles);
      if (taken)
        throw new InputError(
          `${taken} is not empty, and ${stage} would replace it. Move it away, or choose another folder.`,
        );
      const others = [this.adapterDir(stage === "sft" ? "grpo" : "sft"), ...OWN_FOLDERS.map((name) => this.path(name))];
      const clash = others.find((other) => isInside(other, dir) || isInside(dir, other));
      if (clash) throw new InputError(`${stage}.output_dir overlaps ${clash}. Give it a folder of its own.`);
    }
  }

  async #checkSettings(): Promise<void> {
    const finished = Object.entries(KEYS_OF).filter(([stage]) => stage in this.results.stages);
    if (finished.length === 0) return;
    const before = (await readJsonFile(this.path("config.json"))) as Record<string, unknown>;
    const now = storedForm(this.config);
    const keys: string[] = [...SHARED_KEYS, ...finished.flatMap(([, own]) => own)];
    if (Object.keys(this.results.validation).length > 0) keys.push("eval");
    const changed = keys.map((key) => difference(key, before[key], now[key])).find(Boolean);
    if (changed) throw new InputError(`${this.dir} has stages that ran with other settings: ${changed}. ${ELSEWHERE}.`);
  }

  /** Makes the folder, with its results and its config. */
  async begin(): Promise<void> {
    try {
      await mkdir(this.dir, { recursive: true });
      await this.save();
    } catch (error) {
      throw new InputError(`Cannot write to ${this.dir}: ${messageOf(error)}. ${ELSEWHERE}.`);
    }
    await writeFileAtomic(this.path("config.json"), jsonText(storedForm(this.config)));
  }

  /** Drops the lines that an interrupted attempt at `stage` logged. */
  async forgetSteps(stage: TrainingStage): Promise<void> {
    for (const path of ["metrics.jsonl", "rollouts.jsonl"].map((name) => this.path(name)).filter(existsSync)) {
      const lines = (await readFile(path, "utf8")).match(/[^\n]*\n/g) ?? [];
      await writeFileAtomic(path, lines.filter((line) => JSON.parse(line).stage !== stage).join(""));
    }
  }

  save(): Promise<void> {
    return writeFileAtomic(this.path("results.json"), jsonText(this.results));
  }

  append(
    name: "metrics.jsonl" | "rollouts.jsonl",
    lines: readonly ({ stage: TrainingStage } & object)[],
  ): Promise<void> {
    return appendFile(this.path(name), jsonLines(lines));
  }
}

const OWN_FOLDERS = ["checkpoints", "data", "eval", "export", "tensorboard"];

export function jsonLines(values: readonly unknown[]): string {
  return values.map((value) => `${JSON.stringify(value)}\n`).join("");
}
