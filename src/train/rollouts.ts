/** Which problems a GRPO batch holds, and their sampled groups. */
import { type Group, rollGroup } from "../envs/group.js";
import type { GrpoJob } from "./grpo.js";
import { outcomeOf } from "./prompt-choice.js";
import { batchAt } from "./schedule.js";

/** Chooses the problems of batch `index`, and samples and scores a group of each. */
export async function sampleGroups(job: GrpoJob, index: number): Promise<Group[]> {
  const { model, task, scorer, records, settings, seed } = job;
  const { num_generations: size, max_new_tokens: maxNewTokens, temperature } = settings;
  const options = { model, task, scorer, size, maxNewTokens, temperature, key: [seed, "grpo", index], training: true };
  const { batch_size: count, exploration } = settings;
  const step = index * settings.updates_per_batch + 1;
  const problems = records
    ? records.draw(job.problems, { count, step, groupSize: size, exploration, key: options.key })
    : batchAt(job.problems, count, index, [seed, "grpo"]);
  const groups = await Promise.all(problems.map((problem) => rollGroup({ ...options, problem })));
  records?.add(groups.map((group) => outcomeOf(group, step)));
  return groups;
}
