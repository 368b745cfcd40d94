import pLimit from "p-limit";
import { briefly } from "../support/errors.js";
import { withTimeout } from "../support/timeout.js";
import { failureCounter } from "./failures.js";
import { failAll, formOf, invoke, type Runner } from "./invoke.js";
import { moduleRunner } from "./module-runner.js";
import { failureOf, type Reward, type RewardContext, type RewardOutcome } from "./reward.js";
import { type CustomSettings, termName } from "./settings.js";
import { inputOf, type RewardInput, type UserReward } from "./types.js";

/** In process, a time-out can give up on a promise but cannot end a loop. */
function inlineRunner(reward: UserReward): Runner {
  return {
    form: formOf(reward)!,
    call: (inputs, seconds) => withTimeout(invoke(reward, inputs), seconds),
    close: async () => {},
  };
}

export async function openCustomReward(settings: CustomSettings, context: RewardContext): Promise<Reward> {
  const { module, options, timeout_seconds: seconds } = settings;
  const name = termName(settings);
  const runner = typeof module === "string" ? await moduleRunner(module, seconds) : inlineRunner(module);
  const limit = pLimit(settings.concurrency);
  const count = failureCounter(
    name,
    settings.max_failures,
    "Fix the reward, or raise its timeout_seconds or max_failures.",
  );
  let stopped: Error | undefined;

  async function call(inputs: RewardInput[]): Promise<RewardOutcome[]> {
    if (stopped) throw stopped;
    const outcomes = await runner.call(inputs, seconds).catch((error) => failAll(inputs, briefly(error)));
    stopped ??= count(outcomes.map(failureOf).find(Boolean));
    if (stopped) throw stopped;
    return outcomes;
  }

  return {
    async score(group) {
      const inputs = group.map((attempt) => ({ ...inputOf(attempt, context), options }));
      const calls = runner.form === "group" && inputs.length > 0 ? [inputs] : inputs.map((input) => [input]);
      return (await Promise.all(calls.map((part) => limit(call, part)))).flat();
    },
    async close() {
      stopped ??= new Error(`The reward "${name}" has been closed.`);
      await runner.close();
    },
  };
}
