/** What an evaluation is to do, as a task, a benchmark or a suite sets it. */
import type { z } from "zod";
import type { Problem } from "../data/problem.js";
import type { PromptSettings } from "../data/prompt.js";
import type { DataSource } from "../data/sources.js";
import type { FlagHints } from "../support/flags.js";
import type { Observer } from "../support/observer.js";
import type { Predictions, StoredAnswers } from "./predictions.js";
import type { Sample } from "./sample.js";
import type { Task } from "./task.js";

/** How the problems are gone through, where that is not as usual. */
export interface ExamRules {
  /** How many problems are done after each stage. `goesOn` sees all the samples so far. */
  stages?: { sizes: readonly number[]; goesOn(samples: readonly Sample[], isLast: boolean): boolean };
  /** Changes a sample before it is summed up. */
  amend?(sample: Sample, problem: Problem): Sample;
  /** An evaluation in which nothing could be scored still counts, and has a score of 0. */
  needsNoScore?: boolean;
}

export interface Exam extends ExamRules {
  /** A model is asked a sample of them, if there is a limit. With `stored`, they are those that it answers. */
  problems: readonly Problem[];
  /** How many there were, if `problems` is a sample already. */
  sampledFrom?: number;
  stored?: StoredAnswers;
  /** Gets what a model needs to be asked these problems, and returns them with it. */
  prepare?(problems: readonly Problem[]): Promise<Problem[]>;
  task(prompt: PromptSettings): Task | Promise<Task>;
  /** The settings that decide what is right, if they are not those of the task's definition. */
  marking?: object;
  /** No reward is given, as the answers are hidden. */
  isUnrewarded?: boolean;
  /** Any failure to answer costs only its own problem, even one that all the others will meet too. */
  outlastsModel?: boolean;
  /** The most episodes that use the tools at once. */
  episodesAtOnce?: number;
  /** The texts of its own files, by their paths in the evaluation's folder. It is called once, even with no folder. */
  files?(samples: readonly Sample[], model: string | undefined): Promise<Record<string, string>>;
}

/** What a benchmark is told of an evaluation. */
export interface ExamRequest<Options, Settings> {
  options: Options;
  settings: Settings;
  /** The config's `data.test`. */
  source: DataSource | null;
  /** Present where the config has chosen and read the problems. */
  problems?: Problem[];
  /** Present unless a model is asked. */
  predictions?: Predictions;
  /** Whether the model is behind OpenAI's API. */
  isApi: boolean;
  hasTools: boolean;
  hasEnvironment: boolean;
  /** The most characters of a tool's result. */
  mostCharacters: number;
  observer: Observer;
  signal?: AbortSignal;
}

/** A benchmark's scores, as the terminal and the report both show them. */
export interface BenchmarkView {
  title?: string;
  /** Each has a heading row. The report shows the first. */
  tables: string[][][];
  notes: string[];
  /** The command then exits with 1. */
  hasFailed?: boolean;
}

/** A task's own evaluation, which `eval --task NAME` runs. `Scores` is its part of the summary, under that name. */
export interface Benchmark<Settings, Options extends z.ZodObject = z.ZodObject, Scores = unknown> {
  /** Each is also an option of the command, where `data` is `--data`. */
  options: Options;
  flags?: FlagHints<Options["shape"]>;
  /** Its own defaults for these sections of the config. */
  defaults?: Partial<Record<"eval" | "episode", object>>;
  /** The files that an evaluation with these scores writes, or without scores, all that any may write. */
  files(scores?: Scores): string[];
  view(scores: Scores): BenchmarkView;
  open(request: ExamRequest<z.output<Options>, Settings>): Promise<Exam>;
}
