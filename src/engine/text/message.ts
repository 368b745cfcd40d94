/** Conversations, whatever model reads them. */

/** A tool as a model is told of it. */
export interface ToolSpec {
  name: string;
  description: string;
  /** The JSON Schema of its arguments. */
  parameters: Record<string, unknown>;
}

export interface ToolCall {
  /** Ties a result to its call, where an API needs that. */
  id?: string;
  name: string;
  arguments: Record<string, unknown>;
  /** Present if the call could not be read: what the model wrote, and what is wrong with it. */
  invalid?: { text: string; reason: string };
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  /** An assistant's text is without its calls. */
  content: string;
  tool_calls?: readonly ToolCall[];
  /** Of a tool's result, like the next two. */
  name?: string;
  tool_call_id?: string;
  is_error?: boolean;
}

export function isToolTurn({ role, tool_calls }: Message): boolean {
  return role === "tool" || Boolean(tool_calls?.length);
}
