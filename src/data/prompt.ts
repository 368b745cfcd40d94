import { z } from "zod";
import type { Problem } from "./problem.js";
import { column, missingColumn } from "./row.js";

const PLACEHOLDER = /\{\{([\p{L}\p{N}_ .-]+)\}\}/gu;

export const promptSettings = z
  .strictObject({
    system: z
      .string()
      .nullable()
      .default("auto")
      .describe("The system message of every stage. Null or empty sends none, and so does auto outside maths."),
    template: z
      .string()
      .refine((text) => text.search(PLACEHOLDER) >= 0, "must name a column of the data, such as {{question}}")
      .default("{{question}}")
      .describe("The user message. {{question}} is the problem's question, and {{name}} any other column of its row."),
    thinking: z
      .boolean()
      .default(false)
      .describe("Lets a model that can think, such as Qwen3, do so before it answers."),
  })
  .prefault({})
  .describe("The one prompt that all stages use.");

export type PromptSettings = z.output<typeof promptSettings>;

/** The user message for a problem. A column that the row lacks is an InputError. */
export function renderTemplate(template: string, problem: Problem): string {
  return template.replace(PLACEHOLDER, (_, written: string) => {
    const name = written.trim();
    const value = name.toLowerCase() === "question" ? problem.question : column(problem, name);
    if (value === undefined) throw missingColumn(problem, name, "Add it, or take it out of prompt.template.");
    return typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  });
}
