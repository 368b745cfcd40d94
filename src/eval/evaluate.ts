import type { ChatModel } from "../chat/chat-model.js";
import type { Problem } from "../data/problem.js";
import { column, missingColumn } from "../data/row.js";
import { judgesOf } from "../scoring/judges/report.js";
import type { Scorer } from "../scoring/scorer.js";
import { InputError } from "../support/errors.js";
import { stopwatch } from "../support/time.js";
import { rollGroup } from "../tasks/group.js";
import { hasFault, type Sample, sampleOf } from "../tasks/sample.js";
import type { Task } from "../tasks/task.js";
import type { EvalSettings } from "./settings.js";
import { type Summary, summarize } from "./summary.js";

export interface Evaluation {
  summary: Summary;
  /** In the order of the problems. */
  samples: Sample[];
}

export interface EvaluateOptions {
  model: ChatModel;
  task: Task;
  scorer: Scorer;
  /** The first `settings.max_samples` of them are evaluated. */
  problems: readonly Problem[];
  settings: EvalSettings;
  seed: number;
  /** Samples that an interrupted evaluation had finished. Their problems are not asked again. */
  earlier?: readonly Sample[];
  /** Not called for a sample with a fault, which is worth asking for again. */
  onSample?: (sample: Sample) => void;
  /** Called at the start, and as each problem is finished. */
  onProgress?: (done: number, total: number) => void;
}

export function evaluatedProblems(problems: readonly Problem[], settings: EvalSettings): Problem[] {
  return problems.slice(0, settings.max_samples ?? undefined);
}

/** A warning, if some completions were emptied or got no reward, or some episodes met a fault. */
export function rewardFailures({ samples, summary }: Evaluation): string | undefined {
  const faulty = samples.find(({ episode }) => episode?.fault);
  const failed = samples.find(({ reward, episode }) => reward === null && !episode?.fault);
  const broken = samples.find(({ episode }) => episode?.failure);
  const warnings = [
    summary.emptied &&
      `${summary.emptied} of ${summary.total} answers were emptied by the token limit, and score as no answer. ` +
        "Raise eval.max_new_tokens",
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
    const advice = 'Fix the row, or set eval.metric to "reward".';
    throw new InputError(`${problem.origin}: ${settings.metric} cannot be measured, as ${why}. ${advice}`);
  }
}

/** Answers each problem greedily, and `settings.k - 1` more times by sampling. */
export async function evaluate(options: EvaluateOptions): Promise<Evaluation> {
  const { model, task, scorer, settings, seed, onProgress } = options;
  const problems = evaluatedProblems(options.problems, settings);
  checkEvaluable({ task, problems, settings });

  const [elapsed, usage, records] = [stopwatch(), model.meter?.(), scorer.judges?.meter()];
  const shared = {
    model,
    task,
    scorer,
    maxNewTokens: settings.max_new_tokens,
    startKey: [seed, "eval"],
    training: false,
  };
  const earlier = new Map(options.earlier?.map((sample) => [sample.id, sample]));
  let done = earlier.size;
  onProgress?.(done, problems.length);
  const samples = await Promise.all(
    problems.map(async (problem) => {
      if (earlier.has(problem.id)) return earlier.get(problem.id)!;
      const roll = async (stream: string, size: number, temperature: number) => {
        // A sampled try keeps no reward, so no judge is paid for one.
        const group = { problem, size, temperature, key: [seed, stream], skipsJudges: temperature > 0 };
        return size === 0 ? [] : (await rollGroup({ ...shared, ...group })).episodes;
      };
      const [[greedy], tries] = await Promise.all([
        roll("eval", 1, 0),
        roll("eval-tries", settings.k - 1, settings.temperature),
      ]);
      const sample = sampleOf(problem, greedy!, tries, settings.columns);
      if (!hasFault(sample)) options.onSample?.(sample);
      done++;
      onProgress?.(done, problems.length);
      return sample;
    }),
  );
  const seconds = elapsed();
  const { precision } = model;
  const summary = summarize(samples, { metric: settings.metric, k: settings.k, seconds, precision });
  return { summary: { ...summary, ...judgesOf(samples, records?.()), ...(usage && { usage: usage() }) }, samples };
}
