/**
 * The training stages, from the earliest. Each has a section of the config, a policy and a folder of its name, and is
 * followed by its evaluation. A run's folder, results, resuming, report, export and sweeps all go by this table.
 */
import type { SftSettings } from "./sft.js";

interface Sections {
  sft: Pick<SftSettings, "source">;
}

interface StageDefinition {
  /** For people. */
  name: string;
  /** Whether it scores replies, and so is validated by `eval.metric`. Otherwise it is validated by its loss. */
  isRewarded(config: Sections): boolean;
}

export const TRAINING = {
  sft: { name: "SFT", isRewarded: ({ sft }) => sft.source !== "data" },
  dpo: { name: "DPO", isRewarded: (_) => false },
  grpo: { name: "GRPO", isRewarded: (_) => true },
} satisfies Record<string, StageDefinition>;

export type TrainingStage = keyof typeof TRAINING;
export const TRAINING_STAGES = Object.keys(TRAINING) as readonly TrainingStage[];
/** Matches the name of any, for patterns of config keys. */
export const ANY_TRAINING = `(${TRAINING_STAGES.join("|")})`;

export type Policy = "base" | TrainingStage;
/** From earliest to latest. */
export const POLICIES: readonly Policy[] = ["base", ...TRAINING_STAGES];
export const POLICY_NAMES = Object.fromEntries(
  POLICIES.map((policy) => [policy, policy === "base" ? policy : TRAINING[policy].name]),
) as Record<Policy, string>;

export type Stage = "prepare" | TrainingStage | `eval-${TrainingStage}` | "export";

/** The whole pipeline around some of the training stages. */
export function stagesWith(training: readonly TrainingStage[]): Stage[] {
  const ordered = TRAINING_STAGES.filter((stage) => training.includes(stage));
  return ["prepare", ...ordered.flatMap((stage) => [stage, `eval-${stage}`] as const), "export"];
}

export const STAGES: readonly Stage[] = stagesWith(TRAINING_STAGES);

export function isTrainingStage(name: string): name is TrainingStage {
  return Object.hasOwn(TRAINING, name);
}

/** The training stages that may build on a policy. */
export function stagesAfter(policy: Policy): TrainingStage[] {
  return TRAINING_STAGES.slice(POLICIES.indexOf(policy));
}
