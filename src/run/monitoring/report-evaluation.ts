/** Makes the report of one evaluation outside a run. */
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import type { Summary } from "../../eval/summary.js";
import type { ReportData } from "../../report/page/data.js";
import { writePage } from "../../report/page-file.js";
import { readJsonFile } from "../../support/files.js";
import { validated } from "../../support/validate.js";
import { benchmarkView } from "../../tasks/table.js";
import { analyze } from "../commands/analyze.js";
import { testedOf, testsOf } from "./report-tests.js";

const storedSummary = z.looseObject({
  metric: z.string(),
  score: z.number().nullable(),
  reward_failures: z.number(),
});

/** Returns the page's path. */
export async function writeEvaluationReport(dir: string, out = join(dir, "report.html")): Promise<string> {
  const path = join(dir, "summary.json");
  const summary = validated(storedSummary, await readJsonFile(path), path) as unknown as Summary;
  const evaluations = await analyze(dir, { write: false });
  const name = basename(resolve(dir));
  const tests = testsOf([testedOf("base", name, summary, evaluations[0]!)], [summary], evaluations);
  const view = benchmarkView(summary);
  const data: ReportData = {
    name,
    model: summary.model ?? "",
    device: "",
    writtenAt: new Date().toISOString(),
    outcome: view?.notes.join(" ") || undefined,
    tests: { ...tests, breakdown: view?.tables[0] },
    training: [],
    groups: [],
  };
  const page = { entry: "main", data, figuresFile: "summary.json" };
  await writePage(out, page, { state: "finished", progress: "Evaluation", stages: [] }, false);
  return out;
}
