/** What the page and its server tell each other. */
import type { Standing } from "../../../data/review-terms.js";
import type { Quality } from "../../quality.js";
import type { ReviewedProblem } from "../rows.js";

export const SHOWN = ["all", "unreviewed", "approved", "rejected", "needs_revision"] as const;
export const MAX_SEARCH = 500;
/** The code of a refused write whose row has been edited or removed. */
export const GONE = "problem_gone";

export interface Filter {
  standing: (typeof SHOWN)[number];
  search: string;
}

/**
 * `onward` follows a verdict: it is the next unreviewed problem, or simply the next where the filter shows decided ones.
 * `found` follows a change of the filter. `here` and `end` stay at a problem, and past the last.
 */
export const DESTINATIONS = ["here", "end", "next", "previous", "unreviewed", "onward", "found"] as const;

export interface Move {
  to: (typeof DESTINATIONS)[number];
  /** Of the problem that it starts from. The key wins if rows have moved. */
  number: number;
  key?: string;
}

export interface View {
  file: string;
  /** From 1. Past the end, it is that of the problem that was left. */
  number: number;
  /** Null past the end, and where nothing matches the filter. */
  problem: ReviewedProblem | null;
  /** The judge's mean score. */
  judged: { score: number; passes: boolean } | null;
  /** Of the problems that match the search. */
  counts: Record<Filter["standing"], number>;
  /** The problem's place among those that match the filter, from 1, if it is one of them. */
  rank: number | null;
  /** The matches around it. */
  nearby: { number: number; id: string; standing: Standing; excerpt: string }[];
  quality: Omit<Quality, "topics">;
}
