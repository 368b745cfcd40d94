/** Tools of Vercel's AI SDK. A model is told of them and given their results as the SDK would, so it trains on what it is served. */
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { join } from "node:path";
import { z } from "zod";
import type { AiSdkTool, DescribedTool } from "./tool.js";

/** What the SDK makes of every kind of schema that it takes. */
interface Schema {
  jsonSchema: Record<string, unknown> | PromiseLike<Record<string, unknown>>;
  validate?(value: unknown): Checked | PromiseLike<Checked>;
}
type Checked = { success: true; value: unknown } | { success: false; error: Error };

/** The user's own copy of the SDK, as seen from `file`, from the current folder or from here. */
function loadSdk(file: string | undefined): { asSchema(schema: unknown): Schema } {
  for (const place of [file ?? [], join(process.cwd(), "index.js"), import.meta.url].flat()) {
    try {
      return createRequire(place)("ai");
    } catch (error) {
      if (Object(error).code !== "MODULE_NOT_FOUND") throw error;
    }
  }
  throw new Error('a tool of the AI SDK needs the package "ai", which is not installed');
}

function parametersOf(schema: Schema): z.ZodType {
  return z.unknown().transform(async (value, context) => {
    const checked = (await schema.validate?.(value)) ?? { success: true, value };
    if (checked.success) return checked.value;
    const issues: { message: string; path?: PropertyKey[] }[] = Object(checked.error).issues ?? [checked.error];
    for (const { message, path = [] } of issues) context.addIssue({ code: "custom", message, path });
    return z.NEVER;
  });
}

/** A tool that streams gives its result last. */
async function finalValue(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}

/** The text of what a tool's `toModelOutput` gives. */
function shown({ type, value }: { type: string; value: unknown }): string {
  if (type === "content") {
    const parts = value as { type: string; text?: string }[];
    return parts.map(({ type, text }) => text ?? `(${type})`).join("\n");
  }
  const text = type.endsWith("text") ? String(value) : JSON.stringify(value ?? null);
  if (type.startsWith("error")) throw new Error(text);
  return text;
}

/** `file` is the module that the tool comes from, if it does. Throws, with what to fix, if the tool cannot be run here. */
export async function fromAiSdk(tool: AiSdkTool & { name: string }, file?: string): Promise<DescribedTool> {
  const { name, description = "", execute, toModelOutput } = tool;
  if (tool.inputSchema === undefined)
    throw new Error(`the tool ${name} has no inputSchema, as AI SDK 5 and later give it`);
  if (typeof execute !== "function") throw new Error(`the tool ${name} has no execute`);
  if (tool.needsApproval) throw new Error(`the tool ${name} has needsApproval, and nobody approves calls in training`);
  const schema = loadSdk(file).asSchema(tool.inputSchema);
  return {
    name,
    description,
    parameters: parametersOf(schema),
    jsonSchema: JSON.parse(JSON.stringify(await schema.jsonSchema)),
    async run(input, { signal }) {
      const toolCallId = `call_${randomUUID()}`;
      const output = await finalValue(execute.call(tool, input, { toolCallId, messages: [], abortSignal: signal }));
      const plain = { type: typeof output === "string" ? "text" : "json", value: output };
      return shown(toModelOutput ? await toModelOutput.call(tool, { toolCallId, input, output }) : plain);
    },
  };
}
