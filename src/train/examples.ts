/** Turns an episode into what the trainer reads. */

import type { Trace } from "../chat/chat-model.js";
import { type Example, trainedTokens } from "../engine/model/micro-batches.js";
import { sum } from "../support/numbers.js";
import type { Group } from "../tasks/group.js";

/** An example of one sequence or of several. Each list of values for its trained tokens runs through all, in order. */
export interface WholeExample extends Example {
  more?: readonly Example[];
}

export interface SampledExample extends WholeExample {
  /** The sampler's log-probability of each trained token. */
  sampledLogProbs: readonly number[];
}

export function sequencesIn(example: WholeExample): Example[] {
  return [example, ...(example.more ?? [])];
}

export function tokensIn(example: WholeExample): number {
  return sum(sequencesIn(example).map(trainedTokens));
}

function sequenceOf({ promptTokens: prompt, tokens: completion, mask }: Trace): Example {
  return { prompt, completion, ...(mask && { mask }) };
}

export function exampleOf({ reply }: Group["episodes"][number]): SampledExample {
  const { logProbs, more } = reply.trace!;
  const sampledLogProbs = more ? logProbs.concat(...more.map((each) => each.logProbs)) : logProbs;
  return { ...sequenceOf(reply.trace!), sampledLogProbs, ...(more && { more: more.map(sequenceOf) }) };
}
