import type { Tool } from "../agents/tools/tool.js";
import type { Message, ToolSpec } from "../engine/text/message.js";
import type { Entry } from "../tasks/bfcl/entry.js";

/** One row of a data set, with its columns under the names they have there. */
export type Row = Readonly<Record<string, unknown>>;

export type Split = "train" | "test";

/** A row and where it stands, such as `train.jsonl line 3`. */
export interface SourceRow {
  row: Row;
  origin: string;
}

/** The name of a tool or a server, a tool's description, or from code the tool itself. */
export type RowTool = string | ToolSpec | Tool;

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
  /** The reference answer. In maths, a number is in plain form. Null in data without answers. */
  answer: string | null;
  /** The row's answer, completion or last assistant message as it stands. A JSON value is its JSON text. */
  writtenAnswer: string | null;
  /** What SFT trains on, if anything: in maths `Step 1: …\nFinal Answer: N`, and otherwise the answer. */
  solution: string | null;
  /** In BFCL's format: the functions, and the calls that are accepted. */
  bfcl?: Entry;
  row: Row;
  /** Where the row stands, for messages. */
  origin: string;
}
