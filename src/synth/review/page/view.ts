import type { Quality } from "../../quality.js";
import type { ReviewedProblem } from "../review.js";

/** What the page is sent for each problem that it shows. */
export interface View {
  file: string;
  /** From 1. */
  number: number;
  problem: ReviewedProblem;
  /** The judge's mean score. */
  judged: { score: number; passes: boolean } | null;
  /** The first letter of each problem's standing. */
  marks: string;
  quality: Omit<Quality, "topics">;
}
