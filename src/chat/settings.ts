/** The settings that name a local model, and say how it is asked outside a task. */
import { z } from "zod";
import { promptSettings } from "../data/prompt.js";

export const localSpec = z.strictObject({
  model: z.string().min(1).describe("A hub name or a folder."),
  adapter: z.string().min(1).optional().describe("The folder of a PEFT adapter."),
  chat_template: z.string().min(1).optional().describe("A .jinja file to use in place of the chat template."),
});
export type LocalSpec = z.input<typeof localSpec>;

const { template } = promptSettings.unwrap().shape;

export const askingSettings = z.strictObject({
  system: z.string().optional().describe("The system message of a conversation that has none. By default as trained."),
  template: template
    .unwrap()
    .optional()
    .describe("What the last user message is put into, in the place of {{question}}. By default as trained."),
  thinking: z.boolean().optional().describe("Lets a model that can think do so. By default as trained, or else off."),
});
