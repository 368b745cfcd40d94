/** The one evaluation: problems, then their answers, asked or stored, then their scores, then the summary. */
import pLimit from "p-limit";
import type { Problem } from "../data/problem.js";
import { column, missingColumn } from "../data/row.js";
import { judgesOf } from "../scoring/judges/report.js";
import { InputError } from "../support/errors.js";
import { largest } from "../support/numbers.js";
import { stopwatch } from "../support/time.js";
import type { ExamRules } from "../tasks/exam.js";
import { isUnscored, type Sample } from "../tasks/sample.js";
import { fixedSample } from "../tasks/selection.js";
import { type AnswerOptions, answerProblem } from "./answers.js";
import type { EvalSettings } from "./settings.js";
import { type Summary, summarize } from "./summary.js";

export interface Evaluation {
  summary: Summary;
  /** In the order of the problems. */
  samples: Sample[];
}

export interface EvaluateOptions extends AnswerOptions, ExamRules {
  /** A model is asked a sample of `settings.max_samples` of them. */
  problems: readonly Problem[];
  /** How many there were, if they are a sample already. */
  sampledFrom?: number;
  /** Called at the start, and as each problem is finished. */
  onProgress?: (done: number, total: number) => void;
}

export function evaluatedProblems(problems: readonly Problem[], settings: EvalSettings): Problem[] {
  return fixedSample(problems, settings.max_samples);
}

const MOST_NAMED = 5;

/** A warning, if some problems got no reply, some completions were emptied or got no reward, or some episodes met a fault. */
export function rewardFailures({ samples, summary }: Evaluation): string | undefined {
  const unanswered = samples.filter(({ request_error }) => request_error !== undefined);
  const names =
    unanswered
      .slice(0, MOST_NAMED)
      .map(({ id }) => id)
      .join(", ") + (unanswered.length > MOST_NAMED ? ", …" : "");
  const faulty = samples.find((sample) => sample.episode && isUnscored(sample));
  const failed = samples.find((sample) => sample.reward_error !== undefined && !isUnscored(sample));
  const broken = samples.find(({ episode }) => episode?.failure);
  const warnings = [
    summary.emptied &&
      `${summary.emptied} of ${summary.total} answers were emptied by the token limit, and score as no answer. ` +
        "Raise eval.max_new_tokens",
    unanswered[0] &&
      `${unanswered.length} of ${summary.total} problems got no reply (${names}), and are left out of every score. ` +
        `The first: ${unanswered[0].request_error}`,
    broken &&
      `${summary.episodes!.failed} of ${summary.total} episodes broke a call or a step, and score as no answer. ` +
        `The first: ${broken.episode!.failure}`,
    faulty &&
      `${summary.episodes!.faults} of ${summary.total} episodes met a fault, and are left out of every score. ` +
        `The first: ${faulty.episode!.fault}`,
    failed &&
      `${summary.reward_failures} of ${summary.total} completions got no reward, and are left out of the mean reward. ` +
        `The first: ${failed.reward_error}`,
  ];
  return warnings.filter(Boolean).join(". ") || undefined;
}

/** Refuses problems that the metric cannot be taken on. Call it early to fail before any training. */
export function checkEvaluable({
  task,
  problems,
  settings,
}: Pick<EvaluateOptions, "task" | "problems" | "settings">): void {
  if (problems.length === 0) throw new InputError("There are no problems to evaluate. Give at least one.");
  task.agent?.checkPlayable(problems);
  const unknown = settings.columns?.find((name) => problems.every((problem) => column(problem, name) === undefined));
  if (unknown) throw missingColumn(problems[0]!, unknown, "Take it out of eval.columns.");
  if (settings.metric === "reward") return;
  for (const problem of problems) {
    const why = task.whyUngradable(problem);
    if (why === null) continue;
    const advice = 'Fix the row, or give rewards that need no answer, and set eval.metric to "reward".';
    throw new InputError(
      `${problem.origin}: ${settings.metric ?? "accuracy"} cannot be measured, as ${why}. ${advice}`,
    );
  }
}

/** Enough stored answers to keep a judge or a module busy. With all at once, their unfinished work fills the heap. */
const AT_ONCE = 500;

/** The problems of the last stage that was reached, and their samples. No problem is answered twice. */
async function answerInStages(options: EvaluateOptions, all: readonly Problem[]) {
  const { stages, stored, amend, onProgress } = options;
  // A model batches what waits for it, so it is asked everything at once.
  const inTurn = stored ? pLimit(AT_ONCE) : (work: () => Promise<Sample>) => work();
  const finished = new Map<Problem, Sample>();
  let problems = all;
  const sizes = [...new Set(stages?.sizes.map((size) => Math.min(size, all.length)) ?? [all.length])];
  for (const size of sizes) {
    problems = fixedSample(all, size);
    onProgress?.(finished.size, problems.length);
    const open = problems.filter((problem) => !finished.has(problem));
    await Promise.all(
      open.map(async (problem) => {
        const sample = await inTurn(() => answerProblem(options, problem));
        finished.set(problem, amend?.(sample, problem) ?? sample);
        onProgress?.(finished.size, problems.length);
      }),
    );
    if (!stages?.goesOn([...finished.values()], size === sizes.at(-1))) break;
  }
  return { problems, samples: problems.map((problem) => finished.get(problem)!) };
}

/** Of stored answers, all are scored, and the time is null. */
export async function evaluate(options: EvaluateOptions): Promise<Evaluation> {
  const { model, task, scorer, settings, stored, sampledFrom = options.problems.length } = options;
  const chosen = stored ? options.problems : evaluatedProblems(options.problems, settings);
  checkEvaluable({ task, problems: chosen, settings });
  const [elapsed, usage, records] = [stopwatch(), model?.meter?.(), scorer.judges?.meter()];
  const { problems, samples } = await answerInStages(options, chosen);
  const run = {
    metric: settings.metric ?? "accuracy",
    k: stored ? 1 + largest(samples.map(({ tries = [] }) => tries.length)) : settings.k,
    seconds: stored && !records ? null : elapsed(),
    precision: model?.precision,
  };
  const summary = {
    ...summarize(samples, run, options.needsNoScore ? 0 : null),
    ...(sampledFrom > samples.length && { sampled_from: sampledFrom }),
    ...task.summarize?.(samples, problems),
    ...judgesOf(samples, records?.()),
    ...(usage && { usage: usage() }),
  };
  return { summary, samples };
}
