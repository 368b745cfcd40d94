/** Evaluates a model, or official result files, on BFCL. */
import { z } from "zod";
import { type ModelSubject, openSubject } from "../../chat/subject.js";
import type { Problem } from "../../data/problem.js";
import { type EvaluateOptions as Asked, type Evaluation, evaluate } from "../../eval/evaluate.js";
import { evaluatePredictions } from "../../eval/predictions.js";
import { checkNotReplaced } from "../../eval/write.js";
import {
  type EvaluateOptions,
  type EvaluateSettings,
  evaluationJob,
  finishEvaluation,
  protocolFor,
  startEvaluation,
} from "../../run/commands/evaluate.js";
import type { Config } from "../../run/config/config.js";
import { namedTask, refuseAgent } from "../../run/task.js";
import { judgesOf } from "../../scoring/judges/report.js";
import type { Scorer } from "../../scoring/scorer.js";
import { InputError } from "../../support/errors.js";
import { type Observer, problemProgress } from "../../support/observer.js";
import { stopwatch } from "../../support/time.js";
import { validated } from "../../support/validate.js";
import { openRewards } from "../rewards.js";
import type { Task } from "../task.js";
import { entryOf } from "./entry.js";
import { earlierFiles, removeFiles, writeOfficialFiles } from "./official-files.js";
import {
  answeredProblems,
  completionOf,
  protocolOfResults,
  readResults,
  recordedProtocol,
  resultFiles,
  type StoredResults,
  storedResult,
} from "./predictions.js";
import { readBfcl } from "./problems.js";
import { CATEGORIES, type Protocol, protocolOf } from "./settings.js";
import { type BfclEvaluation, type BfclSummary, breakdownOf, scoreOf } from "./summary.js";
import { bfclTask } from "./task.js";

/** A model, or the path of an official result file or of a folder of them. */
export type BfclSubject = ModelSubject | { predictions: string };

const stageSize = z.union([z.int().positive(), z.literal("all")], { error: 'must be a number of problems, or "all"' });
const sizeOf = (stage: number | "all") => (stage === "all" ? Infinity : stage);

const runOptions = z
  .strictObject({
    /** Only these of the data's categories. */
    categories: z.array(z.enum(CATEGORIES)).min(1).readonly().optional(),
    /** How many problems are done after each stage, such as `[5, 50, "all"]`. */
    stages: z
      .array(stageSize)
      .min(1)
      .refine((stages) => stages.every((stage, i) => i === 0 || sizeOf(stage) > sizeOf(stages[i - 1]!)), "must grow")
      .readonly()
      .optional(),
    /** The next stage starts only if the accuracy so far is above this: by default 0.8. */
    threshold: z.number().min(0).lt(1).optional(),
    /** Scores predictions that lack some of a category's problems. */
    partial: z.boolean().optional(),
  })
  .refine(({ stages, threshold }) => stages || threshold === undefined, "a threshold needs stages. Add them");

type RunOptions = z.output<typeof runOptions>;
export type BfclOptions = EvaluateOptions & RunOptions;

const THRESHOLD = 0.8;

interface Work extends RunOptions {
  problems: Problem[];
  config: Config;
  input: EvaluateSettings;
  observer: Observer;
  signal: AbortSignal | undefined;
}

interface BfclAnswers extends Evaluation {
  protocol: Protocol;
  stages?: BfclSummary["bfcl"]["stages"];
  stored?: StoredResults;
}

const absentCategory = (problems: readonly Problem[], { categories }: RunOptions) =>
  categories?.find((category) => !problems.some((problem) => entryOf(problem).category === category));

async function readProblems(config: Config, options: RunOptions): Promise<Problem[]> {
  const source = config.data.test;
  if (source === null || source.length === 0)
    throw new InputError(
      "BFCL needs its data. Give its folder, or a category's question file, as --data or data.test.",
    );
  const rows =
    typeof source === "string" ? source : source.map((row, i) => ({ row, origin: `data.test row ${i + 1}` }));
  const problems = await readBfcl(rows, protocolOf(config.bfcl));
  const absent = absentCategory(problems, options);
  if (absent) throw new InputError(`The data has no problem of the category ${absent}. Give the folder that has it.`);
  return problems.filter((problem) => options.categories?.includes(entryOf(problem).category) ?? true);
}

async function withScorer<T>(
  task: Task,
  { config, problems, subject, observer, signal }: Work & { subject?: ModelSubject },
  work: (scorer: Scorer) => Promise<T>,
): Promise<T> {
  const scorer = await openRewards(config, task, {
    problems,
    subject,
    observer,
    signal,
  });
  return work(scorer).finally(scorer.close);
}

