/** Gives a new run the work of an earlier one that still holds, as if it had done that work itself. */
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { readOwnAdapter } from "../../chat/adapter-base.js";
import { readJsonLines } from "../../data/json-lines.js";
import { evaluatedProblems } from "../../eval/evaluate.js";
import { EVALUATION_FILES, writeEvaluation } from "../../eval/write.js";
import { readLog } from "../../report/logs.js";
import { jsonLines, replaceFile, writeFileAtomic } from "../../support/files.js";
import { RUN_FILES, RUN_FOLDERS } from "../../support/run-layout.js";
import { predictionIn } from "../../tasks/predictions.js";
import { hasFault, type Sample } from "../../tasks/sample.js";
import { describeTaken, type EarlierRun } from "../folder/earlier-run.js";
import { wholeAdapter } from "../folder/kept-adapter.js";
import { POLICY_NAMES, type Policy, type Results, type TrainingStage } from "../folder/results.js";
import { testProblems } from "../folder/version-1.js";
import type { Run } from "../run.js";
import { describeTest, evaluateIn } from "./policy-scores.js";
import { SAMPLING_FILES } from "./self-sampling.js";

/** Scores a policy's earlier test replies by this run's rewards. Nothing, unless each problem has a whole reply. */
async function testAgain(run: Run, earlier: EarlierRun, policy: Policy) {
  const { config, data } = run.job;
  const before = earlier.results.test[policy];
  const path = join(earlier.dir, RUN_FOLDERS.evaluations, policy, EVALUATION_FILES.samples);
  const lines = before && earlier.holds.replies ? await readJsonLines(path).catch(() => []) : [];
  const problems = evaluatedProblems(testProblems(config, data), config.eval);
  const isWhole = problems.every(({ id, question }, i) => {
    const sample = lines[i]?.row as Sample | undefined;
    return sample?.id === id && sample.question === question && !hasFault(sample);
  });
  if (!before || !isWhole) return undefined;
  const stored = new Map(problems.map((problem, i) => [problem, predictionIn(lines[i]!)]));
  const given = { problems, stored, settings: config.eval, sampledFrom: data.test.length };
  const { summary, samples } = await evaluateIn(run, `score ${POLICY_NAMES[policy]}`, given);
  const evaluation = { summary: { ...summary, precision: before.precision, seconds: before.seconds }, samples };
  await writeEvaluation(run.folder.evaluationDir(policy), evaluation);
  run.info(`${describeTest(policy, summary)}, by its earlier replies.`);
  return evaluation.summary;
}

/** The steps' metrics, and the replies that SFT was trained on. */
async function copyRecords({ folder }: Run, { dir, taken }: EarlierRun): Promise<void> {
  const steps = [];
  for await (const line of readLog<{ stage: TrainingStage }>(join(dir, RUN_FILES.metrics)))
    if (taken.includes(line.stage)) steps.push(line);
  await writeFileAtomic(folder.path(RUN_FILES.metrics), jsonLines(steps));
  for (const name of taken.includes("sft") ? Object.values(SAMPLING_FILES) : []) {
    const path = join(dir, RUN_FOLDERS.data, `${name}.jsonl`);
    if (existsSync(path)) await replaceFile(folder.dataFile(name), (temporary) => copyFile(path, temporary));
  }
}

async function copyAdapter({ job, folder, peftOptions }: Run, earlier: EarlierRun, stage: TrainingStage) {
  const before = earlier.results[stage];
  if (!before) return before;
  const weights = await readOwnAdapter(
    await wholeAdapter(earlier, stage),
    job.files.architecture,
    job.config.precision,
  );
  return { ...before, ...(await folder.keepAdapter(stage, before.chosen_step, weights, peftOptions)) };
}

function picked<T extends object>(all: T | undefined, keys: readonly string[]): Partial<T> {
  return Object.fromEntries(Object.entries(all ?? {}).filter(([key]) => keys.includes(key))) as Partial<T>;
}

/** The results change last and all at once, so a run that is stopped before that takes the work again. */
export async function takeOver(run: Run, earlier: EarlierRun): Promise<void> {
  const { results } = run;
  const { dir, taken, holds, caveat, results: before } = earlier;
  const policies = ["base", ...taken] as const;
  run.info(`Taking ${describeTaken(earlier)} from the run in ${dir}.`);
  await copyRecords(run, earlier);
  const test: Results["test"] = {};
  for (const policy of policies) {
    const summary = await testAgain(run, earlier, policy);
    if (summary) test[policy] = summary;
  }
  const adapters: Partial<Record<TrainingStage, Results[TrainingStage]>> = {};
  for (const stage of taken) adapters[stage] = await copyAdapter(run, earlier, stage);

  const validated = holds.validation ? policies : [];
  const health = before.health?.filter(({ stage, step }) => step !== null && taken.includes(stage)) ?? [];
  const others = [...taken.map((stage) => `${stage}_start`), ...(taken.includes("sft") ? ["sampling"] : [])];
  Object.assign(results, adapters, picked(before, others), {
    from: { run: dir, stages: taken },
    stages: { ...results.stages, ...picked(before.stages, taken) },
    planned_steps: { ...results.planned_steps, ...picked(before.planned_steps, taken) },
    validation: picked(before.validation, validated),
    validation_scores: before.validation_scores && picked(before.validation_scores, validated),
    test,
    health,
  } satisfies Partial<Results>);
  for (const { message } of health) run.warn(message);
  if (caveat) run.warn(`${describeTaken(earlier)} is not trained again, though the run in ${dir} ${caveat}.`);
  await run.save();
}
