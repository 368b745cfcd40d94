/** What the page is given. Every string in it is text, and is never read as markup. */

import type { AnalysisSummary } from "../../eval/analysis/analyze.js";
import type { Difference } from "../../eval/analysis/compare.js";
import type { Level } from "../../eval/analysis/groups.js";
import type { Policy, TrainingStage } from "../../train/stages.js";

export interface Point {
  x: number;
  y: number;
  /** Where the point is the mean of several steps: the first and the last, and the range of their values. */
  steps?: [first: number, last: number];
  low?: number;
  high?: number;
}

export interface Series {
  label: string;
  points: Point[];
  /** Validation checks are drawn as they are, and the steps of training are smoothed. */
  isChecks?: boolean;
}

export interface Curve {
  stage: TrainingStage;
  title: string;
  note: string;
  isShare?: boolean;
  series: Series[];
}

/** A policy that has been tested. */
export interface Tested {
  policy: Policy;
  name: string;
  score: string;
  /** What the score is of, and how sure it is. */
  detail: string;
  /** Against each earlier policy. */
  changes: { verdict: Difference["verdict"]; headline: string; detail: string }[];
  analysis: AnalysisSummary;
}

/** A message of an episode. */
export interface Turn {
  /** `model`, `environment`, a tool's name, or with a user's agent a role or `prompt`. */
  speaker: string;
  kind: "prompt" | "reply" | "result" | "error";
  text: string;
}

/** What a judge said, with a line for each reason. */
export interface Verdict {
  headline: string;
  reasons: string;
}

export interface TestReply {
  completion: string;
  /** Of an episode. The completion is its last reply. */
  turns?: Turn[];
  predicted: string | null;
  correct: boolean | null;
  reward: number | null;
  tokens: number | null;
  verdicts?: Verdict[];
  /** Of a wrong answer. */
  error?: { category: string; evidence: string; falseStep?: { start: number; end: number } };
}

export interface TestProblem {
  id: string;
  question: string;
  answer: string | null;
  solution?: string;
  level: Level | null;
  /** One for each of `Tests.policies`. */
  replies: TestReply[];
}

export interface Tests {
  policies: Tested[];
  /** A heading row, and a row for each policy. */
  table: string[][];
  /** A benchmark's scores by its own groups of problems, after a heading row. */
  breakdown?: string[][];
  /** What each judge found and cost, and what an endpoint did. */
  calls: string[];
  /** The first of the `total` problems. */
  problems: TestProblem[];
  total: number;
}

/** A line of `rollouts.jsonl`, with each episode as turns. */
export interface Group {
  /** Its place in that file, from 1. */
  number: number;
  step: number;
  id: string;
  question: string;
  answer: string | null;
  /** Why the best completion won. */
  why: string;
  /** Best first. */
  samples: {
    completion: string;
    turns?: Turn[];
    tokens: number;
    reward: number | null;
    reward_terms: Record<string, number | null>;
    advantage: number | null;
    verdicts?: Verdict[];
    /** Why it was left out of training, or earned less than its text would. */
    notes: string[];
  }[];
}

export interface GroupLog {
  /** The groups in `rollouts.jsonl`. */
  total: number;
  weights: [term: string, weight: number][];
  /** Which groups the file and the page leave out. */
  note: string;
}

export interface ReportData {
  name: string;
  model: string;
  device: string;
  /** As an ISO time. */
  writtenAt: string;
  /** What was exported and why, or a benchmark's notes. */
  outcome?: string;
  /** The health checks' findings, and the run's other warnings. A lone evaluation has no checks. */
  warnings?: { where: string; message: string }[];
  tests?: Tests;
  /** Each training stage that has begun. */
  training: { stage: Curve["stage"]; note: string; lastStep: number; curves: Curve[] }[];
  groups: Group[];
  groupLog?: GroupLog;
  /** Of a run, as JSON text. */
  config?: string;
}
