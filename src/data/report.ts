import type { Problem } from "./problem.js";

/** What Prepare looks for, and the words that follow a count of rows. */
const FINDINGS = {
  unreadable: "dropped for being unreadable",
  unwanted: "dropped for having only replies that are marked as unwanted",
  empty_side: "dropped for an empty chosen or rejected reply",
  same_sides: "dropped for having the same reply as chosen and as rejected",
  empty_question: "dropped for an empty question",
  missing_answer: "dropped for an empty or missing answer",
  odd_answer: "dropped for an answer of another kind than the rest",
  unreviewed: "dropped for awaiting approval in rl-train review",
  rejected: "dropped for being rejected in review",
  needs_revision: "dropped for needing revision",
  duplicate: "dropped for repeating an earlier question",
  conflicting_duplicate: "dropped for repeating an earlier question with another answer",
  continued: "dropped for being the start of a longer conversation in the data",
  overlap: "dropped from training for being in the test data too",
  shared_turn: "with a turn that is not trained, as a held-out conversation has it too",
  ungraded: "with a reply that marks no answer, which only SFT uses",
  no_solution: "with no worked solution, which SFT skips and GRPO still uses",
} as const;

export type Finding = keyof typeof FINDINGS;

export function isNoteOf(kind: Finding, note: string): boolean {
  return note.includes(FINDINGS[kind]);
}

export interface DataReport {
  /** The rows of each source. `test` is 0 where the test split is taken from the training data. */
  rows_read: { train: number; test: number };
  /** The problems of each split, after `max_samples`. A conversation may pose several. */
  problems: { train: number; validation: number; test: number };
  /** Counts of rows. All but `shared_turn`, `ungraded` and `no_solution` were dropped. */
  findings: Record<Finding, number>;
  /** The most tokens that an example may have, if SFT on the data is among the stages. */
  sft_max_length?: number;
  /** The same for a pair's prompt with either reply, in DPO. */
  dpo_max_length?: number;
  /** If the config has preference pairs: their rows, those of each split before any limit, and what was dropped. */
  pairs?: { rows_read: number; findings: Record<Finding, number> } & DataReport["problems"];
  /** Present if most training rows have a reply that thinks. SFT on those turns `prompt.thinking` on. */
  replies_think?: true;
  /** A sentence for each thing that the user should know. */
  notes: string[];
}

/** A sentence on the problems' splits, and one on those of any pairs. */
export function describeSplits({ problems, pairs }: DataReport): string[] {
  const line = ({ train, validation, test }: DataReport["problems"], items: string) =>
    `${train} training, ${validation} validation and ${test} test ${items}.`;
  return [line(problems, "problems"), ...(pairs ? [line(pairs, "pairs")] : [])];
}

/** Counts the rows behind each finding, and says where the first one is. */
export class Findings {
  readonly #found = new Map<Finding, { count: number; first: Problem }>();

  add(kind: Finding, problem: Problem): void {
    const found = this.#found.get(kind) ?? { count: 0, first: problem };
    found.count++;
    this.#found.set(kind, found);
  }

  summary(): Pick<DataReport, "findings" | "notes"> {
    const findings = {} as Record<Finding, number>;
    const notes: string[] = [];
    for (const kind of Object.keys(FINDINGS) as Finding[]) {
      const { count = 0, first } = this.#found.get(kind) ?? {};
      findings[kind] = count;
      if (!first) continue;
      const where = first.unusable?.kind === "unreadable" ? first.unusable.message.replace(/\.$/, "") : first.origin;
      notes.push(
        count === 1 ? `1 row ${FINDINGS[kind]} (${where}).` : `${count} rows ${FINDINGS[kind]} (such as ${where}).`,
      );
    }
    return { findings, notes };
  }
}
