/** Keeps a comparison to what was measured in the same way. */
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../../support/errors.js";
import { command, option } from "../../support/wording.js";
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

const isCutOff = ({ finish_reason, episode }: Sample) =>
  episode ? episode.ending.endsWith("_limit") : finish_reason === "length";

/** How a limit of `one` is lower than that of `other`, if it is. A reply beyond a limit shows that its own was higher. */
function lowerLimit(one: Recorded, other: Recorded): string | undefined {
  const [limits, theirs] = [limitsOf(one), limitsOf(other)];
  const isLonger = other.samples.some(({ tokens, episode }) => !episode && (tokens ?? 0) > limits[REPLY_LIMIT]!);
  const key = Object.keys(limits).find((name) =>
    name in theirs ? limits[name]! < theirs[name]! : name === REPLY_LIMIT && isLonger,
  );
  return key && `${key} is ${limits[key]} in ${one.name} and ${theirs[key] ?? "higher"} in ${other.name}`;
}

/**
 * Refuses evaluations of which one was held back by a limit that is higher in another. Leaving out the problems that
 * were cut off would be no remedy: it chooses them by the replies, and so favours the model that gives up early.
 */
export function requireSameLimits(runs: readonly Recorded[], { notes }: Comparison): void {
  const shared = pairProblems(runs.map(({ samples }) => samples));
  const differences = runs.map((one) => runs.map((other) => lowerLimit(one, other)).find(Boolean));
  for (const [run, difference] of differences.entries()) {
    const cut = difference ? shared.filter((samples) => isCutOff(samples[run]!)).length : 0;
    if (cut === 0) continue;
    throw new InputError(
      `The limits differ (${difference}), and the lower cut off ${cut} of ${shared.length} replies. Evaluate ` +
        "both with the same limits.",
    );
  }
  const difference = differences.find(Boolean);
  if (difference) notes.unshift(`The limits differ (${difference}), but the lower cut off no reply.`);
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
  for (const one of runs) {
    const [name] = runs.flatMap((other) => differingKeys(one.conditions.checks, other.conditions.checks));
    if (name === undefined) continue;
    throw new InputError(
      `The evaluations cannot be compared, as the case ${JSON.stringify(name)} has other checks in each. Score their ` +
        `samples.jsonl with one suite, as the predictions of ${command("suite", "runSuite")}.`,
    );
  }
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
      `The evaluations' ${metric} cannot be compared, as ${difference}. ${hasAccuracy ? `Use ${option("metric", "accuracy")}, or score` : "Score"} ` +
        `their samples.jsonl with one config, as the predictions of ${command("eval", "evaluate")}.`,
    );
  }
  for (const name of Object.keys(other_metrics)) {
    const why = differenceIn(name);
    if (!why) continue;
    delete other_metrics[name];
    notes.unshift(`"${name}" is not compared, as ${why}.`);
  }
}
