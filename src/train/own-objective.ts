/** A user's own `grpo.advantage` and `grpo.loss`: tries them out before training, and feeds them during it. */
import type { Problem } from "../data/problem.js";
import { InputError, messageOf } from "../support/errors.js";
import { known } from "../support/numbers.js";
import type { Group } from "../tasks/group.js";
import type { SampledExample } from "./examples.js";
import { gradientFault, hasEffect, madeUpCompletions } from "./gradient-check.js";
import type { GrpoSettings } from "./grpo-settings.js";
import { coefficientsOf, keysForLoss } from "./objective-settings.js";
import type { StepLoss } from "./objectives.js";
import { type OwnFunction, openOwnFunction } from "./own-function.js";

export interface OwnObjective {
  /** For each group and episode. An episode with no reward gets 0, and so does a group's only one with a reward. */
  advantages?(groups: readonly Group[]): Promise<number[][]>;
  loss?: StepLoss;
  /** Ends the modules' processes, and any wait for them. */
  close(): Promise<void>;
}

/** What a made-up group takes from the job, so that an advantage finds the fields that it expects. */
export interface Specimen {
  problem: Problem;
  terms: readonly string[];
}

type Advantage = OwnFunction<"advantage">;
type Loss = OwnFunction<"loss">;

async function advantagesOf({ call, options }: Advantage, groups: readonly Group[]): Promise<number[][]> {
  const batchRewards = groups.map(({ episodes }) => known(episodes.map(({ reward }) => reward)));
  const advantages: number[][] = [];
  for (const [g, { problem, episodes }] of groups.entries()) {
    const scored = episodes.filter(({ reward }) => reward !== null);
    const completions = scored.map(({ reply: { tokenCount, finishReason }, grade: { correct }, terms }) => ({
      tokenCount,
      finishReason,
      correct,
      terms: terms as Record<string, number>,
    }));
    const input = { rewards: batchRewards[g]!, completions, batchRewards, row: problem.row, options };
    const [values] = scored.length > 1 ? await call([input]) : [];
    advantages.push(episodes.map((episode) => values?.[scored.indexOf(episode)] ?? 0));
  }
  return advantages;
}

/** A mixed group and a tied one. The second shows a division by a spread of 0 before a run meets it. */
async function tryAdvantage({ call, options }: Advantage, size: number, { problem, terms }: Specimen): Promise<void> {
  const batchRewards = [Array.from({ length: size }, (_, i) => i % 2), Array<number>(size).fill(0)];
  const completionOf = (reward: number, i: number) => ({
    tokenCount: 10 + i,
    finishReason: "stop" as const,
    correct: problem.answer === null ? null : reward === 1,
    terms: Object.fromEntries(terms.map((name) => [name, reward])),
  });
  const { row } = problem;
  await call(
    batchRewards.map((rewards) => ({ rewards, completions: rewards.map(completionOf), batchRewards, row, options })),
  );
}

function stepLossOf({ call, options }: Loss): StepLoss {
  return (context) => ({
    divisor: 1,
    async objective(example, logProbs) {
      const { advantage, oldLogProbs = logProbs, referenceLogProbs } = example;
      const lists = {
        logProbs: Array.from(logProbs),
        detachedLogProbs: Array.from(logProbs),
        oldLogProbs: Array.from(oldLogProbs),
        sampledLogProbs: Array.from((example as typeof example & SampledExample).sampledLogProbs),
        referenceLogProbs: referenceLogProbs ? Array.from(referenceLogProbs) : null,
      };
      const { loss, gradient, clipped } = (await call([{ ...context, ...lists, advantage, options }]))[0]!;
      return { loss, weights: gradient, clipped };
    },
  });
}

async function tryLoss({ call, name, options }: Loss, settings: GrpoSettings): Promise<void> {
  const completions = madeUpCompletions({
    ...coefficientsOf(settings),
    maxNewTokens: settings.max_new_tokens,
    options,
  });
  const fault = await gradientFault(call, completions);
  if (fault) {
    throw new InputError(
      `${name} has a wrong gradient: ${fault}. Fix one of the two, or use detachedLogProbs for what counts as a constant.`,
    );
  }
  for (const key of keysForLoss(settings)) {
    if (!(await hasEffect(call, completions, key)))
      throw new InputError(`grpo.${key} has no effect on ${name}. Use it in the function, or remove the key.`);
  }
}

/** Loads the user's functions and tries them on made-up input. A fault found here is an InputError. */
export async function openOwnObjective(settings: GrpoSettings, specimen: Specimen): Promise<OwnObjective> {
  let advantage: Advantage | undefined;
  let loss: Loss | undefined;
  const close = async () => void (await Promise.all([advantage?.close(), loss?.close()]));
  try {
    if (typeof settings.advantage !== "string") {
      advantage = await openOwnFunction("advantage", settings.advantage);
      await tryAdvantage(advantage, settings.num_generations, specimen);
    }
    if (typeof settings.loss !== "string") {
      loss = await openOwnFunction("loss", settings.loss);
      await tryLoss(loss, settings);
    }
  } catch (error) {
    await close();
    throw new InputError(messageOf(error), { cause: error });
  }
  return {
    advantages: advantage && ((groups) => advantagesOf(advantage, groups)),
    loss: loss && stepLossOf(loss),
    close,
  };
}
