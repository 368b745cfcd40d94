/** What the built-in rewards share. */
import { z } from "zod";
import type { Transcript } from "../../chat/transcript.js";
import type { Grade } from "../../tasks/task.js";

export const weight = z.number().nonnegative().default(1).describe("What this term is multiplied by in the total.");

export const rewardCutOff = z
  .boolean()
  .default(false)
  .describe("Lets a completion that hit the token limit count as right in training. The model may forget to stop.");

export interface Attempt {
  grade: Grade;
  /** False for a cut-off completion in training, whose answer then earns nothing. */
  counts: boolean;
  /** The answer counts and is right. */
  right: boolean;
  tokenCount: number | null;
  /** Of an episode with tools or an environment. */
  transcript?: Transcript;
  /** The weight of `accuracy` in the same list. */
  accuracyWeight: number;
}

export interface BuiltIn<Settings> {
  /** Whether naming this term adds `accuracy` to a list that lacks it. */
  impliesAccuracy: boolean;
  /** The term before its weight. Null where it needs a token count that is unknown. */
  term(attempt: Attempt, settings: Settings): number | null;
}
