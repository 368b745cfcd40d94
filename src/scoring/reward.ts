/** The one signature of built-in rewards, users' modules and judges. */
import { z } from "zod";
import type { Transcript } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import type { Message } from "../engine/text/message.js";
import type { Grade } from "./grade.js";

/** A reply, or a text of which nothing more is known. */
export interface Completion {
  /** Of several turns, the last reply. */
  text: string;
  tokenCount: number | null;
  finishReason: "stop" | "length" | null;
  /** Of an episode with tools or an environment. */
  transcript?: Transcript;
}

/** A completion, with its problem and what the task made of it. */
export interface Attempt extends Completion {
  problem: Problem;
  /** The text without its thinking. */
  said: string;
  grade: Grade;
  /** False for a cut-off completion in training, whose answer then earns nothing. */
  counts: boolean;
  /** The answer counts and is right. */
  right: boolean;
}

/** A reward's value for one completion, or what went wrong, in words that follow the reward's name. */
export type RewardOutcome =
  | number
  | (({ value: number } | { failure: string }) & {
      /** Fields for the completion's line in `samples.jsonl`. */
      notes?: object;
      /** What a judge said. */
      judgement?: object;
    });

export function failureOf(outcome: RewardOutcome): string | undefined {
  return typeof outcome !== "number" && "failure" in outcome ? outcome.failure : undefined;
}

export interface ScoreOptions {
  training: boolean;
  /** For completions of which only the grade is wanted. No judge is asked, so they have no total. */
  skipsJudges?: boolean;
}

export interface Reward {
  /** Throws an InputError for a problem that it cannot score. */
  check?(problem: Problem): void;
  /** An outcome for each attempt at one problem. Rejects once the reward has failed too often. */
  score(attempts: readonly Attempt[], options: ScoreOptions): RewardOutcome[] | Promise<RewardOutcome[]>;
  close?(): Promise<void>;
}

/** What a reward may know of its job. */
export interface RewardContext {
  /** The messages that a problem is put to the model with. */
  messages(problem: Problem): Message[];
  /** The weight of `accuracy` in the same list. */
  accuracyWeight: number;
  /** Whether that list has just one term. */
  isAlone?: boolean;
}

/** A `type` of entry in the config's `rewards`. */
export interface RewardKind<Settings extends z.ZodObject = z.ZodObject> {
  /** Its `type` is a literal. */
  settings: Settings;
  /** Whether it scores problems that cannot be marked right or wrong. */
  needsNoAnswer?: boolean;
  /** Whether naming it adds `accuracy` to a list that lacks it. */
  impliesAccuracy?: boolean;
  open(own: z.output<Settings>, context: RewardContext): Reward | Promise<Reward>;
}

export const weight = z.number().nonnegative().default(1).describe("What this term is multiplied by in the total.");

export const rewardCutOff = z
  .boolean()
  .default(false)
  .describe("Lets a completion that hit the token limit count as right in training. The model may forget to stop.");

export const UNKNOWN_TOKENS = { failure: "needs a token count, which is unknown" };

/** A reward that is a function of one attempt. One that does not count earns 0, unless `reward_cut_off` is set. */
export function builtIn<Settings extends z.ZodObject>(
  settings: Settings,
  term: (attempt: Attempt, own: z.output<Settings>, context: RewardContext) => RewardOutcome,
  {
    check,
    ...traits
  }: Pick<RewardKind, "needsNoAnswer" | "impliesAccuracy"> & {
    check?(problem: Problem, own: z.output<Settings>): unknown;
  } = {},
): RewardKind<Settings> {
  return {
    settings,
    ...traits,
    open: (own, context) => ({
      check: (problem) => void check?.(problem, own),
      score: (attempts) => attempts.map((each) => (each.counts || own.reward_cut_off ? term(each, own, context) : 0)),
    }),
  };
}
