/** The settings of `generate`, `export` and `report`. They stand apart so that the command line loads no more for its help. */
import { z } from "zod";
import { askingSettings, localSpec } from "../../chat/settings.js";
import { deviceSettings } from "../../engine/device/open.js";
import { FORMAT_NAMES } from "../../export/formats.js";
import { POLICIES } from "../folder/results.js";

const name = z.string().min(1);

export const generateSettings = z.strictObject({
  ...localSpec.shape,
  prompt: z.string().describe("The user message."),
  ...askingSettings.shape,
  max_new_tokens: z.int().positive().default(256).describe("The reply's token limit."),
  temperature: z.number().min(0).max(100).default(0).describe("0 is greedy."),
  seed: z.int().default(42).describe("The sampling seed."),
  ...deviceSettings.shape,
});
export type GenerateSettings = z.input<typeof generateSettings>;

export const exportTarget = z.strictObject({
  format: z.enum(FORMAT_NAMES).describe("What to write."),
  quantize: z.enum(["int8"]).optional().describe("Rounds the weights of `gguf` or `onnx`."),
  out: name.describe("A new or empty folder, or an earlier export in the same format."),
});
export type ExportTarget = z.output<typeof exportTarget>;

export const exportSettings = exportTarget.extend({
  policy: z
    .enum(POLICIES)
    .optional()
    .describe("Which model. By default the best on validation data, or the latest if the run has not compared them."),
  step: z
    .int()
    .positive()
    .optional()
    .describe("A step of that model whose checkpoint was kept. By default the step that the run chose."),
  model: name.optional().describe("Where the run's base model is now, if it has moved."),
});
export type ExportSettings = z.input<typeof exportSettings>;

export const exportModelSettings = exportTarget.extend({
  ...localSpec.shape,
  system: askingSettings.shape.system,
  thinking: askingSettings.shape.thinking,
});
export type ExportModelSettings = z.input<typeof exportModelSettings>;

export const reportOptions = z.strictObject({
  out: name.optional().describe("Where the page goes. By default, `report.html` in the run folder."),
});
export type ReportOptions = z.input<typeof reportOptions>;
