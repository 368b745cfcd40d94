/** Keeps a comparison to what was measured in the same way. */
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../../support/errors.js";
import { sum } from "../../support/numbers.js";
import type { Sample } from "../../tasks/sample.js";
import { type Conditions, differingKeys, scoringDifference } from "../conditions.js";
import type { Comparison } from "./compare.js";
import { pairProblems } from "./pairing.js";

/** A stored evaluation. */
export interface Recorded {
  name: string;
  samples: Sample[];
  conditions: Conditions;
}

const REPLY_LIMIT = "eval.max_new_tokens";

/** Where the token limit is not on record, it shows if it cut single replies off. */
function limitsOf({ samples, conditions }: Recorded): Record<string, number> {
  if (conditions.limits) return conditions.limits;
  const cut = samples.filter(({ finish_reason, episode }) => finish_reason === "length" && !episode);
  const [limit, ...others] = new Set(cut.map(({ tokens }) => tokens));
  const isLimit = limit && others.length === 0 && samples.every(({ tokens }) => (tokens ?? 0) <= limit);
  return isLimit ? { [REPLY_LIMIT]: limit } : {};
}

/** How the evaluations' limits differ, if they do. A reply beyond one limit shows that its own was higher. */
function limitDifference(runs: readonly Recorded[]): string | undefined {
  for (const one of runs) {
    const limits = limitsOf(one);
    for (const other of runs) {
      const theirs = limitsOf(other);
      const [key] = differingKeys(limits, theirs);
      if (key) return `${key} is ${limits[key]} in ${one.name} and ${theirs[key]} in ${other.name}`;
      const isHigher = other.samples.some(({ tokens, episode }) => !episode && (tokens ?? 0) > limits[REPLY_LIMIT]!);
      if (isHigher && !(REPLY_LIMIT in theirs))
        return `${REPLY_LIMIT} is ${limits[REPLY_LIMIT]} in ${one.name} and higher in ${other.name}`;
    }
  }
  return undefined;
}

/**
 * Each evaluation's samples. If their limits differ, these are only of the problems whose replies all kept within the
 * lowest, and `note` says so.
 */
export function withinLimits(runs: readonly Recorded[]): { samples: Sample[][]; note?: string; isPart?: true } {
  const all = runs.map(({ samples }) => samples);
  const difference = limitDifference(runs);
  if (!difference) return { samples: all };
  const limits = runs.map(limitsOf);
  const lowest = (key: string) => Math.min(...limits.map((each) => each[key] ?? Infinity));
  const [mostTokens, mostTurns] = [lowest(REPLY_LIMIT), lowest("episode.max_turns")];
  const isWithin = ({ finish_reason, tokens, episode }: Sample) => {
    if (!episode) return finish_reason !== "length" && (tokens ?? 0) <= mostTokens;
    const turns = sum(episode.messages.map(({ role }) => Number(role === "assistant")));
    return !episode.ending.endsWith("_limit") && turns <= mostTurns;
  };
  const shared = pairProblems(all);
  const kept = shared.filter((samples) => samples.every(isWithin));
  if (kept.length === shared.length)
    return { samples: all, note: `The limits differ (${difference}), but no reply reached the lower.` };
  const advice = "Evaluate all with the same limits";
  if (kept.length === 0)
    throw new InputError(`The limits differ (${difference}), and every problem reached the lower. ${advice}.`);
  return {
    samples: runs.map((_, run) => kept.map((samples) => samples[run]!)),
    isPart: true,
    note:
      `The limits differ (${difference}), so this is only of the ${kept.length} of ${shared.length} problems on which ` +
      `no reply reached the lower. ${advice} to compare the rest.`,
  };
}

/** Where weights are not on record, other ones show in equal terms with unequal sums. */
function weightDifference(runs: readonly Recorded[]): string | undefined {
  const differ = ([one, ...others]: Sample[]) =>
    others.some(
      ({ reward, reward_terms }) =>
        isDeepStrictEqual(reward_terms, one!.reward_terms) && Math.abs((reward ?? 0) - (one!.reward ?? 0)) > 1e-9,
    );
  const isUnknown = runs.some(({ conditions }) =>
    Object.values(conditions.rewards ?? {}).some(({ weight }) => weight === undefined),
  );
  return isUnknown && pairProblems(runs.map(({ samples }) => samples)).some(differ)
    ? "the rewards have other weights"
    : undefined;
}

/** Refuses a comparison whose metric the evaluations measured in different ways, and takes any other such out of it. */
export function requireSameScoring(runs: readonly Recorded[], comparison: Comparison): void {
  const differenceIn = (metric: string) =>
    runs
      .flatMap((one) => runs.map((other) => scoringDifference(one.conditions, other.conditions, metric)))
      .find(Boolean);
  const { metric, other_metrics, notes } = comparison;
  const difference = differenceIn(metric) ?? (metric === "reward" ? weightDifference(runs) : undefined);
  if (difference) {
    const hasAccuracy =
      !differenceIn("accuracy") && runs.every(({ samples }) => samples.some(({ correct }) => correct !== null));
    throw new InputError(
      `The evaluations' ${metric} cannot be compared, as ${difference}. ${hasAccuracy ? "Use --metric accuracy, or score" : "Score"} ` +
        "their samples.jsonl with one config: rl-train eval --config FILE --predictions SAMPLES --out DIR.",
    );
  }
  for (const name of Object.keys(other_metrics)) {
    const why = differenceIn(name);
    if (!why) continue;
    delete other_metrics[name];
    notes.unshift(`"${name}" is not compared, as ${why}.`);
  }
}
