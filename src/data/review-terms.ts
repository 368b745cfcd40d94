/** The words of a review, which a judge, a person and the review page share. The page runs this in a browser. */

export const CRITERIA = {
  correctness: "The problem is mathematically sound, and the solution and the answer are right.",
  clarity: "The problem is plainly worded, and can be read in only one way.",
  difficulty_match: "The problem is neither easier nor harder than the reference problems.",
  completeness: "The problem gives all that is needed to solve it, and the solution skips no step.",
} as const;

export type Dimension = keyof typeof CRITERIA;
export const DIMENSIONS = Object.keys(CRITERIA) as Dimension[];

export const STATUSES = ["approved", "rejected", "needs_revision"] as const;
export type Status = (typeof STATUSES)[number];
export type Standing = Status | "unreviewed";

export const MAX_COMMENT = 10_000;

export interface Verdict {
  /** Null keeps the scores and the comment of a problem that is not decided yet. */
  status: Status | null;
  scores: Partial<Record<Dimension, number>>;
  comment: string;
}

export const NO_VERDICT: Verdict = { status: null, scores: {}, comment: "" };

export function isSameVerdict(a: Verdict, b: Verdict): boolean {
  const haveSameScores = DIMENSIONS.every((dimension) => a.scores[dimension] === b.scores[dimension]);
  return a.status === b.status && a.comment === b.comment && haveSameScores;
}

/** `needs_revision` as "Needs revision". */
export const titleOf = (term: string): string => term[0]!.toUpperCase() + term.slice(1).replaceAll("_", " ");
