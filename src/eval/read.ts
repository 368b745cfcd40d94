import { z } from "zod";
import { readJsonLines } from "../data/json-lines.js";
import { InputError } from "../support/errors.js";
import { command, option } from "../support/wording.js";
import { type Sample, storedEpisode } from "../tasks/sample.js";

/** What analysis reads of a sample. */
const storedSample = z.object({
  id: z.string(),
  question: z.string(),
  answer: z.string().nullable(),
  solution: z.string().nullish(),
  columns: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  completion: z.string(),
  episode: storedEpisode.optional(),
  predicted: z.string().nullable(),
  correct: z.boolean().nullable(),
  metrics: z.record(z.string(), z.number()).optional(),
  finish_reason: z.string().nullable(),
  reward: z.number().nullable(),
});

/** The samples in a `samples.jsonl`: at least one. */
export async function readSamples(path: string): Promise<Sample[]> {
  const advice = `Give what ${command("eval", "evaluate")} wrote. It takes completions made elsewhere as ${option("predictions")}.`;
  const rows = await readJsonLines(path);
  if (rows.length === 0) throw new InputError(`${path} has no samples. ${advice}`);
  return rows.map(({ row, origin }) => {
    const key = storedSample.safeParse(row).error?.issues[0]?.path[0];
    if (key !== undefined)
      throw new InputError(`${origin}: "${String(key)}" is missing or of the wrong type. ${advice}`);
    return row as unknown as Sample;
  });
}
