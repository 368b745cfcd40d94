/** Each policy's scores on validation and test problems. A run measures each once, and keeps it in its results. */

import type { ChatModel } from "../../chat/chat-model.js";
import { scoreOf } from "../../eval/analysis/compare.js";
import { type EvaluateOptions, type Evaluation, evaluate, rewardFailures } from "../../eval/evaluate.js";
import { openJournal } from "../../eval/journal.js";
import { describeTotal, type Summary } from "../../eval/summary.js";
import { writeEvaluation } from "../../eval/write.js";
import { InputError } from "../../support/errors.js";
import { problemProgress } from "../../support/observer.js";
import { hasFault, type Sample } from "../../tasks/sample.js";
import { isTrainingStage } from "../../train/stages.js";
import type { Config } from "../config/config.js";
import { storedForm } from "../config/stored.js";
import { formatScore, POLICY_NAMES, type Policy, type TrainingResult, trainedPolicies } from "../folder/results.js";
import { testProblems } from "../folder/version-1.js";
import type { Validator } from "../monitoring/training-log.js";
import type { Run } from "../run.js";
import { bestPolicy, leadersOver } from "./exported-policy.js";

export async function evaluateIn(
  run: Run,
  label: string,
  given: Omit<EvaluateOptions, "task" | "scorer" | "seed">,
): Promise<Evaluation> {
  const { task, scorer, config } = run.job;
  const options = { ...given, task, scorer, seed: config.seed, onProgress: problemProgress(run.observer, label) };
  const evaluation = await evaluate(options).catch((error) => {
    // The run is under way, so this is a failure and no longer bad input.
    throw error instanceof InputError ? new Error(error.message, { cause: error }) : error;
  });
  const failures = rewardFailures(evaluation);
  if (failures) run.warn(`In "${label}", ${failures}`);
  return evaluation;
}

export async function withPolicy<T>(run: Run, policy: Policy, work: (model: ChatModel) => Promise<T>): Promise<T> {
  const weights = await run.weightsOf(policy);
  const adapter = weights && (await run.compute.adapter(weights));
  const result = await work(run.compute.chatModel(adapter));
  run.compute.free(adapter);
  return result;
}

/** Greedy replies to every validation problem. */
async function validate(run: Run, model: ChatModel, label: string): Promise<Evaluation> {
  const { config, data } = run.job;
  const settings = { ...config.eval, k: 1, max_samples: null };
  return evaluateIn(run, `validate ${label}`, { model, problems: data.validation, settings });
}

/** Judges a stage's steps by `eval.metric`. `model` samples from the adapter in training. */
export function metricValidator(run: Run, model: ChatModel): Validator {
  const { metric } = run.job.config.eval;
  return {
    name: metric,
    measure: async (step) => ({ value: (await validate(run, model, `step ${step}`)).summary.score }),
    describe: ({ value }) => `${metric} ${formatScore(metric, value)}`,
    lowerIsBetter: false,
  };
}

/** The validation figure of the step that a stage kept. */
export function chosenValue({ validation, chosen_step }: TrainingResult): number | undefined {
  return validation.find(({ step }) => step === chosen_step)?.value;
}

/** Records a policy's validation score, and that of each problem. */
async function validatePolicy(run: Run, policy: Policy): Promise<void> {
  const { results } = run;
  const { summary, samples } = await withPolicy(run, policy, (model) => validate(run, model, POLICY_NAMES[policy]));
  results.validation[policy] ??= summary.score;
  results.validation_scores = { ...results.validation_scores, [policy]: problemScores(samples, summary.metric) };
  await run.save();
}

/** Compares the policies so far on validation data. Each problem's score is needed only where an earlier one leads. */
export async function choosePolicy(run: Run): Promise<Policy> {
  const { results } = run;
  const candidates = trainedPolicies(results);
  if (candidates.length === 1) return "base";
  for (const policy of candidates) if (results.validation[policy] === undefined) await validatePolicy(run, policy);
  if (leadersOver(results, candidates.at(-1)!).length > 0)
    for (const policy of candidates) if (!results.validation_scores?.[policy]) await validatePolicy(run, policy);
  return bestPolicy(results);
}

/** Null marks a fault, or a reward that failed. */
export function problemScores(samples: readonly Sample[], metric: Summary["metric"]): (number | null)[] {
  return samples.map((sample) => (hasFault(sample) ? null : scoreOf(sample, metric)));
}

function journalOf({ job, folder, compute, results }: Run, policy: Policy) {
  const {
    device,
    threads,
    memory_budget,
    output_dir,
    monitoring,
    keep_checkpoints,
    export: _,
    ...all
  } = storedForm(job.config) as Config;
  const settings = Object.fromEntries(Object.entries(all).filter(([key]) => !isTrainingStage(key)));
  const conditions = [settings, results.fingerprints, policy === "base" || results[policy]];
  // On a GPU a reply depends on its batch, so only starting again gives the same bytes.
  const goesOn = folder.resume && compute.engine.model.device.info.isBatchInvariant;
  return openJournal(folder.journalFile(`eval-${policy}`), { sample: conditions }, goesOn);
}

export function describeTest(policy: Policy, summary: Summary): string {
  const { metric, score } = summary;
  return `The ${POLICY_NAMES[policy]} model's ${metric} on ${describeTotal(summary)} test problems is ${formatScore(metric, score)}`;
}

export async function testScore(run: Run, policy: Policy): Promise<Summary> {
  const { results, job } = run;
  if (results.test[policy]) return results.test[policy];
  const name = POLICY_NAMES[policy];
  const journal = await journalOf(run, policy);
  const given = {
    problems: testProblems(job.config, job.data),
    settings: job.config.eval,
    journal,
    sampledFrom: job.data.test.length,
  };
  const evaluation = await withPolicy(run, policy, (model) => evaluateIn(run, `test ${name}`, { ...given, model }));
  await writeEvaluation(run.folder.evaluationDir(policy), evaluation);
  run.info(`${describeTest(policy, evaluation.summary)}.`);
  results.test[policy] = evaluation.summary;
  await run.save();
  await journal.discard();
  return evaluation.summary;
}
