import { z } from "zod";
import { ENDINGS, type Transcript } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import type { Failure, Grade, Metrics } from "../scoring/grade.js";
import type { JudgeResult } from "../scoring/judges/report.js";
import type { Completion } from "../scoring/reward.js";
import type { Score } from "../scoring/scorer.js";

/** A line of `samples.jsonl`. Nothing in it depends on time. Null marks what is unknown or does not apply. */
export interface Sample {
  id: string;
  question: string;
  /** The reference answer. */
  answer: string | null;
  /** In maths: the reference solution, a line for each step and one for the answer. Older files lack it. */
  solution?: string | null;
  /** The row's short values other than its question, or those of them that `eval.columns` names. */
  columns?: Record<string, string | number | boolean>;
  /** Of several turns, the last reply. */
  completion: string;
  /** With tools or an environment. */
  episode?: Transcript;
  /** The answer that the completion gives. */
  predicted: string | null;
  correct: boolean | null;
  /** What is wrong with the reply, where the task can tell. */
  failure?: Failure;
  /** Outside maths. */
  metrics?: Metrics;
  /** In maths, like the next three: the marked answer, or else the last number. */
  lenient_predicted?: string | null;
  lenient_correct?: boolean | null;
  absolute_error?: number | null;
  steps?: number;
  /** With the `keywords` reward. */
  missing_keywords?: string[];
  tokens: number | null;
  finish_reason: Completion["finishReason"];
  reward: number | null;
  reward_terms: Record<string, number | null>;
  reward_error?: string;
  /** Why the model gave no reply. Such a sample counts in no score. */
  request_error?: string;
  /** What each judge said, by its term. */
  judgements?: Record<string, JudgeResult>;
  /** The sampled tries, where k > 1. */
  tries?: Pick<Sample, "completion" | "predicted" | "correct" | "episode">[];
}

const messages = z.array(
  z.object({
    role: z.string(),
    content: z.string(),
    tool_calls: z.array(z.object({ name: z.string(), arguments: z.record(z.string(), z.unknown()) })).optional(),
  }),
);
/** What is read of an episode in a file. */
export const storedEpisode = z.object({
  prompt: messages,
  messages,
  others: z.array(z.object({ prompt: messages, messages })).optional(),
  ending: z.enum(ENDINGS),
});

type Kept = readonly string[] | null;
export type Scored = Omit<Score, "total"> & { reply: Completion; reward: number | null };

function tryOf({ reply, grade }: Scored) {
  const episode = reply.transcript;
  return { completion: reply.text, ...(episode && { episode }), predicted: grade.answer, correct: grade.correct };
}

function measuresOf({ metrics, lenientAnswer, lenientCorrect, error, steps }: Grade) {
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

/** A cell that may name a group: a number, a boolean, a date, one short line, or a short list of such. */
function groupName(cell: unknown): string | number | boolean | undefined {
  if (typeof cell === "boolean" || Number.isFinite(cell)) return cell as number | boolean;
  const isPlain = (value: unknown) => ["string", "number", "boolean", "bigint"].includes(typeof value);
  const values = Array.isArray(cell) ? cell : [cell instanceof Date ? cell.toJSON() : cell];
  const text = values.every(isPlain) ? values.join(", ").trim() : "";
  return text === "" || text.length > LONGEST_COLUMN || text.includes("\n") ? undefined : text;
}

/** What a sample keeps of its problem for analysis. `kept` names the columns, in any letter case, and null is all. */
export function referenceOf(
  problem: Problem,
  isMath: boolean,
  kept: Kept = null,
): Pick<Sample, "solution" | "columns"> {
  const columns = Object.entries(problem.row)
    .filter(([name]) => kept?.some((each) => each.trim().toLowerCase() === name.trim().toLowerCase()) ?? true)
    .map(([name, cell]) => [name, groupName(cell)])
    .filter(([, value]) => value !== undefined && value !== problem.question);
  return {
    ...(isMath && { solution: problem.solution }),
    ...(columns.length > 0 && { columns: Object.fromEntries(columns) }),
  };
}

export function sampleOf(problem: Problem, first: Scored, tries: readonly Scored[] = [], kept: Kept = null): Sample {
  const { id, question, answer } = problem;
  const { reply, grade, reward, terms, error, judgements } = first;
  return {
    id,
    question,
    answer,
    ...referenceOf(problem, !grade.metrics, kept),
    ...tryOf(first),
    ...(grade.failure && { failure: grade.failure }),
    ...measuresOf(grade),
    ...first.notes,
    tokens: reply.tokenCount,
    finish_reason: reply.finishReason,
    reward,
    reward_terms: terms,
    ...(error !== undefined && { reward_error: error }),
    ...(judgements && { judgements: judgements as Sample["judgements"] }),
    ...(tries.length > 0 && { tries: tries.map(tryOf) }),
  };
}

/** Whether a sample has no reply to score: its request failed, or its episode did for a reason of ours. */
export function isUnscored({ episode, request_error }: Pick<Sample, "episode" | "request_error">): boolean {
  return request_error !== undefined || episode?.ending === "fault";
}

/** Whether that holds for a sample or for one of its tries. It is then worth asking for again. */
export function hasFault(sample: Sample): boolean {
  return [sample, ...(sample.tries ?? [])].some(isUnscored);
}
