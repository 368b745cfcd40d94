/** A user's own reward. Each call in progress has a copy of its module, so one that hangs or crashes takes no other. */
import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import { briefly, InputError } from "../support/errors.js";
import { maskFailure } from "../support/masking.js";
import { alone, firstCopy, startCopy } from "../support/modules/copy.js";
import { failureCounter } from "./failures.js";
import maker, { failAll } from "./invoke.js";
import { failureOf, type Reward, type RewardContext, type RewardOutcome } from "./reward.js";
import { type CustomSettings, termName } from "./settings.js";
import { inputOf, type RewardInput } from "./types.js";

export async function openCustomReward(settings: CustomSettings, context: RewardContext): Promise<Reward> {
  const { module, options, timeout_seconds: seconds } = settings;
  const name = termName(settings);
  const closing = new AbortController();
  const source = { module, maker, role: "reward", seconds, signal: closing.signal };
  const first = await firstCopy(source, '"rewards"');
  if (first.description === null) {
    await first.close();
    throw new InputError(
      `${module} exports no reward. Make its default export a function, or an object with scoreGroup.`,
    );
  }
  setMaxListeners(0, closing.signal);
  const copies = new Set([first]);
  let idle = [first];
  const limit = pLimit(settings.concurrency);
  const advice = "Fix the reward, or raise its timeout_seconds or max_failures.";
  const count = failureCounter(name, settings.max_failures, advice);
  let stopped: Error | undefined;

  async function ask(inputs: RewardInput[]): Promise<RewardOutcome[]> {
    idle = idle.filter(({ death }) => death === undefined);
    const copy = idle.pop() ?? (await startCopy(source));
    copies.add(copy);
    try {
      const outcomes = await alone(copy, copy.ask("score", inputs), seconds);
      idle.push(copy);
      return outcomes;
    } catch (error) {
      copies.delete(copy);
      throw error;
    }
  }

  async function call(inputs: RewardInput[]): Promise<RewardOutcome[]> {
    if (stopped) throw stopped;
    const outcomes = await ask(inputs).catch((error) => failAll(inputs, briefly(error)));
    // A module's process does not know the keys of the config.
    const failures = outcomes.map(failureOf).map((failure) => failure && maskFailure(failure));
    stopped ??= count(failures.find(Boolean));
    if (stopped) throw stopped;
    return failures.map((failure, i) => (failure ? { failure } : outcomes[i]!));
  }

  return {
    async score(attempts) {
      const inputs = attempts.map((attempt) => ({ ...inputOf(attempt, context), options }));
      const calls = first.description === "group" && inputs.length > 0 ? [inputs] : inputs.map((input) => [input]);
      return (await Promise.all(calls.map((part) => limit(call, part)))).flat();
    },
    async close() {
      stopped ??= new Error(`The reward "${name}" has been closed.`);
      closing.abort(stopped);
      await Promise.all(Array.from(copies, (copy) => copy.close()));
    },
  };
}
