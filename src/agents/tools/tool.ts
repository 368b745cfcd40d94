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

/** A tool that has the JSON Schema of its arguments ready for the model. */
export type DescribedTool = Tool & { jsonSchema: Record<string, unknown> };

/** What `tool()` of Vercel's AI SDK gives, as far as it is read. */
export interface AiSdkTool {
  description?: string;
  inputSchema?: unknown;
  needsApproval?: unknown;
  // biome-ignore lint/suspicious/noExplicitAny: the SDK's types differ between its versions.
  execute?(input: any, options: any): unknown;
  // biome-ignore lint/suspicious/noExplicitAny: the same.
  toModelOutput?(options: any): any;
}

export function isAiSdkTool(value: unknown): value is AiSdkTool {
  return typeof value === "object" && value !== null && ("inputSchema" in value || "execute" in value);
}

/**
 * The tools in a record of the AI SDK's, each with its name, or undefined if `value` is no such record. A module with no
 * default export is one too, and may have the record as its `tools`. Each counts as a `Tool`, but needs `fromAiSdk`.
 */
export function aiSdkTools(value: unknown): Tool[] | undefined {
  if (typeof value !== "object" || value === null || Array.isArray(value) || isTool(value)) return undefined;
  const tools = Object.entries(value).filter(([, tool]) => isAiSdkTool(tool));
  if (tools.length > 0)
    return tools.map(([name, tool]) => ({ ...tool, aiSdk: true, name, run: tool.execute ?? (() => {}) }));
  return "tools" in value ? aiSdkTools(value.tools) : undefined;
}

/** What the model is told of a call. */
export interface ToolResult {
  text: string;
  isError: boolean;
  /** Present if the arguments did not fit the tool's parameters. */
  hasWrongArguments?: true;
}
