import type { z } from "zod";
import type { Message, ToolSpec } from "../engine/text/message.js";

/** One row of a data set, with its columns under the names they have there. */
export type Row = Readonly<Record<string, unknown>>;

export type Split = "train" | "test";

/** A row and where it stands, such as `train.jsonl line 3`. */
export interface SourceRow {
  row: Row;
  origin: string;
}

/** A tool that a row given in code holds. */
export interface HeldTool {
  name: string;
  description: string;
  parameters: z.ZodType;
  run(args: unknown, context: unknown): unknown;
}

/** The name of a tool or a server, a tool's description, or from code the tool itself. */
export type RowTool = string | ToolSpec | HeldTool;

export const SIDES = ["chosen", "rejected"] as const;
export type Side = (typeof SIDES)[number];

export interface Problem {
  /** The source's split and the row's number in it, such as `train-17`. An earlier turn of it is `train-17.1`. */
  id: string;
  /** The messages before the question, in a row of chat messages. */
  history?: readonly Message[];
  question: string;
  /** Where `question` has other columns around it, such as a context: their names, and the question without them. */
  joined?: { columns: readonly string[]; question: string };
  /** In a log whose tools cannot be run: the calls and results between the question and the turn that is asked for. */
  since?: readonly Message[];
  /** That turn, if it makes calls. */
  call?: Message;
  /** The problems that the row's conversation poses before this one. */
  earlier?: readonly Problem[];
  /** For a row of an environment that has no question. `question` is then the row as JSON, which no model is sent. */
  isUnasked?: true;
  /** The row's own tools, which take the place of the config's. */
  tools?: readonly RowTool[];
  /** The row's turns after the question, where it shows tools that run or an environment in play. SFT trains on them. */
  turns?: readonly Message[];
  /** Those of `turns` that are marked as not to be trained. */
  unwanted?: ReadonlySet<Message>;
  /** Of a preference pair: the turns of each side after the prompt. They begin and end with the assistant's. */
  sides?: Record<Side, readonly Message[]>;
  /** SFT trains all its turns, with their thinking as it is written, whatever the settings and the template. */
  isVerbatim?: true;
  /** The reference answer, as the task reads it. Null in data without answers. */
  answer: string | null;
  /** The row's answer, completion or last assistant message as it stands. A JSON value is its JSON text. */
  writtenAnswer: string | null;
  /** The answer is a reply, of which a prompt may have many good ones, and not a reference. */
  isReply?: true;
  /** Its reply is no answer to the task, as a proof is none in maths. SFT trains it, and nothing asks for it. */
  isUngraded?: true;
  /** The working that the row has apart from its answer. `isNamed` if `data.columns.solution` names its column. */
  working?: { text: string; isNamed: boolean };
  /** What SFT trains on, if anything: the answer, unless the task makes more of it. */
  solution: string | null;
  /** Of a row in a task's own format: that task. */
  format?: string;
  /** Its category, in data that has them. A sample of the data has its share of each. */
  stratum?: string;
  /** What only the task reads. */
  detail?: unknown;
  row: Row;
  /** Where the row stands, for messages. */
  origin: string;
  /** Of a row that poses no problem: why not. */
  unusable?: { kind: "unwanted" | "empty_side" | "same_sides" } | { kind: "unreadable"; message: string };
}

/** All the problems of a row, in order. */
export function turnsOf(problem: Problem): Problem[] {
  return [...(problem.earlier ?? []), problem];
}
