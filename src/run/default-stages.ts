/** The defaults that the data decides: the stages of a run that lists none, the metric, and thinking. */
import { isDeepStrictEqual } from "node:util";
import { namesTools } from "../agents/settings.js";
import { type Problem, turnsOf } from "../data/problem.js";
import { hasThought } from "../engine/text/sequences.js";
import type { Summary } from "../eval/summary.js";
import { option } from "../support/wording.js";
import type { PreparedData } from "../tasks/prepare.js";
import { type Stage, stagesWith, TRAINING_STAGES, type TrainingStage } from "../train/stages.js";
import { type Config, configSchema, type EvalConfig } from "./config/config.js";

/** A reply of up to so many words may be a label or a short answer, which a model can be paid for matching. */
const MOST_LABEL_WORDS = 3;

function isFreeReply({ isReply, call, answer }: Problem): boolean {
  const isLong = answer !== null && answer.split(/\s+/, MOST_LABEL_WORDS + 1).length > MOST_LABEL_WORDS;
  return Boolean(isReply && !call && isLong);
}

function isLogged(problem: Problem): boolean {
  const { isReply, history, earlier, since, call } = problem;
  const isDialogue = Boolean(earlier?.length) || history?.some(({ role }) => role === "assistant");
  return Boolean(call ?? since) || Boolean(isReply && isDialogue) || isFreeReply(problem);
}

function isSet(config: EvalConfig, key: "sft" | "grpo" | "rewards"): boolean {
  return !isDeepStrictEqual(config[key], configSchema.shape[key].parse(undefined));
}

/** Whether the config says anything of GRPO, or of what it could be paid for. */
function asksForGrpo(config: EvalConfig): boolean {
  return isSet(config, "grpo") || isSet(config, "rewards") || namesTools(config) || config.sft.source !== "data";
}

/** The training of a run that lists no stages, as far as its config says. With only pairs, that is DPO and what else it asks for. */
export function usualTraining(config: Config): TrainingStage[] {
  const hasProblems = config.data.train !== null;
  const isWanted = {
    sft: hasProblems || isSet(config, "sft"),
    dpo: config.dpo.data !== null,
    grpo: hasProblems || asksForGrpo(config),
  };
  return TRAINING_STAGES.filter((stage) => isWanted[stage]);
}

/** That which no data takes out. */
export function certainTraining(config: Config): TrainingStage[] {
  return usualTraining(config).filter((stage) => stage !== "grpo");
}

/** The usual stages, but for logs with no reward: a prompt there has many good replies, so GRPO would have nothing to go by. */
export function defaultStages(config: Config, data: PreparedData): readonly Stage[] {
  const { train } = data.taught ?? data;
  const usual = stagesWith(usualTraining(config));
  if (config.format_version === 1 || !usual.includes("grpo") || data.task.kind !== "text" || asksForGrpo(config))
    return usual;
  if (2 * train.filter(isLogged).length <= train.length) return usual;
  data.report.notes.push(
    "The rows are logged replies and the config names no reward, so the run leaves GRPO out. Add a reward, or list " +
      `the stages with ${option("stages")}, to have it.`,
  );
  return stagesWith(certainTraining(config));
}

function thinks({ solution, turns = [] }: Problem): boolean {
  return hasThought({ role: "assistant", content: solution ?? "" }) || turns.some(hasThought);
}

/** A reply that thinks is trained with thinking on. Where most do, the model is asked and exported that way too. */
export function withThinking<T extends Config>(config: T, stages: readonly Stage[], data: PreparedData): T {
  const { train } = data.taught ?? data;
  if (config.format_version === 1 || 2 * train.filter((row) => turnsOf(row).some(thinks)).length <= train.length)
    return config;
  data.report.replies_think = true;
  const isTaught =
    (stages.includes("sft") && config.sft.source === "data") || (stages.includes("dpo") && train[0]!.sides);
  if (config.prompt.thinking || !isTaught) return config;
  data.report.notes.push(
    "Most replies think, so the run turns prompt.thinking on and asks the model as it is trained. Thinking counts " +
      "towards max_new_tokens.",
  );
  return { ...config, prompt: { ...config.prompt, thinking: true } };
}

export type WithMetric<T extends EvalConfig> = T & { eval: Pick<Summary, "metric"> };

/**
 * The config with its metric settled. A free reply seldom matches the log word for word, so there the default is token
 * F1, unless the model is paid for an exact match.
 */
export function withMetric<T extends EvalConfig>(config: T, kind: string, problems: readonly Problem[]): WithMetric<T> {
  const mayDiffer = kind === "text" && (!asksForGrpo(config) || config.rewards.some(({ type }) => type === "f1"));
  const usual = mayDiffer && 2 * problems.filter(isFreeReply).length > problems.length ? "f1" : "accuracy";
  return { ...config, eval: { ...config.eval, metric: config.eval.metric ?? usual } };
}
