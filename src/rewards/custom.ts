import pLimit from "p-limit";
import { briefly, failAll, formOf, invoke, type Outcome, type Runner, withTimeout } from "./invoke.js";
import { moduleRunner } from "./module-runner.js";
import { type CustomSettings, termName } from "./settings.js";
import type { Reward, RewardInput } from "./types.js";

/** Failures are counted over recent calls, so a reward that breaks late in a run is caught as fast as an early one. */
const RECENT_CALLS = 100;

export interface CustomReward {
  /** An outcome for each completion of a group. Rejects once the reward has failed too often, or has been closed. */
  score(inputs: readonly Omit<RewardInput, "options">[]): Promise<Outcome[]>;
  close(): Promise<void>;
}

/** In process, a time-out can give up on a promise but cannot end a loop. */
function inlineRunner(reward: Reward): Runner {
  return {
    form: formOf(reward)!,
    call: (inputs, seconds) => withTimeout(invoke(reward, inputs), seconds),
    close: async () => {},
  };
}

export async function openCustomReward(settings: CustomSettings): Promise<CustomReward> {
  const { module, options, timeout_seconds: seconds } = settings;
  const name = termName(settings);
  const runner = typeof module === "string" ? await moduleRunner(module, seconds) : inlineRunner(module);
  const limit = pLimit(settings.concurrency);
  const recent: boolean[] = [];
  let stopped: Error | undefined;

  function record(failure: string | undefined): void {
    recent.push(failure !== undefined);
    if (recent.length > RECENT_CALLS) recent.shift();
    const failures = recent.filter(Boolean).length;
    if (failures <= settings.max_failures) return;
    stopped ??= new Error(
      `The reward "${name}" failed in ${failures} of its last ${recent.length} calls; the last one ${failure}. ` +
        "Fix the reward, or raise its timeout_seconds or max_failures.",
    );
  }

  async function call(inputs: RewardInput[]): Promise<Outcome[]> {
    if (stopped) throw stopped;
    const outcomes = await runner.call(inputs, seconds).catch((error) => failAll(inputs, briefly(error)));
    record(outcomes.find((outcome) => typeof outcome !== "number")?.failure);
    if (stopped) throw stopped;
    return outcomes;
  }

  return {
    async score(group) {
      const inputs = group.map((input) => ({ ...input, options }));
      const calls = runner.form === "group" && inputs.length > 0 ? [inputs] : inputs.map((input) => [input]);
      return (await Promise.all(calls.map((part) => limit(call, part)))).flat();
    },
    async close() {
      stopped ??= new Error(`The reward "${name}" has been closed.`);
      await runner.close();
    },
  };
}
