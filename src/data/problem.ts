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

export interface Problem {
  /** The source's split and the row's number in it, such as `train-17`. */
  id: string;
  /** The messages before the question, in a row of chat messages. */
  history?: readonly Message[];
  question: string;
  /** For a row of an environment that has no question. `question` is then the row as JSON, which no model is sent. */
  isUnasked?: true;
  /** The row's own tools, which take the place of the config's. */
  tools?: readonly RowTool[];
  /** The row's turns after the question, where it shows tools in use or an environment in play. SFT trains on them. */
  turns?: readonly Message[];
  /** The reference answer, as the task reads it. Null in data without answers. */
  answer: string | null;
  /** The row's answer, completion or last assistant message as it stands. A JSON value is its JSON text. */
  writtenAnswer: string | null;
  /** The working that the row has apart from its answer. `isNamed` if `data.columns.solution` names its column. */
  working?: { text: string; isNamed: boolean };
  /** What SFT trains on, if anything: the answer, unless the task makes more of it. */
  solution: string | null;
  /** Of a row in a task's own format: that task. */
  format?: string;
  /** What only the task reads. */
  detail?: unknown;
  row: Row;
  /** Where the row stands, for messages. */
  origin: string;
}
