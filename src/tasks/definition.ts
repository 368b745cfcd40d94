/** What a task's folder gives the table in `table.ts`. */
import type { z } from "zod";
import type { Problem, SourceRow } from "../data/problem.js";
import type { PromptSettings } from "../data/prompt.js";
import type { AgentUse } from "../data/row.js";
import type { Dataset } from "../data/sources.js";
import type { RewardKind } from "../scoring/reward.js";
import type { RewardEntry } from "../scoring/settings.js";
import type { Benchmark } from "./exam.js";
import type { Task } from "./task.js";

/** A format of a task's own, which the usual reading of rows cannot serve. Its problems suit no other task. */
export interface OwnFormat<Own> {
  /** As in "the data is in …". */
  name: string;
  /** The page that describes it. */
  docs: string;
  /** The problems, or undefined for data in any other format. `path` is that of a local file or folder. */
  read(path: string | undefined, rows: () => Promise<SourceRow[]>, own: Own): Promise<Problem[] | undefined>;
  /** The files that are read together with the one at `path`. */
  filesBeside?(path: string): string[];
}

/** What a task is opened with. `own` is its section of the config. */
export interface TaskSettings<Own = undefined, Kind extends RewardKind = never> {
  prompt: PromptSettings;
  rewards: readonly (RewardEntry | z.output<Kind["settings"]>)[];
  own: Own;
}

/** Why data is for a task, as the rest of "The task is …, as", and any problems whose answers it cannot use. */
export type Claim = { reason?: string; odd?: Problem[] };

/** A kind of problem. Only `open` is needed. Code that few runs need is best imported where it is called. */
export interface TaskDefinition<Own = undefined, Kind extends RewardKind = never> {
  /** Its section of the config, which has the task's name. */
  settings?: z.ZodType<Own>;
  /** The rewards and metrics that not every task has, and this one does. Naming one chooses the first task with it. */
  measures?: readonly string[];
  /** Rewards of its own, which `measures` names too. */
  rewards?: readonly Kind[];
  /** Built-in data sets, by the names that `data.train` takes. */
  datasets?: Record<string, Dataset>;
  format?: OwnFormat<Own>;
  /** Whether this data is for this task. That goes before what the answers look like. */
  claims?(problems: readonly Problem[], use?: AgentUse): Claim | undefined;
  /** Gives the rows of a source the `detail` that only all of them together tell, whichever task will read them. */
  survey?(problems: readonly Problem[]): void;
  /** How to tell its answers, for a config that names no task. `are` ends "every answer is …". */
  answers?: { are: string; fit(answer: string): boolean };
  /** Makes `answer`, `solution` and `detail` of what the row has. Without it, the first two are the written answer. */
  read?(problem: Problem): Problem;
  /**
   * What makes a problem the same as another besides its messages, and what two such must agree on. By default these
   * are the names of its tools, and its answer.
   */
  identity?(problem: Problem): { parts: readonly string[]; outcome: string | null };
  /** Why it cannot be played with tools or in an environment, if it cannot. */
  refusesAgent?: string;
  /** The settings of its rewards that decide what is right. Accuracies are comparable only if these are equal. */
  marking?(rewards: TaskSettings<Own, Kind>["rewards"]): object;
  /** With a `format` too, it evaluates all data in that format. */
  benchmark?: Benchmark<Omit<TaskSettings<Own, Kind>, "prompt">>;
  open(settings: TaskSettings<Own, Kind>): Task | Promise<Task>;
}
