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
  /** In maths: the reference solution, a line for each step and one for the answer. Files of version 0.1 lack it. */
  solution?: string | null;
  /** The row's other short values, if it has any. */
  columns?: Record<string, string | number | boolean>;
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

/** A longer value is a text of its own, and names no group of problems. */
const LONGEST_COLUMN = 200;

/** What a sample keeps of its problem for analysis. */
export function referenceOf(problem: Problem, isMath: boolean): Pick<Sample, "solution" | "columns"> {
  const columns = Object.entries(problem.row).flatMap(([name, given]) => {
    if (given === null || given === undefined) return [];
    const text = typeof given === "object" ? JSON.stringify(given) : String(given);
    const isKept = text.length <= LONGEST_COLUMN && ![problem.question, problem.writtenAnswer].includes(text.trim());
    return isKept ? [[name, typeof given === "boolean" || Number.isFinite(given) ? given : text]] : [];
  });
  return {
    ...(isMath && { solution: problem.solution }),
    ...(columns.length > 0 && { columns: Object.fromEntries(columns) }),
  };
}

export function sampleOf(problem: Problem, first: Scored, tries: readonly Scored[] = []): Sample {
  const { id, question, answer } = problem;
  const { reply, grade, reward, terms, error } = first;
  return {
    id,
    question,
    answer,
    ...referenceOf(problem, !grade.metrics),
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
