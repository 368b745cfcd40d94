import { z } from "zod";
import type { Problem } from "./problem.js";
import { column, missingColumn } from "./row.js";

const PLACEHOLDER = /\{\{([^{}]+)\}\}/g;
/** Braces around anything else, such as a JSON example, are plain text unless the row has a column of that name. */
const PLAIN_NAME = /^[\p{L}\p{N}_ .-]+$/u;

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
  return template.replace(PLACEHOLDER, (whole, written: string) => {
    const name = written.trim();
    const value = name.toLowerCase() === "question" ? problem.question : column(problem, name);
    if (value === undefined && !PLAIN_NAME.test(name)) return whole;
    if (value === undefined) throw missingColumn(problem, name, "Add it, or take it out of prompt.template.");
    return typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  });
}

/** A note on each column that looks like part of the prompt, and that the model is not sent. */
export function unsentColumnNotes(template: string, problems: readonly Problem[]): string[] {
  return ["instruction", "input", "context", "system"].flatMap((name) => {
    const unsent = problems.find((problem) => {
      const value = column(problem, name);
      return (
        typeof value === "string" &&
        !renderTemplate(template, problem).replace(/\s/g, "").includes(value.replace(/\s/g, ""))
      );
    });
    return unsent
      ? `The column "${name}" is not sent to the model (${unsent.origin}). If it should be, put {{${name}}} in prompt.template.`
      : [];
  });
}
