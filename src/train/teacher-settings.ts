/** The config's `teacher` section. */
import { z } from "zod";
import { callSettings } from "../chat/remote/calls.js";

const name = z.string().min(1);

export const teacherSettings = z
  .strictObject({
    model: name.optional().describe("A hub name or a folder. With `endpoint`, the model's name there."),
    adapter: name.optional().describe("A PEFT adapter of a local teacher."),
    endpoint: name.optional().describe("The URL of an OpenAI-compatible API."),
    ...callSettings.shape,
    cache: name
      .nullable()
      .default(null)
      .describe("The folder that keeps its replies for later runs. null is ~/.cache/rl-train/teachers."),
  })
  .refine(({ model, endpoint }) => model ?? endpoint, 'names no teacher: add "model" or "endpoint"')
  .refine(({ adapter, endpoint }) => !(adapter && endpoint), 'has an "adapter", which only a local model takes')
  .nullable()
  .default(null)
  .describe('A stronger model, for `sft.source: "teacher"` and `grpo.distill_coef`.');
export type TeacherSettings = NonNullable<z.output<typeof teacherSettings>>;
