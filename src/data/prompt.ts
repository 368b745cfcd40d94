import { z } from "zod";
import type { Problem, SourceRow } from "./problem.js";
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
      .describe("The system message. `auto` is the task's own, and null sends none."),
    template: z
      .string()
      .refine((text) => text.search(PLACEHOLDER) >= 0, "must name a column of the data, such as {{question}}")
      .default("{{question}}")
      .describe("The user message. {{question}} stands for the question, and {{name}} for any other column."),
    thinking: z
      .boolean()
      .default(false)
      .describe("Lets a model such as Qwen3 think before it answers. Raise the token limits with it."),
  })
  .prefault({})
  .describe("The one prompt that all stages use.");

export type PromptSettings = z.output<typeof promptSettings>;

let known = { template: "", columns: [] as string[] };

/** The names in a template's braces, in lower case. */
export function columnsIn(template: string): readonly string[] {
  // Every row of a source asks.
  if (known.template !== template)
    known = { template, columns: [...template.matchAll(PLACEHOLDER)].map(([, name]) => name!.trim().toLowerCase()) };
  return known.columns;
}

/** The user message for a problem. A column that the row lacks is an InputError. */
export function renderTemplate(template: string, problem: SourceRow & Pick<Problem, "question" | "joined">): string {
  const { joined } = problem;
  const { question } = joined?.columns.some((name) => columnsIn(template).includes(name)) ? joined : problem;
  return template.replace(PLACEHOLDER, (whole, written: string) => {
    const name = written.trim();
    const value = name.toLowerCase() === "question" ? question : column(problem, name);
    if (value === undefined && !PLAIN_NAME.test(name)) return whole;
    if (value === undefined) throw missingColumn(problem, name, "Add it, or take it out of prompt.template.");
    return typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  });
}
