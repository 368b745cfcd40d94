/** Turns an episode into what the trainer reads. */

import type { Example } from "../engine/model/micro-batches.js";
import type { Group } from "../tasks/group.js";

export interface SampledExample extends Example {
  /** The sampler's log-probability of each trained token. */
  sampledLogProbs: readonly number[];
}

export function exampleOf({ reply }: Group["episodes"][number]): SampledExample {
  const { promptTokens: prompt, tokens: completion, logProbs: sampledLogProbs, mask } = reply.trace!;
  return { prompt, completion, sampledLogProbs, ...(mask && { mask }) };
}
