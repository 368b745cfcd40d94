/** The rewards that a judge gives, each from 0 to 1. */
import { z } from "zod";
import type { Usage } from "../../chat/remote/calls.js";
import type { Problem } from "../../data/problem.js";
import type { Workload } from "../../engine/sampling/memory-plan.js";
import { maxFailures } from "../failures.js";
import { criteria, episodeCriteria, judgeSettings, repeats } from "../judges/settings.js";
import { type Reward, type RewardContext, type RewardOutcome, weight } from "../reward.js";
import { inputOf, type RewardInput } from "../types.js";

const shared = {
  judge: judgeSettings,
  name: z.string().min(1).optional().describe("The term's name in results. By default, its type."),
  weight,
  reward_cut_off: z
    .boolean()
    .default(false)
    .describe("Has a cut-off completion judged in training. Otherwise it gets 0."),
  max_failures: maxFailures,
};
const column = z.string().min(1);
const reasons = z
  .boolean()
  .default(true)
  .describe("Whether a local judge writes reasons in evaluations, which takes most of its time.");
const rubric = {
  ...shared,
  criteria,
  repeats,
  reasons,
  reference: z.boolean().default(true).describe("Shows the judge the reference answer, where a problem has one."),
  context: column.nullable().default(null).describe("A column of passages to show the judge."),
};
const retrieval = {
  ...shared,
  context: column
    .nullable()
    .default(null)
    .describe("The column of passages. Null is the tools' results in an episode, or else the column `context`."),
};

export const JUDGED = {
  judge: z.strictObject({
    type: z.literal("judge").describe("A judge's mean score of 1 to 5 on the criteria, as 0 to 1."),
    ...rubric,
  }),
  g_eval: z.strictObject({
    type: z.literal("g_eval").describe("As judge, by steps that the judge first writes for each criterion."),
    ...rubric,
  }),
  pairwise: z.strictObject({
    type: z.literal("pairwise").describe("Against the reference answer, in both orders: 1 for a win, 0.5 for a tie."),
    ...shared,
    criteria,
    reasons,
    context: rubric.context,
  }),
  faithfulness: z.strictObject({
    type: z.literal("faithfulness").describe("The share of the completion's claims that the context supports."),
    ...retrieval,
  }),
  context_recall: z.strictObject({
    type: z.literal("context_recall").describe("The share of the reference's claims that the context supports."),
    ...retrieval,
  }),
};

/** The kinds above judge each completion alone, and so can judge stored answers. This one needs a group. */
const ranking = z.strictObject({
  type: z.literal("ranking").describe("A judge's scores of a group's whole episodes, which it is shown together."),
  ...shared,
  criteria: episodeCriteria,
  both_orders: z.boolean().default(false).describe("Asks a second time in the reverse order, and takes the mean."),
  reasons,
  reference: rubric.reference,
  context: rubric.context,
});
export const JUDGED_REWARDS = { ...JUDGED, ranking };

export type JudgedSettings = z.output<(typeof JUDGED_REWARDS)[keyof typeof JUDGED_REWARDS]>;

export type JudgedAnswer = Pick<RewardInput, "completion" | "messages" | "episode" | "finishReason">;

/** What a judge said of one completion. scoring/judges has each form. */
export type Judgement = object;

/** How a term's judge went about its work. Terms that share a judge share its usage. */
export interface JudgeRecord {
  type: JudgedSettings["type"];
  judge: string;
  usage: Usage;
  /** Present if it judged its own answers. */
  warning?: string;
}

/** The open judges of a list of rewards. */
export interface Judges {
  /** For the plan of a model that shares their device. */
  readonly memory: Workload["taken"];
  /** Rejects once the entry has failed too often. A completion that earns 0 unjudged has no judgement. */
  score(
    entry: JudgedSettings,
    problem: Problem,
    inputs: readonly JudgedAnswer[],
    training: boolean,
  ): Promise<RewardOutcome[]>;
  /** Returns a function that gives each term's record since this call. */
  meter(): () => Record<string, JudgeRecord>;
  close(): Promise<void>;
}

export function judgedReward(judges: Judges, entry: JudgedSettings, context: RewardContext): Reward {
  return {
    score(attempts, { training, skipsJudges }) {
      if (skipsJudges || attempts.length === 0) return attempts.map(() => ({ failure: "was not asked" }));
      const inputs = attempts.map((attempt) => inputOf(attempt, context));
      return judges.score(entry, attempts[0]!.problem, inputs, training);
    },
  };
}
