import { join } from "node:path";
import {
  emptyHistory,
  type Finding,
  newFindings,
  type Step,
  stepFindings,
  testFindings,
  validationFindings,
  withStep,
} from "../report/health.js";
import { readLog } from "../report/logs.js";
import type { Config } from "./config.js";
import type { Results, TrainingStage } from "./results.js";

/** What the health checks find in a run from before they were recorded. */
export async function lateFindings(dir: string, results: Results, config: Config): Promise<Finding[]> {
  const findings: Finding[] = [];
  const note = (found: Finding[]) => findings.push(...newFindings(findings, found));
  for (const stage of ["sft", "grpo"] satisfies TrainingStage[]) {
    const steps = results[stage]?.steps ?? results.planned_steps?.[stage] ?? 0;
    let history = emptyHistory({ stage, steps, settings: config });
    for await (const line of readLog<Step & { stage: string }>(join(dir, "metrics.jsonl"))) {
      if (line.stage !== stage) continue;
      history = withStep(history, line);
      note(stepFindings(history));
    }
  }
  note(validationFindings(results.sft?.validation ?? []));
  note(testFindings(results.test, config.eval));
  return findings;
}
