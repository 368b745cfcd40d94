/** Which problems a GRPO batch holds, and their sampled groups. Both are functions of the seed and the batch's index. */

import type { ChatModel } from "../chat/chat-model.js";
import type { Problem } from "../data/problem.js";
import type { Scorer } from "../scoring/scorer.js";
import { known } from "../support/numbers.js";
import { type StreamKey, shuffled } from "../support/random.js";
import { type Episode, type Group, rollGroup } from "../tasks/group.js";
import type { Task } from "../tasks/task.js";
import type { GrpoSettings } from "./grpo-settings.js";
import { outcomeOf, type Records } from "./prompt-choice.js";
import { batchAt } from "./schedule.js";

export interface RolloutJob {
  /** Samples from the adapter in training. */
  model: ChatModel;
  task: Task;
  scorer: Scorer;
  problems: readonly Problem[];
  /** Present if prompts are chosen by their record. Each batch's outcomes are added to it. */
  records?: Records;
  settings: GrpoSettings;
  seed: number;
}

export interface Rollouts {
  /** The groups to train on. */
  groups: Group[];
  /** Every group that was sampled, with those that resampling replaced or did not need. */
  sampled: Group[];
}

export function isCutOff({ reply }: Episode): boolean {
  return reply.finishReason === "length";
}

/** Whether an episode's tokens are in the loss. */
export function isTrained(episode: Episode, { mask_cut_off }: Pick<GrpoSettings, "mask_cut_off">): boolean {
  return episode.reward !== null && !(mask_cut_off && isCutOff(episode));
}

/** Whether a group has tokens to train on, and a teacher or else rewards that differ in fp32, as the advantages do. */
function teaches({ episodes }: Group, settings: GrpoSettings): boolean {
  const rewards = new Set(known(episodes.map(({ reward }) => reward)).map(Math.fround));
  return (rewards.size > 1 || settings.distill_coef > 0) && episodes.some((episode) => isTrained(episode, settings));
}

/** Samples and scores a group of each problem. */
async function rollGroups(
  job: RolloutJob,
  problems: readonly Problem[],
  step: number,
  key: StreamKey,
): Promise<Group[]> {
  const { model, task, scorer, records, settings } = job;
  const { num_generations: size, max_new_tokens: maxNewTokens, temperature } = settings;
  const options = { model, task, scorer, size, maxNewTokens, temperature, key, training: true };
  const groups = await Promise.all(problems.map((problem) => rollGroup({ ...options, problem })));
  records?.add(groups.map((group) => outcomeOf(group, step)));
  return groups;
}

/** The problems that are in none of `groups`. */
function others(problems: readonly Problem[], groups: readonly Group[]): Problem[] {
  const taken = new Set(groups.map(({ problem }) => problem));
  return problems.filter((problem) => !taken.has(problem));
}

/**
 * Samples batch `index`. Then, for at most `max_resamples` rounds, samples other problems to replace the groups that
 * teach nothing. Those are drawn apart from the epoch's order, so no later batch depends on how many there were.
 */
export async function sampleGroups(job: RolloutJob, index: number): Promise<Rollouts> {
  const { problems, records, settings, seed } = job;
  const { batch_size: size, num_generations: groupSize, exploration } = settings;
  const step = index * settings.updates_per_batch + 1;
  const byRecord = (pool: readonly Problem[], count: number, key: StreamKey) =>
    records?.draw(pool, { count, step, groupSize, exploration, key });

  const batchKey = [seed, "grpo", index];
  const first = byRecord(problems, size, batchKey) ?? batchAt(problems, size, index, [seed, "grpo"]);
  const groups = await rollGroups(job, first, step, batchKey);
  const sampled = [...groups];
  const useful = groups.filter((group) => teaches(group, settings));
  for (let round = 1; round <= settings.max_resamples && useful.length < groups.length; round++) {
    const key = [...batchKey, "resample", round];
    const untried = others(problems, sampled);
    const pool = untried.length > 0 ? untried : others(problems, useful);
    // As many as should fill the batch at the rate so far.
    const count = Math.min(size, Math.ceil(((groups.length - useful.length) * sampled.length) / useful.length));
    const more = await rollGroups(job, byRecord(pool, count, key) ?? shuffled(pool, key).slice(0, count), step, key);
    sampled.push(...more);
    useful.push(...more.filter((group) => teaches(group, settings)));
  }
  const spare = useful.filter((group) => !groups.includes(group));
  return { groups: groups.map((group) => (useful.includes(group) ? group : (spare.shift() ?? group))), sampled };
}
