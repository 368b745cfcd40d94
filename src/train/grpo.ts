/** Group relative policy optimisation. The objective is in `objectives.ts`, and what a step reports in `grpo-metrics.ts`. */

import type { Adapter } from "../engine/model/adapter.js";
import { known, sum } from "../support/numbers.js";
import { groupAdvantages } from "./advantages.js";
import { exampleOf, tokensIn } from "./examples.js";
import { checkedMetrics, type GrpoBatch, type GrpoMetrics } from "./grpo-metrics.js";
import type { GrpoSettings } from "./grpo-settings.js";
import { coefficientsOf } from "./objective-settings.js";
import { LOSSES, type LossContext, type StepLoss, withDistillation } from "./objectives.js";
import type { OwnObjective } from "./own-objective.js";
import { isTrained, type RolloutJob, sampleGroups } from "./rollouts.js";
import { scheduledUpdate, totalSteps } from "./schedule.js";
import type { Scoring, Trainer } from "./trainer.js";

export interface GrpoJob extends RolloutJob {
  trainer: Trainer;
  /** The frozen adapter that the policy started from. Absent if that is the base model. */
  reference: Adapter | undefined;
  /** Present if `distill_coef` is above 0. */
  teacher?: Scoring;
  /** The user's own functions, where the settings name any. */
  own?: OwnObjective;
}

export interface GrpoStep {
  metrics: GrpoMetrics;
  /** Present on the step that sampled it. */
  batch?: GrpoBatch;
}

export function grpoStepCount(settings: GrpoSettings, problems: number): number {
  return totalSteps(settings, problems, settings.updates_per_batch);
}

/** Groups of episodes → rewards → advantages → examples. An episode with no reward is left out. */
async function sampleBatch(job: GrpoJob, index: number): Promise<GrpoBatch> {
  const { trainer, reference, teacher, own, settings } = job;
  const { groups, sampled } = await sampleGroups(job, index);
  const rewards = groups.map(({ episodes }) => episodes.map(({ reward }) => reward));
  const advantages = await (own?.advantages?.(groups) ??
    groupAdvantages(trainer.engine.model.device, rewards, settings.scale_rewards === "group"));
  const examples: GrpoBatch["examples"] = groups.flatMap(({ episodes }, g) =>
    episodes.flatMap((episode, i) =>
      isTrained(episode, settings) ? { ...exampleOf(episode), advantage: advantages[g]![i]! } : [],
    ),
  );
  const [tokens, completions] = [sum(examples.map(tokensIn)), known(rewards.flat()).length];
  const batch = { groups, sampled, advantages, tokens, completions };
  const ofReference = settings.kl_coef > 0 ? await trainer.score(examples, reference, settings.temperature) : [];
  for (const [i, { logProbs }] of ofReference.entries()) examples[i]!.referenceLogProbs = logProbs;
  const ofTeacher = (await teacher?.(examples, settings.temperature)) ?? [];
  for (const [i, { logProbs }] of ofTeacher.entries()) examples[i]!.teacherLogProbs = logProbs;
  // By itself, a built-in loss and its gradient are exactly 0 at an advantage of 0, so a tied group needs no pass.
  const trainsTied = settings.kl_coef > 0 || teacher || own?.loss;
  return { ...batch, examples: examples.filter((each) => trainsTied || each.advantage !== 0) };
}

export function lossIn(
  { own, settings }: Pick<GrpoJob, "own" | "settings">,
  context: LossContext,
): ReturnType<StepLoss> {
  const { objective, divisor } = (typeof settings.loss === "string" ? LOSSES[settings.loss] : own!.loss!)(context);
  // The pull is a mean over the step's tokens, whatever the loss divides by.
  const pull = (settings.distill_coef * divisor) / context.totalTokens;
  return { objective: Object.assign(pull > 0 ? withDistillation(objective, pull) : objective, { context }), divisor };
}

function lossAt(job: GrpoJob, batch: GrpoBatch, step: number): ReturnType<StepLoss> {
  const { settings } = job;
  const totals = { totalTokens: batch.tokens, totalCompletions: batch.completions };
  return lossIn(job, { ...coefficientsOf(settings), ...totals, maxNewTokens: settings.max_new_tokens, step });
}

/**
 * By default each step minimises the mean, over all its trained tokens, of
 * `−min(ρA, clip(ρ, 1−ε, 1+ε)·A) + β·(exp(d) − d − 1)`. A is the reward minus its group's mean,
 * `d = log π_ref − log π`, and ρ is the ratio to the policy before this batch's first update. `firstStep` must be the
 * first of a batch.
 */
export async function* grpoSteps(job: GrpoJob, firstStep = 1): AsyncGenerator<GrpoStep> {
  const { trainer, settings } = job;
  const steps = grpoStepCount(settings, job.problems.length);
  let batch!: GrpoBatch;
  for (let step = firstStep; step <= steps; step++) {
    const time = trainer.stopwatch();
    const isNew = (step - 1) % settings.updates_per_batch === 0;
    if (isNew) batch = await sampleBatch(job, (step - 1) / settings.updates_per_batch);
    const { objective, divisor } = lossAt(job, batch, step);
    const gradient = await trainer.accumulate(batch.examples, objective, settings.temperature, divisor);
    const measures = checkedMetrics(batch, gradient, settings);
    const outcome = await scheduledUpdate(trainer, settings, step, steps);
    for (const [i, example] of batch.examples.entries()) example.oldLogProbs ??= gradient.scores[i]!.logProbs;
    const metrics = { step, loss: gradient.loss, ...outcome, ...time(), tokens: batch.tokens, ...measures };
    yield { metrics, batch: isNew ? batch : undefined };
  }
}
