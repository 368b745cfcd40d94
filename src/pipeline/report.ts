import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../support/errors.js";
import { readResults } from "./run-folder.js";

export interface ReportOptions {
  /** Where the page goes. By default, `report.html` in the run folder. */
  out?: string;
}

/**
 * Writes the report of a run, finished or not, as one HTML file. It needs no model, and replaces no file but an earlier
 * report.
 */
export async function report(run: string, { out }: ReportOptions = {}): Promise<{ path: string }> {
  if (!existsSync(join(run, "results.json")))
    throw new InputError(`${run} has no results.json. Give a run folder, which is a config's output_dir.`);
  const { ReportWriter } = await import("./report-writer.js");
  return { path: await new ReportWriter(run).write(await readResults(run), { out }) };
}
