/** Decides whether work may be added to a run: nothing finished is replaced, and what it stands on is unchanged. */

import { resumeOption } from "../../support/wording.js";
import { TASK_SECTIONS } from "../../tasks/table.js";
import {
  ANY_TRAINING,
  isTrainingStage,
  POLICY_NAMES,
  STAGES,
  type Stage,
  stagesAfter,
  TRAINING,
  TRAINING_STAGES,
  type TrainingStage,
} from "../../train/stages.js";
import type { Config } from "../config/config.js";
import { storedForm } from "../config/stored.js";
import { type Difference, differences } from "../config/trees.js";
import { usesTeacher } from "../teacher.js";
import type { Fingerprints, Results } from "./results.js";

/** What a run folder holds already. */
export interface Past {
  results: Results;
  /** As `config.json` holds it, with the keys that were added since. */
  config: object;
  /** The training stages that have a checkpoint. */
  checkpointed: readonly TrainingStage[];
}

/** A config, and where they are known yet, the hashes of what it names. */
export interface Now {
  config: Config;
  fingerprints?: Fingerprints;
}

/** The settings of tools, an environment or a rollout. */
export const AGENT_KEYS = ["environment", "rollout", "episode"];
const SHARED_KEYS = [
  "format_version",
  "model",
  "task",
  "data",
  "prompt",
  ...Object.keys(TASK_SECTIONS),
  ...AGENT_KEYS,
  "seed",
  "precision",
];

/** The settings that a stage's outcome stands on, besides the shared ones. */
function keysOf(stage: Stage, config: Config): string[] {
  if (stage === "prepare") return [];
  if (!isTrainingStage(stage)) return ["eval", stage === "export" ? stage : "rewards"];
  const isRewarded = TRAINING[stage].isRewarded(config);
  return [
    "lora",
    stage,
    ...(isRewarded ? ["rewards"] : []),
    ...(isRewarded && config[stage].eval_steps !== null ? ["eval"] : []),
    ...(usesTeacher(config)[stage] ? ["teacher"] : []),
  ];
}
const ALL_KEYS = [...SHARED_KEYS, "lora", ...TRAINING_STAGES, "eval", "rewards", "export", "teacher"];

/** Settings of a stage that alter no result, in a run or in a sweep. */
export const IDLE_KEYS = [
  new RegExp(`^${ANY_TRAINING}\\.(logging_steps|save_steps|save_minutes|keep_activations)$`),
  /^(rewards\.\d+|grpo\.(advantage|loss))\.(timeout_seconds|concurrency|max_failures)$/,
  /^rewards\.\d+\.judge\.(key_env|concurrency|requests_per_minute|timeout_seconds|retries|cache)$/,
  /^teacher\.(key_env|concurrency|requests_per_minute|timeout_seconds|retries|cache)$/,
  /^episode\.(timeout_seconds|concurrency|processes|max_faults|max_tool_errors)$/,
];
/** Besides those: lengths, which are checked as step counts, and paths, whose content is checked. */
const FREE_KEYS = [
  ...IDLE_KEYS,
  new RegExp(`^${ANY_TRAINING}\\.(max_steps|num_epochs)$`),
  /^(model\.(base_model|adapter|chat_template)|(rewards\.\d+|grpo\.(advantage|loss)|environment|rollout)\.module)$/,
  /^(data\.(train|test)|dpo\.data)\b/,
  /^teacher\.adapter$/,
];

/** A training stage cannot come after these: their outcome would no longer follow from it. */
function builtOn(stage: Stage): Stage[] {
  return isTrainingStage(stage) ? [`eval-${stage}`, ...stagesAfter(stage), "export"] : [];
}

function isDone({ results }: Past, stage: Stage): boolean {
  return stage !== "prepare" && stage in results.stages;
}

function isBegun(past: Past, stage: Stage): boolean {
  return isDone(past, stage) || past.checkpointed.includes(stage as TrainingStage);
}

/** Whether the run holds any work that a change of settings could spoil. */
export function hasBegun(past: Past): boolean {
  return keysInUse(past).length > 0;
}

/** Why `stages` cannot run here, as the rest of a sentence about the run. */
export function stageConflict(past: Past, stages: readonly Stage[], resume: boolean): string | undefined {
  const begun = (stage: Stage) => isBegun(past, stage);
  const repeated = stages.find(begun);
  if (repeated && !resume) {
    const isOver = isDone(past, "export") && stages.every((stage) => stage === "prepare" || isDone(past, stage));
    if (isOver) return `has finished, and takes more steps only with ${resumeOption()}`;
    return `has ${isDone(past, repeated) ? "finished" : "begun"} ${repeated}, and goes on with ${resumeOption()}`;
  }
  const unfinished = past.checkpointed.find((stage) => !isDone(past, stage) && !stages.includes(stage));
  if (unfinished) return `has not finished ${unfinished}, and goes on with ${resumeOption()} and that stage`;
  // The first evaluation also tests the base, so it needs no adapter.
  const untrained = TRAINING_STAGES.slice(1).find(
    (stage) => stages.includes(`eval-${stage}`) && !stages.includes(stage) && !begun(stage),
  );
  if (untrained)
    return `has no ${POLICY_NAMES[untrained]} adapter for eval-${untrained}, so needs the ${untrained} stage too`;
  const early = stages.find((stage) => !begun(stage) && builtOn(stage).some(begun));
  return early && `has run ${builtOn(early).find(begun)} without ${early}, which must come first`;
}

