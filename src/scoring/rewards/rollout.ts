import { z } from "zod";
import { known } from "../../support/numbers.js";
import { type Attempt, type RewardKind, rewardCutOff, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("rollout").describe("The reward that the rollout function returns."),
  weight,
  reward_cut_off: rewardCutOff,
});

/** What an episode earns whose function returned no reward. As the only term, this is its accuracy. */
function unreturned({ problem, grade, transcript }: Attempt, isAlone: boolean): number {
  if (!isAlone || transcript?.ending !== "done") return 0;
  if (grade.correct !== null) return Number(grade.correct);
  throw new Error(
    `${problem.origin}: the rollout returned no reward, and the row has no answer to check. Return { reward }, or ` +
      'name a reward in "rewards".',
  );
}

/** In training, an episode that was cut off earns nothing, and no more than any other of its group. */
export const rollout: RewardKind<typeof settings> = {
  settings,
  needsNoAnswer: true,
  open: ({ reward_cut_off }, { isAlone = false }) => ({
    score(attempts) {
      const values = attempts.map((each) => each.transcript?.reward ?? unreturned(each, isAlone));
      const lowest = Math.min(0, ...known(attempts.map(({ transcript }) => transcript?.reward)));
      return attempts.map(({ counts, transcript }, i) => {
        const isUnpaid = transcript?.reward === undefined && transcript?.ending !== "done";
        return isUnpaid || !(counts || reward_cut_off) ? lowest : values[i]!;
      });
    },
  }),
};
