/** Calls a user's reward and checks what comes back, in a worker thread or in process. */
import { inspect } from "node:util";
import { briefly } from "../support/errors.js";
import type { ServiceMaker } from "../support/modules/service.js";
import type { RewardOutcome } from "./reward.js";
import type { GroupReward, RewardInput, UserReward } from "./types.js";

type Form = "completion" | "group";

export function formOf(reward: unknown): Form | null {
  if (typeof reward === "function") return "completion";
  return typeof (reward as Partial<GroupReward> | null | undefined)?.scoreGroup === "function" ? "group" : null;
}

export function failAll(inputs: readonly RewardInput[], failure: string): RewardOutcome[] {
  return inputs.map(() => ({ failure }));
}

function returned(value: unknown, wanted: string): string {
  return `returned ${briefly(inspect(value, { depth: 0, maxArrayLength: 8, maxStringLength: 40 }))}, not ${wanted}`;
}

/** Never rejects. A reward of the one-completion form takes exactly one input. */
async function invoke(reward: UserReward, inputs: RewardInput[]): Promise<RewardOutcome[]> {
  try {
    const values: unknown =
      typeof reward === "function" ? [await reward(inputs[0]!)] : await reward.scoreGroup([...inputs]);
    if (!Array.isArray(values) || values.length !== inputs.length) {
      return failAll(inputs, returned(values, `a list of ${inputs.length}`));
    }
    return Array.from(values, (value) =>
      Number.isFinite(value) ? value : { failure: returned(value, "a finite number") },
    );
  } catch (error) {
    return failAll(inputs, `threw: ${briefly(error)}`);
  }
}

export interface RewardService {
  /** Null if the module exports no reward. */
  description: Form | null;
  score(inputs: RewardInput[]): Promise<RewardOutcome[]>;
}

const maker: ServiceMaker<RewardService> = {
  url: import.meta.url,
  open: (reward) => ({ description: formOf(reward), score: (inputs) => invoke(reward as UserReward, inputs) }),
};
export default maker;
