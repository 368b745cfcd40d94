/** What a user writes to give a model a tool. */
import type { z } from "zod";
import type { Row } from "../../data/problem.js";

export interface ToolContext<State = undefined, R = Row> {
  /** Every column of the problem's row. */
  row: R;
  /** For a tool of an environment, the episode's state. */
  state: State;
  /** Fires when the call has timed out. */
  signal: AbortSignal;
}

export interface Tool<Parameters extends z.ZodType = z.ZodType, State = undefined, R = Row> {
  /** Up to 64 letters, digits, `_`, `-` and `.`. */
  name: string;
  /** The model reads this, and the descriptions in `parameters`. */
  description: string;
  /** A `z.object`. Arguments that do not fit it never reach `run`. */
  parameters: Parameters;
  /** The model is given the result, as text or else as JSON, or the message of what is thrown. */
  run(args: z.output<Parameters>, context: ToolContext<State, R>): unknown;
}

/** Gives `run` the type of its arguments. It returns the tool as it is. */
export function defineTool<Parameters extends z.ZodType, State = undefined, R = Row>(
  tool: Tool<Parameters, State, R>,
): Tool<Parameters, State, R> {
  return tool;
}

export function isTool(value: unknown): value is Tool {
  return typeof (value as Partial<Tool> | null | undefined)?.run === "function";
}

/** What the model is told of a call. */
export interface ToolResult {
  text: string;
  isError: boolean;
  /** Present if the arguments did not fit the tool's parameters. */
  hasWrongArguments?: true;
}
