import { z } from "zod";

export const CATEGORIES = ["simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance"] as const;
export type Category = (typeof CATEGORIES)[number];

export const MODES = ["tool", "prompt"] as const;
export type Mode = (typeof MODES)[number];

export const TOOL_FORMS = ["bfcl", "openai"] as const;
export type ToolForm = (typeof TOOL_FORMS)[number];

/** How a model is told of the functions, and writes its calls. `tool_form` counts only in tool mode. */
export interface Protocol {
  mode: Mode;
  tool_form: ToolForm;
}

export const bfclSettings = z
  .strictObject({
    mode: z
      .enum(["auto", ...MODES])
      .default("auto")
      .describe("`tool` offers the functions as tools, and `prompt` asks for Python calls."),
    tool_form: z
      .enum(["auto", ...TOOL_FORMS])
      .default("auto")
      .describe("`bfcl` offers tools as the data has them, and `openai` converts them to JSON Schema."),
  })
  .refine(({ mode, tool_form }) => mode !== "prompt" || tool_form === "auto", "prompt mode has no tool_form. Remove it")
  .prefault({})
  .describe("How the bfcl task puts its functions to a model.");

export type BfclSettings = z.output<typeof bfclSettings>;

/** The settings, with `usual` for what they leave open. */
export function protocolOf({ mode, tool_form }: BfclSettings, usual: Partial<Protocol> = {}): Protocol {
  const chosen = mode !== "auto" ? mode : tool_form === "auto" ? (usual.mode ?? "tool") : "tool";
  if (chosen === "prompt") return { mode: chosen, tool_form: "bfcl" };
  return { mode: chosen, tool_form: tool_form === "auto" ? (usual.tool_form ?? "bfcl") : tool_form };
}

const stageSize = z.union([z.int().positive(), z.literal("all")], { error: 'must be a number of problems, or "all"' });
export const sizeOf = (stage: number | "all") => (stage === "all" ? Infinity : stage);

export const THRESHOLD = 0.8;

export const bfclOptions = z
  .strictObject({
    data: z.string().min(1).optional().describe("The folder, or a category's question file, in place of `data.test`."),
    mode: z.enum(MODES).optional().describe("How calls are asked for, in place of `bfcl.mode`."),
    categories: z.array(z.enum(CATEGORIES)).min(1).readonly().optional().describe("Only these categories."),
    stages: z
      .array(stageSize)
      .min(1)
      .refine((stages) => stages.every((stage, i) => i === 0 || sizeOf(stage) > sizeOf(stages[i - 1]!)), "must grow")
      .readonly()
      .optional()
      .describe("Run in stages of this many problems."),
    threshold: z.number().min(0).lt(1).optional().describe(`Go on only above this accuracy (default: ${THRESHOLD}).`),
    partial: z.boolean().optional().describe("Score predictions that lack some problems."),
  })
  .refine(({ stages, threshold }) => stages || threshold === undefined, "a threshold needs stages. Add them");

export type BfclChoice = z.output<typeof bfclOptions>;