/** `replaced` are the official files that this evaluation takes the place of. */
async function scoreResults(path: string, work: Work, replaced: readonly string[]): Promise<BfclAnswers> {
  const { config, partial = false } = work;
  if (work.stages) throw new InputError("Stages save a model's time, and predictions take none. Leave the stages out.");
  const stored = await readResults(validated(z.string("must be a path"), path, "evaluateBfcl: predictions"));
  checkNotReplaced(resultFiles(path), replaced);
  const problems = answeredProblems(work.problems, stored, partial);
  const absent = absentCategory(problems, work);
  if (absent && !partial)
    throw new InputError(`${path} has no result of ${absent}. Add them, or leave that category out.`);
  const protocol = protocolOf(config.bfcl, (await recordedProtocol(path)) ?? protocolOfResults(problems, stored));
  const task = bfclTask(config.prompt, protocol, (problem) => storedResult(stored, problem));
  const completions = problems.map((problem) => completionOf(storedResult(stored, problem)));
  const evaluation = await withScorer(task, { ...work, problems }, (scorer) =>
    evaluatePredictions({ task, scorer, problems, completions, settings: config.eval }),
  );
  return { ...evaluation, protocol, stored };
}

/** Each stage asks only the problems that the earlier ones have not. */
async function inStages(asked: Asked, { stages, threshold = THRESHOLD, observer }: Work) {
  const sizes = new Set(stages!.map((stage) => Math.min(sizeOf(stage), asked.problems.length)));
  const [elapsed, usage, records] = [stopwatch(), asked.model.meter?.(), asked.scorer.judges?.meter()];
  const scores = [];
  let evaluation: Evaluation | undefined;
  for (const size of sizes) {
    evaluation = await evaluate({ ...asked, problems: asked.problems.slice(0, size), earlier: evaluation?.samples });
    const score = scoreOf(evaluation.samples);
    scores.push(score);
    observer.info?.(`Stage ${scores.length}: ${score.correct} of ${score.total} right.`);
    if (score.accuracy <= threshold) break;
  }
  const { samples, summary } = evaluation!;
  const stopped = scores.length < sizes.size;
  const costs = { seconds: elapsed(), ...judgesOf(samples, records?.()), ...(usage && { usage: usage() }) };
  return { samples, summary: { ...summary, ...costs }, stages: { scores, threshold, stopped } };
}

async function askModel(subject: ModelSubject, work: Work): Promise<BfclAnswers> {
  const { config, input, observer, signal } = work;
  if (work.partial) throw new InputError("--partial is for predictions. Leave it out.");
  const problems = work.problems.slice(0, input.eval?.max_samples ?? undefined);
  const opened = await openSubject(subject, observer);
  const protocol = protocolFor(subject, config);
  const prompt = { ...config.prompt, ...opened.files?.defaults, ...input.prompt };
  const task = bfclTask(prompt, protocol);
  const settings = { ...config.eval, max_samples: null };
  const onProgress = problemProgress(observer, "evaluate");
  const used = { ...config, prompt };
  const evaluation = await withScorer(task, { ...work, config: used, problems, subject }, (scorer) =>
    opened.lend(evaluationJob(task, problems, used, signal, scorer.judges?.memory), (model) => {
      const asked = { model, task, scorer, problems, settings, seed: config.seed, onProgress };
      return work.stages ? inStages(asked, work) : evaluate(asked);
    }),
  );
  return { ...evaluation, protocol };
}

/** The work of `evaluateBfcl`, which loads this file when it is called. */
export async function runBfcl(
  subject: BfclSubject,
  input: EvaluateSettings,
  { out, observer = {}, signal, ...rest }: BfclOptions,
): Promise<BfclEvaluation> {
  const own = validated(runOptions, rest, "evaluateBfcl");
  const config = await startEvaluation(subject, { ...input, task: "bfcl" }, { out }, "evaluateBfcl");
  namedTask(config);
  refuseAgent("bfcl", config);
  const replaced = out === undefined ? [] : await earlierFiles(out);
  const problems = await readProblems(config, own);
  const work = { ...own, problems, config, input, observer, signal };
  const { samples, summary, protocol, stages, stored } = await ("predictions" in subject
    ? scoreResults(subject.predictions, work, replaced)
    : askModel(subject, work));
  const bfcl = { ...protocol, ...breakdownOf(samples, problems), ...(stages && { stages }) };
  const model = "model" in subject ? subject.model : undefined;
  const evaluation = { summary: { ...summary, ...(model && { model }), bfcl }, samples };
  signal?.throwIfAborted();
  // The summary says which official files are ours, so it goes after the old ones and before the new.
  if (out !== undefined) await removeFiles(await earlierFiles(out));
  await finishEvaluation(evaluation, { out, observer });
  if (out !== undefined) await writeOfficialFiles(out, evaluation, { problems, stored });
  return evaluation;
}
