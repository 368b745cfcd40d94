/** What a sweep's page is made from. */

export type TrialStatus = "finished" | "stopped" | "unfinished" | "failed";

/** A validation check after `step` of a stage's `steps`. */
export type SweepCheck = { step: number; steps: number; value: number };

export interface RankedTrial {
  /** Among the finished trials. */
  rank: number | null;
  trial: number;
  status: TrialStatus;
  /** Why it failed, or where it was stopped. */
  note: string | null;
  settings: Record<string, unknown>;
  /** The mean of `scores`. Of a stopped trial, its best check, unless that was a loss. */
  score: number | null;
  /** The standard deviation of `scores`, if there are several. */
  deviation: number | null;
  /** For each seed, `eval.metric` on the validation problems, and the step whose adapter had it. */
  scores: number[];
  chosen_steps: number[];
  /** The first seed's checks in the last stage, and what they measure: `loss`, or `eval.metric`. */
  checks: SweepCheck[];
  measure: string | null;
  /** Without the SFT that GRPO starts from. */
  seconds: number;
}

export interface SweepPage {
  name: string;
  about: string;
  metric: string;
  seeds: readonly number[];
  isShare: boolean;
  conclusion: string;
  isWithinNoise: boolean;
  table: string[][];
  trials: RankedTrial[];
  /** `places` has each trial's value in the range, or the index of its label. */
  axes: {
    key: string;
    places: Record<number, number>;
    labels?: string[];
    range?: { least: number; most: number; isLog: boolean };
  }[];
}
