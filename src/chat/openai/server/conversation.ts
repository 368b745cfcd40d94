/** What chat completions and responses both ask for, in shapes that differ only in their nesting. */
import { z } from "zod";
import type { Ask } from "../../answering/ask.js";
import { invalid } from "../../answering/refusal.js";

export const MOST_MESSAGES = 2048;
export const MOST_TOOLS = 128;

const textPart = z.union([
  z.object({ type: z.string().regex(/^(?:\w+_)?text$/), text: z.string() }).transform(({ text }) => text),
  z.object({ type: z.literal("refusal"), refusal: z.string() }).transform(({ refusal }) => refusal),
]);
export const content = z
  .union([z.string(), z.array(textPart)], { error: "must be text, or parts of text: the model reads no other" })
  .transform((given) => [given].flat().join("\n"));

const jsonSchema = z.record(z.string(), z.unknown());
export const toolName = z.string().regex(/^[\w.-]{1,64}$/, "must be up to 64 letters, digits, _, - and .");
export const functionType = z.literal("function", { error: 'must be "function": the server runs no tools of its own' });
export const functionFields = {
  name: toolName,
  description: z.string().default(""),
  parameters: jsonSchema.default({ type: "object", properties: {} }),
  strict: z.boolean().default(false),
};

/** A schema holds whether or not it is `strict`. */
export const schemaFields = {
  name: z.string().optional(),
  strict: z.boolean().optional(),
  schema: jsonSchema.default({ type: "object" }),
};
export const plainFormat = z.object({ type: z.enum(["text", "json_object"]) });

export function schemaOf(format?: {
  type?: string;
  schema?: Ask["schema"];
  strict?: boolean;
}): Pick<Ask, "schema" | "strictSchema"> {
  const schema = format?.type === "json_object" ? { type: "object" } : format?.schema;
  return { schema, strictSchema: format?.strict ?? false };
}

export const toolMode = z.enum(["auto", "none", "required"]);
/** Each form of `tool_choice` comes to this. `names` are the tools that may be called, if not all may. */
export interface ToolChoice {
  mode: z.output<typeof toolMode>;
  names?: string[];
  /** Whether it asks for exactly one call. */
  isOne?: boolean;
}
export const TOOL_CHOICES = 'must be "auto", "none", "required", one function or allowed_tools';

export function toolUse(
  given: readonly z.output<z.ZodObject<typeof functionFields>>[],
  { mode, names, isOne }: ToolChoice,
  isParallel: boolean,
): Pick<Ask, "tools" | "strictTools" | "mustCall" | "parallelCalls"> {
  const all = given.map(({ name }) => name);
  if (new Set(all).size < all.length) throw invalid("tools", "two have the same name.");
  const allowed = names ?? all;
  if (allowed.some((name) => !all.includes(name)) || (mode === "required" && allowed.length === 0))
    throw invalid("tool_choice", "it asks for a tool that is not in tools.");
  // A model that is free to choose is kept from a tool by not being told of it.
  const offered = given.filter(({ name }) => mode === "required" || (mode === "auto" && allowed.includes(name)));
  return {
    tools: offered.map(({ name, description, parameters }) => ({ name, description, parameters })),
    strictTools: offered.filter(({ strict }) => strict).map(({ name }) => name),
    parallelCalls: isParallel && !isOne,
    ...(mode === "required" && { mustCall: allowed }),
  };
}

export const effort = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]);
export const templateOptions = z.strictObject({ enable_thinking: z.boolean().optional() }).optional();

/** A model either thinks or does not, so an effort only chooses between those. `param` is its key. */
export function thinkingOf(given: z.output<typeof effort> | undefined, asked: boolean | undefined, param: string) {
  const thinking = given === undefined ? asked : given !== "none" && given !== "minimal";
  if (asked !== undefined && asked !== thinking) throw invalid(param, "it does not go with enable_thinking.");
  return thinking;
}
