import { join } from "node:path";
import {
  emptyHistory,
  type Finding,
  type History,
  newFindings,
  type Step,
  stepFindings,
  testFindings,
  validationFindings,
  withStep,
} from "../../report/health.js";
import { readLog } from "../../report/logs.js";
import type { Config } from "../config/config.js";
import type { Results, TrainingStage } from "../folder/results.js";

/** The history after the steps of its stage that the run in `dir` has logged. `note` gets each step's findings. */
export async function replaySteps(dir: string, start: History, note: (found: Finding[]) => void): Promise<History> {
  let history = start;
  for await (const line of readLog<Step & { stage: string }>(join(dir, "metrics.jsonl"))) {
    if (line.stage !== history.stage) continue;
    history = withStep(history, line);
    note(stepFindings(history));
  }
  return history;
}

/** What the health checks find in a run from before they were recorded. */
export async function lateFindings(dir: string, results: Results, config: Config): Promise<Finding[]> {
  const findings: Finding[] = [];
  const note = (found: Finding[]) => findings.push(...newFindings(findings, found));
  for (const stage of ["sft", "grpo"] satisfies TrainingStage[]) {
    const steps = results[stage]?.steps ?? results.planned_steps?.[stage] ?? 0;
    await replaySteps(dir, emptyHistory({ stage, steps, settings: config }), note);
  }
  note(validationFindings(results.sft?.validation ?? []));
  note(testFindings(results.test, config.eval));
  return findings;
}
