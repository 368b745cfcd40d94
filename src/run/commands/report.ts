import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import { validated } from "../../support/validate.js";
import type { Results } from "../folder/results.js";

const reportOptions = z.strictObject({
  /** Where the page goes. By default, `report.html` in the run folder. */
  out: z.string().min(1).optional(),
});
export type ReportOptions = z.input<typeof reportOptions>;

/** What the `results.json` of any run has. */
const storedResults = z.looseObject({
  format_version: z.literal([1, 2]),
  stages: z.record(z.string(), z.looseObject({ seconds: z.number() })),
  validation: z.looseObject({}),
  test: z.record(z.string(), z.looseObject({ metric: z.string(), score: z.number() })),
  warnings: z.array(z.string()),
});

/** The results of the run folder that `command` was given. */
export async function readRunResults(run: string, command: string): Promise<Results> {
  const path = join(validated(z.string().min(1), run, `${command}: the folder`), "results.json");
  if (!existsSync(path))
    throw new InputError(`${run} has no results.json. Give a run folder, which is a config's output_dir.`);
  return validated(storedResults, await readJsonFile(path), path) as unknown as Results;
}

/**
 * Writes the report of a run, finished or not, or of a folder that `evaluate` wrote, as one HTML file. It needs no model,
 * and replaces no file but an earlier report.
 */
export async function report(run: string, options: ReportOptions = {}): Promise<{ path: string }> {
  const { out } = validated(reportOptions, options, "report");
  const has = (name: string) => existsSync(join(validated(z.string().min(1), run, "report: the folder"), name));
  if (has("samples.jsonl") && !has("results.json"))
    return { path: await (await import("../monitoring/report-evaluation.js")).writeEvaluationReport(run, out) };
  const results = await readRunResults(run, "report");
  const { ReportWriter } = await import("../monitoring/report-writer.js");
  return { path: await new ReportWriter(run).write(results, { out }) };
}
