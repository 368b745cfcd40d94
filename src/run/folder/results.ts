/** The content of `results.json`: every stage's outcome. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { DataReport } from "../../data/report.js";
import type { PlanChoices } from "../../engine/sampling/memory-plan.js";
import type { Summary } from "../../eval/summary.js";
import type { FormatName } from "../../export/formats.js";
import type { Written } from "../../export/write.js";
import type { Finding } from "../../report/health.js";
import { formatScore } from "../../report/scores.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { validated } from "../../support/validate.js";
import type { Preference } from "../../train/dpo.js";
import type { SampleFate } from "../../train/self-samples.js";
import {
  POLICIES,
  POLICY_NAMES,
  type Policy,
  STAGES,
  type Stage,
  TRAINING_STAGES,
  type TrainingStage,
} from "../../train/stages.js";

export type { Policy, Stage, TrainingStage };
export { formatScore, POLICIES, POLICY_NAMES, STAGES, TRAINING_STAGES };

/** A validation of one step. DPO's have more figures than the one that they are judged by. */
export interface Check extends Partial<Pick<Preference, "preference_accuracy" | "margin">> {
  step: number;
  value: number;
}

export interface TrainingResult {
  steps: number;
  /** The step whose adapter was kept, and where it is. */
  chosen_step: number;
  adapter: string;
  /** Of that adapter's two files. Version 1 has none. */
  sha256?: string;
  /** At each check: `eval.metric` in a stage that scores replies, and otherwise its loss. */
  validation: Check[];
  /** Of DPO, once it is evaluated: its figures on the pairs that were held out for the test. */
  test_pairs?: Preference & { total: number };
}

export interface ExportResult extends Pick<Written, "dtype" | "reason"> {
  format: FormatName;
  path: string;
}

/** Hashes of what a run stands on besides its config. */
export type Fingerprints = Record<"data" | "base_model" | "reward_code", string> & {
  objective_code?: string;
  pairs?: string;
  /** Of a local teacher that the config learns from. */
  teacher?: string;
  tools?: string;
  /** With what they import. Each is present where there is such code, except in a run of version 1. */
  reward_sources?: string;
  objective_sources?: string;
  tool_sources?: string;
  server_sources?: string;
};

export interface SamplingResult {
  /** The problems that were sampled, and those with a right reply. */
  problems: number;
  solved: number;
  /** What became of the replies. */
  replies: Record<SampleFate, number>;
  /** The kept replies whose final answer was added. */
  answers_added: number;
  /** Of `data/sft-samples.jsonl` and `data/sft-problems.jsonl`. */
  sha256: string;
}

/** For a stage that may build on another: the policy that it started from, and its reference. Where this is absent, it was the latest. */
type Starts = Partial<Record<`${TrainingStage}_start`, Policy>>;

export interface Results extends Starts, Partial<Record<Exclude<TrainingStage, "sft">, TrainingResult>> {
  /** That of its config. `version-1.ts` has what differs. */
  format_version: 1 | 2;
  device: string;
  fingerprints?: Fingerprints;
  /** The earlier run that this one took finished training stages from. */
  from?: { run: string; stages: TrainingStage[] };
  /** The stages that have finished. */
  stages: Partial<Record<Stage, { seconds: number }>>;
  /** The stage that is under way, and its time and validation checks so far. */
  unfinished?: { stage: Stage; seconds: number; validation?: TrainingResult["validation"] };
  plan?: PlanChoices;
  planned_steps?: Partial<Record<TrainingStage, number>>;
  data?: DataReport;
  /** Unless SFT is on the data's solutions: what became of the sampled replies. */
  sampling?: SamplingResult;
  /** Null if no problem had a worked solution. */
  sft?: TrainingResult | null;
  /** `eval.metric`, or what the data made its default. Version 1 has it in its config only. */
  metric?: Summary["metric"];
  /** `eval.metric` on the validation problems. A stage's start and the export are chosen by this. */
  validation: Partial<Record<Policy, number>>;
  /** The same for each problem, where a lead had to be told from noise. Null marks one with no score. */
  validation_scores?: Partial<Record<Policy, (number | null)[]>>;
  test: Partial<Record<Policy, Summary>>;
  sft_below_threshold?: boolean;
  /** The system message that all the training problems share, which exports keep. */
  system?: string | null;
  /** `path`, `dtype` and `reason` are those of the `hf` format, or else of the first. */
  export?: { policy: Policy; step: number | null; formats: ExportResult[] } & Omit<ExportResult, "format">;
  warnings: string[];
  /** What the health checks found. Each message is among the warnings too. */
  health?: Finding[];
  /** The run's id on Weights & Biases. */
  wandb_id?: string;
}

/** What the results of any run have. */
const storedResults = z.looseObject({
  format_version: z.literal([1, 2], { error: "is no version that this rl-train reads" }),
  stages: z.record(z.string(), z.looseObject({ seconds: z.number() })),
  validation: z.looseObject({}),
  test: z.record(z.string(), z.looseObject({ metric: z.string(), score: z.number() })),
  warnings: z.array(z.string()),
});

/** The results of the run in `dir`. Nothing, if it has no such file. */
export async function readResults(dir: string): Promise<Results | undefined> {
  const path = join(dir, RUN_FILES.results);
  if (!existsSync(path)) return undefined;
  const results = await readJsonFile(path);
  validated(storedResults, results, path);
  return results as Results;
}

/** The named stages in the pipeline's order. With no list, the data decides. */
export function parseStages(names: readonly string[] | undefined): Stage[] | undefined {
  if (names === undefined) return undefined;
  if (!Array.isArray(names)) throw new InputError(`stages must be a list, chosen from: ${STAGES.join(", ")}.`);
  const unknown = names.find((name) => !STAGES.includes(name as Stage));
  if (unknown !== undefined || names.length === 0) {
    throw new InputError(`There is no stage ${JSON.stringify(unknown ?? "")}. Choose from: ${STAGES.join(", ")}.`);
  }
  return STAGES.filter((stage) => names.includes(stage));
}

export function trainedPolicies(results: Results): Policy[] {
  return POLICIES.filter((policy) => policy === "base" || results[policy]);
}

export function describePolicy(policy: Policy, step: number | null): string {
  return `the ${POLICY_NAMES[policy]} model${step === null ? "" : ` (step ${step})`}`;
}

/** The scores that the export was chosen by. Nothing, if there was no choice. */
export function describeValidation({ validation }: Results, metric: Summary["metric"]): string | undefined {
  const scores = POLICIES.flatMap((policy) => {
    const score = validation[policy];
    return score === undefined ? [] : `${POLICY_NAMES[policy]} ${formatScore(metric, score)}`;
  });
  return scores.length > 0 ? `Validation ${metric}: ${scores.join(", ")}` : undefined;
}
