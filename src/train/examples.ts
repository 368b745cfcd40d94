/** Turns an episode into what the trainer reads. */
import type { Group } from "../envs/group.js";
import type { Example } from "../model/micro-batches.js";

export interface SampledExample extends Example {
  /** The sampler's log-probability of each trained token. */
  sampledLogProbs: readonly number[];
}

export function exampleOf({ reply }: Group["episodes"][number]): SampledExample {
  const { promptTokens: prompt, tokens: completion, logProbs: sampledLogProbs, mask } = reply.trace!;
  return { prompt, completion, sampledLogProbs, ...(mask && { mask }) };
}
