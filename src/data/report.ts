import type { Problem } from "./problem.js";

/** What Prepare looks for, and the words that follow a count of rows. */
const FINDINGS = {
  empty_question: "dropped for an empty question",
  missing_answer: "dropped for an empty or missing answer",
  unreviewed: "dropped for awaiting approval in rl-train review",
  rejected: "dropped for being rejected in review",
  needs_revision: "dropped for needing revision",
  duplicate: "dropped for repeating an earlier question",
  conflicting_duplicate: "dropped for repeating an earlier question with another answer",
  overlap: "dropped from training for being in the test data too",
  no_solution: "with no worked solution, which SFT skips and GRPO still uses",
} as const;

export type Finding = keyof typeof FINDINGS;

export interface DataReport {
  /** The rows of each source. `test` is 0 where the test split is taken from the training data. */
  rows_read: { train: number; test: number };
  /** The problems of each split, after `max_samples`. */
  problems: { train: number; validation: number; test: number };
  /** Counts of rows. All but `no_solution` were dropped. */
  findings: Record<Finding, number>;
  /** A sentence for each thing that the user should know. */
  notes: string[];
}

/** Counts the rows behind each finding, and says where the first one is. */
export function summarizeFindings(
  found: readonly (readonly [Finding, Problem])[],
): Pick<DataReport, "findings" | "notes"> {
  const findings = {} as Record<Finding, number>;
  const notes: string[] = [];
  for (const kind of Object.keys(FINDINGS) as Finding[]) {
    const origins = found.filter(([finding]) => finding === kind).map(([, { origin }]) => origin);
    findings[kind] = origins.length;
    if (origins.length === 1) notes.push(`1 row ${FINDINGS[kind]} (${origins[0]}).`);
    if (origins.length > 1) notes.push(`${origins.length} rows ${FINDINGS[kind]} (such as ${origins[0]}).`);
  }
  return { findings, notes };
}
