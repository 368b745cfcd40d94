/** The config's schema. Each module owns its section. */
import { z } from "zod";
import { agentSettings } from "../../agents/settings.js";
import { promptSettings } from "../../data/prompt.js";
import { dataSettings } from "../../data/settings.js";
import { deviceSettings } from "../../engine/device/open.js";
import { loraSettings } from "../../engine/model/adapter.js";
import { evalSettings } from "../../eval/settings.js";
import { exportSettings } from "../../export/formats.js";
import { rewardSettings } from "../../tasks/rewards.js";
import { TASK_KINDS, TASK_SECTIONS } from "../../tasks/table.js";
import { dpoSettings } from "../../train/dpo.js";
import { grpoSettings } from "../../train/grpo-settings.js";
import { sftSettings } from "../../train/sft.js";
import { teacherSettings } from "../../train/teacher-settings.js";

const monitoringSettings = z
  .strictObject({
    use_tensorboard: z.boolean().default(false).describe("Writes the metrics to the run's `tensorboard` folder too."),
    use_wandb: z.boolean().default(false).describe("Logs the metrics to Weights & Biases, through its Python client."),
    wandb_project: z
      .string()
      .nullable()
      .default(null)
      .describe("The Weights & Biases project. null is WANDB_PROJECT, or else rl-train."),
  })
  .prefault({})
  .describe("Where else the metrics go.");

export const configSchema = z.strictObject({
  $schema: z.string().optional().describe("The JSON Schema that an editor checks this file against."),
  format_version: z
    .literal([1, 2])
    .default(2)
    .describe("The version of the rules for splitting and testing data. A stored run keeps its own."),
  model: z
    .strictObject({
      base_model: z.string().min(1).describe("A hub name or a model folder."),
      adapter: z
        .string()
        .min(1)
        .nullable()
        .default(null)
        .describe(
          "A PEFT adapter to go on training. The `lora` keys are then ignored, and the base scores include it.",
        ),
      chat_template: z
        .string()
        .min(1)
        .nullable()
        .default(null)
        .describe("A .jinja file to use in place of the chat template, or for a model that has none."),
    })
    .describe("The model to train."),
  task: z
    .enum(["auto", ...TASK_KINDS])
    .default("auto")
    .describe("How answers are read and marked. `auto` chooses from the rewards and the data."),
  data: dataSettings,
  prompt: promptSettings,
  ...TASK_SECTIONS,
  ...agentSettings.shape,
  lora: loraSettings.describe("The LoRA adapter that is trained."),
  teacher: teacherSettings,
  sft: sftSettings,
  dpo: dpoSettings,
  grpo: grpoSettings,
  rewards: rewardSettings,
  eval: evalSettings,
  export: exportSettings,
  monitoring: monitoringSettings,
  keep_checkpoints: z
    .int()
    .positive()
    .nullable()
    .default(3)
    .describe("How many of each stage's newest checkpoints to keep. With null, all are kept."),
  seed: z.int().default(42).describe("Decides the data order, the adapter's first values and every sample."),
  ...deviceSettings.shape,
  output_dir: z
    .string()
    .min(1)
    .default("checkpoints/run")
    .describe("The run folder. A config file called NAME.json uses checkpoints/NAME by default."),
});

/** A config as it is written. From code, rewards, tools and the environment may be given inline, and data as rows. */
export type ConfigInput = z.input<typeof configSchema>;
/** A config with every default filled in. */
export type Config = z.output<typeof configSchema>;

/** For an evaluation, which is told apart from its config who answers. */
export const evalConfigSchema = configSchema.partial({ model: true });
export type EvalConfig = Omit<Config, "model">;

/** The JSON Schema of config files. */
export function configJsonSchema(): z.core.JSONSchema.JSONSchema {
  return { title: "rl-train config", ...z.toJSONSchema(configSchema, { io: "input", target: "draft-7" }) };
}
