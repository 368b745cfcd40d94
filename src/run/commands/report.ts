import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { isRun } from "../../support/run-layout.js";
import { validated } from "../../support/validate.js";
import { readRun } from "../folder/stored-run.js";
import { type ReportOptions, reportOptions } from "./settings.js";

/**
 * Writes the report of a run, finished or not, or of a folder that `evaluate` wrote, as one HTML file. It needs no model,
 * and replaces no file but an earlier report.
 */
export async function report(run: string, options: ReportOptions = {}): Promise<{ path: string }> {
  const { out } = validated(reportOptions, options, "report");
  if (existsSync(join(validated(z.string().min(1), run, "report: the folder"), "samples.jsonl")) && !isRun(run))
    return { path: await (await import("../monitoring/report-evaluation.js")).writeEvaluationReport(run, out) };
  const { ReportWriter } = await import("../monitoring/report-writer.js");
  const { statusIn } = await import("../monitoring/run-state.js");
  for (;;) {
    const status = statusIn(run);
    const path = await new ReportWriter(run).write((await readRun(run)).results, status, out);
    // A run that has ended meanwhile would not write its page again.
    if (statusIn(run).state === status.state) return { path };
  }
}