export function describeChange({ key, before, now }: Difference): string {
  const shown = (value: unknown) => JSON.stringify(value)?.slice(0, 200) ?? "absent";
  return `${key} was ${shown(before)} and is now ${shown(now)}`;
}

/** The first setting that alters a result and differs between two stored configs. By default, of any stage. */
export function settingsDifference(
  before: object,
  now: object,
  keys: readonly string[] = ALL_KEYS,
): string | undefined {
  // A local teacher's name is a path too.
  const isPath = (key: string) => key === "teacher.model" && !(now as Config).teacher?.endpoint;
  const changed = keys
    .flatMap((key) => differences(Reflect.get(before, key), Reflect.get(now, key), [key]))
    .find(({ key }) => !isPath(key) && !FREE_KEYS.some((free) => free.test(key)));
  return changed && describeChange(changed);
}

function keysInUse(past: Past): string[] {
  const own = STAGES.flatMap((stage) => (isBegun(past, stage) ? keysOf(stage, past.config as Config) : []));
  if (Object.keys({ ...past.results.validation, ...past.results.test }).length > 0) own.push("eval", "rewards");
  return own.length > 0 ? [...SHARED_KEYS, ...own] : [];
}

/** For each fingerprint, the setting that it goes with, and what it is called. */
const CONTENTS: Record<keyof Fingerprints, [key: keyof Config, name: string]> = {
  data: ["data", "the data"],
  pairs: ["dpo", "the pairs"],
  base_model: ["model", "the base model"],
  teacher: ["teacher", "the teacher"],
  tools: ["episode", "the tools, the environment or the rollout"],
  reward_code: ["rewards", "the reward code"],
  objective_code: ["grpo", "the objective code"],
  tool_sources: ["episode", "a function or an imported file of the tools, the environment or the rollout"],
  server_sources: ["episode", "the code of an MCP server"],
  reward_sources: ["rewards", "a function or an imported file of the rewards"],
  objective_sources: ["grpo", "a function or an imported file of the objective"],
};

type Before = Pick<Past, "results" | "config">;

/** The first change under `keys`, to a setting or to the content that it names, as the rest of a sentence about the run. */
export function changeUnder(past: Before, keys: readonly string[], now: Now): string | undefined {
  const changed = settingsDifference(past.config, storedForm(now.config), keys);
  if (changed || !now.fingerprints) return changed && `ran with other settings: ${changed}`;
  for (const [kind, [key, name]] of Object.entries(CONTENTS)) {
    const [was, is] = [past.results.fingerprints, now.fingerprints].map((all) => all?.[kind as keyof Fingerprints]);
    // Version 1 did not look at sources, and a server that is reached by its URL shows none.
    const isUnknown = kind.endsWith("_sources") && !(was && is);
    if (keys.includes(key) && was !== is && !isUnknown)
      return `ran before ${name} changed (SHA-256 ${was?.slice(0, 12)}, now ${is?.slice(0, 12)})`;
  }
  return undefined;
}

/** A change that the work so far does not allow. */
export function conflictWith(past: Past, now: Now): string | undefined {
  return changeUnder(past, keysInUse(past), now);
}

/** The stages whose adapters outlast a change of rewards, so that a new run can take them. */
export const LASTING_STAGES = TRAINING_STAGES.filter((stage) => stage !== "grpo");

/** A change after which such a stage's adapter is not the one that the config describes. What pays a reply is free. */
export function changeToAdapter(past: Before, stage: TrainingStage, now: Now): string | undefined {
  const before = past.config as Config;
  const keys = [...SHARED_KEYS, ...keysOf(stage, before)].filter(
    (key) => ![...AGENT_KEYS, "rewards", "eval"].includes(key),
  );
  const section = { ...now.config[stage], output_dir: before[stage].output_dir };
  return changeUnder(past, keys, { ...now, config: { ...now.config, [stage]: section } });
}

/**
 * Opens a finished training stage again if it is now to take more steps, and forgets the outcomes that followed from
 * it. Returns why that cannot be, if it cannot.
 */
export function lengthen(past: Past, stage: TrainingStage, steps: number): string | undefined {
  const { results } = past;
  const before = (isBegun(past, stage) && results.planned_steps?.[stage]) || steps;
  results.planned_steps = { ...results.planned_steps, [stage]: steps };
  if (steps < before) return `is to take ${before} steps of ${stage}, so cannot take only ${steps}`;
  if (steps === before || !results[stage]) return undefined;
  if (!past.checkpointed.includes(stage)) return `has no checkpoint of ${stage} left to train further from`;
  const next = stagesAfter(stage).find((later) => isBegun(past, later));
  if (next) return `has begun ${next} from ${before} steps of ${stage}, so cannot take ${steps}`;
  for (const later of [stage, `eval-${stage}`, "export"] as const) delete results.stages[later];
  delete results[stage];
  delete results.validation[stage];
  delete results.validation_scores?.[stage];
  delete results.test[stage];
  delete results.export;
  if (stage === "sft") delete results.sft_below_threshold;
  return undefined;
}
