import type { Usage } from "../chat/remote/calls.js";
import { type EpisodeStats, episodeStats } from "../chat/transcript.js";
import type { Precision } from "../engine/device/open.js";
import type { Metrics } from "../scoring/grade.js";
import { emptiness } from "../scoring/judges/item.js";
import type { JudgeSummary } from "../scoring/judges/report.js";
import { InputError } from "../support/errors.js";
import { known, meanOfKnown, sum } from "../support/numbers.js";
import { type Interval, meanInterval, wilsonInterval } from "../support/statistics.js";
import type { MathSummary } from "../tasks/maths/summary.js";
import { hasFault, isUnscored, type Sample } from "../tasks/sample.js";
import type { Conditions } from "./conditions.js";
import type { EvalSettings } from "./settings.js";

/** The content of `summary.json`. Shares run from 0 to 1. Null marks what is unknown or does not apply. */
export interface Summary extends Partial<MathSummary> {
  metric: NonNullable<EvalSettings["metric"]>;
  /** The value of `metric`. */
  score: number;
  total: number;
  /** Present if the problems are a sample: how many there were. */
  sampled_from?: number;
  /** Present if the model gave no reply to some problems: how many. They count in `total`, and in no score. */
  failed_requests?: number;
  correct: number | null;
  /** The share of right answers. */
  accuracy: number | null;
  /** The 95% Wilson interval of `accuracy`. */
  accuracy_interval: [low: number, high: number] | null;
  /** Outside maths: the mean of each of the task's metrics. */
  metrics?: Metrics;
  k: number;
  /** The share of problems with a right answer among the greedy try and the k - 1 sampled ones. One with a fault in any try is left out. */
  accuracy_at_k: number | null;
  cut_off_share: number | null;
  /** Present if the token limit left nothing of some answers, or only thinking: how many. */
  emptied?: number;
  mean_tokens: number | null;
  /** Over the completions that have a reward. */
  mean_reward: number | null;
  /** Present if the metric is the reward: the 95% interval of `mean_reward`. */
  reward_interval?: Interval | null;
  /** Each term's mean before its weight. */
  reward_terms: Record<string, number | null>;
  /** The completions that have no reward. */
  reward_failures: number;
  /** With tools or an environment. Episodes with a fault count in `total`, and in no score. */
  episodes?: EpisodeStats;
  /** That of the model's weights, if it ran on our own engine. */
  precision?: Precision;
  /** What each judge found and cost, by its term. */
  judges?: Record<string, JudgeSummary>;
  /** Of the calls to an evaluated endpoint. */
  usage?: Usage;
  /** The model that answered, where it was named outside a run. */
  model?: string;
  /** Outside a run, what the scores depend on besides the model and its prompt. */
  conditions?: Conditions;
  /** The time to get and score every reply. */
  seconds: number | null;
}

function meanMetrics(samples: readonly Sample[]): Metrics {
  const names = new Set(samples.flatMap(({ metrics }) => Object.keys(metrics ?? {}) as (keyof Metrics)[]));
  return Object.fromEntries(
    [...names].map((name) => [name, meanOfKnown(samples.map(({ metrics }) => metrics?.[name]))]),
  );
}

function isEmptied({ completion, finish_reason }: Sample): boolean {
  return finish_reason === "length" && emptiness(completion, finish_reason) !== undefined;
}

function rewardInterval(rewards: readonly number[]): Interval | null {
  if (rewards.length === 0) return null;
  const areSuccesses = rewards.every((reward) => reward === 0 || reward === 1);
  return areSuccesses ? wilsonInterval(sum(rewards), rewards.length) : meanInterval(rewards);
}

/** Sums up one or more samples. Where the metric has no value, the score is `orElse`, or it is an InputError. */
export function summarize(
  all: readonly Sample[],
  run: Pick<Summary, "metric" | "k" | "seconds" | "precision">,
  orElse: number | null = null,
): Summary {
  const episodes = episodeStats(all.map(({ episode }) => episode));
  const samples = all.filter((sample) => !isUnscored(sample));
  const failed = all.filter(({ request_error }) => request_error !== undefined);
  if (samples.length === 0 && orElse === null) {
    const { id, request_error, episode } = all[0]!;
    const what = failed.length > 0 ? "No problem got a reply" : "Every episode met a fault";
    throw new Error(`${what}. The first, ${id}: ${request_error ?? episode!.fault}`);
  }
  type Field = (sample: Sample) => number | boolean | null;
  const average = (field: Field) => meanOfKnown(samples.map(field));

  const graded = known(samples.map((sample) => sample.correct));
  const correct = graded.filter(Boolean).length;
  const accuracy = average((sample) => sample.correct);
  const reward = average((sample) => sample.reward);
  const metrics = meanMetrics(samples);
  const score = { accuracy, reward, ...metrics }[run.metric] ?? orElse;
  if (score === null) {
    throw new InputError(`eval.metric is "reward", but no completion got one: ${samples[0]!.reward_error}.`);
  }
  const emptied = samples.filter(isEmptied).length;
  const terms = [...new Set(samples.flatMap((sample) => Object.keys(sample.reward_terms)))];
  return {
    metric: run.metric,
    score,
    total: all.length,
    ...(failed.length > 0 && { failed_requests: failed.length }),
    correct: accuracy === null ? null : correct,
    accuracy,
    accuracy_interval: accuracy === null ? null : wilsonInterval(correct, graded.length),
    ...(all[0]!.metrics && { metrics }),
    k: run.k,
    accuracy_at_k: average((sample) =>
      hasFault(sample) ? null : sample.tries?.some((one) => one.correct) || sample.correct,
    ),
    cut_off_share: average((sample) => sample.finish_reason && sample.finish_reason === "length"),
    ...(emptied > 0 && { emptied }),
    mean_tokens: average((sample) => sample.tokens),
    mean_reward: reward,
    ...(run.metric === "reward" && { reward_interval: rewardInterval(known(samples.map((sample) => sample.reward))) }),
    reward_terms: Object.fromEntries(
      terms.map((name) => [name, average((sample) => sample.reward_terms[name] ?? null)]),
    ),
    reward_failures: samples.filter((sample) => sample.reward === null).length,
    ...(episodes && { episodes }),
    ...(run.precision && { precision: run.precision }),
    seconds: run.seconds,
  };
}

/** How many problems were evaluated, such as "200 of 500" where they are a sample. */
export function describeTotal({ total, sampled_from }: Pick<Summary, "total" | "sampled_from">): string {
  return sampled_from === undefined ? `${total}` : `${total} of ${sampled_from}`;
}
