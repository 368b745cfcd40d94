import type { Problem } from "../data/problem.js";
import type { Episode } from "../envs/group.js";
import type { Metrics } from "../envs/task.js";
import type { Completion } from "../rewards/scorer.js";

/** A line of `samples.jsonl`. Nothing in it depends on time. Null marks what is unknown or does not apply. */
export interface Sample {
  id: string;
  question: string;
  /** The reference answer. */
  answer: string | null;
  completion: string;
  /** The answer that the completion gives. */
  predicted: string | null;
  correct: boolean | null;
  /** Outside maths. */
  metrics?: Metrics;
  /** In maths, like the next three: the marked answer, or else the last number. */
  lenient_predicted?: string | null;
  lenient_correct?: boolean | null;
  absolute_error?: number | null;
  steps?: number;
  tokens: number | null;
  finish_reason: Completion["finishReason"];
  reward: number | null;
  reward_terms: Record<string, number | null>;
  reward_error?: string;
  /** The sampled tries, where k > 1. */
  tries?: Pick<Sample, "completion" | "predicted" | "correct">[];
}

type Scored = Omit<Episode, "reply"> & { reply: Completion };

function tryOf({ reply, grade }: Scored) {
  return { completion: reply.text, predicted: grade.answer, correct: grade.correct };
}

function measuresOf({ metrics, lenientAnswer, lenientCorrect, error, steps }: Episode["grade"]) {
  if (metrics) return { metrics };
  return {
    lenient_predicted: lenientAnswer,
    lenient_correct: lenientCorrect,
    absolute_error: error?.absolute ?? null,
    steps,
  };
}

export function sampleOf({ id, question, answer }: Problem, first: Scored, tries: readonly Scored[] = []): Sample {
  const { reply, grade, reward, terms, error } = first;
  return {
    id,
    question,
    answer,
    ...tryOf(first),
    ...measuresOf(grade),
    tokens: reply.tokenCount,
    finish_reason: reply.finishReason,
    reward,
    reward_terms: terms,
    ...(error !== undefined && { reward_error: error }),
    ...(tries.length > 0 && { tries: tries.map(tryOf) }),
  };
}
