/** What the page is given. Every string in it is text, and is never read as markup. */

import type { AnalysisSummary } from "../../eval/analysis/analyze.js";
import type { Difference } from "../../eval/analysis/compare.js";
import type { Level } from "../../eval/analysis/groups.js";
import type { Policy, TrainingStage } from "../../train/stages.js";

export interface Point {
  x: number;
  y: number;
  /** Where the point is the mean of several steps: their range. */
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

export interface TestReply {
  completion: string;
  /** Of an episode. The completion is its last reply. */
  turns?: Turn[];
  predicted: string | null;
  correct: boolean | null;
  reward: number | null;
  tokens: number | null;
  /** What each judge said, with a line for each reason. */
  verdicts?: { headline: string; reasons: string }[];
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
  step: number;
  id: string;
  question: string;
  answer: string | null;
  samples: {
    completion: string;
    turns?: Turn[];
    tokens: number;
    finish_reason: string;
    reward: number | null;
    reward_terms: Record<string, number | null>;
    reward_error?: string;
    advantage: number | null;
  }[];
}

export interface ReportData {
  name: string;
  model: string;
  device: string;
  /** As an ISO time. */
  writtenAt: string;
  /** Whether the run was going on then, and so will write the page again. */
  isLive: boolean;
  status: { text: string; tone: "good" | "warn" };
  stages: { name: string; state: "done" | "begun" | "not run"; seconds?: number }[];
  /** What was exported and why, or a benchmark's notes. */
  outcome?: string;
  /** The health checks' findings, and the run's other warnings. A lone evaluation has no checks. */
  warnings?: { where: string; message: string }[];
  tests?: Tests;
  /** Each training stage that has begun. */
  training: { stage: Curve["stage"]; note: string; lastStep: number; curves: Curve[] }[];
  groups: Group[];
  /** Of a run, as JSON text. */
  config?: string;
}
