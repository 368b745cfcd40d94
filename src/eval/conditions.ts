/** What an evaluation's scores depend on besides the model and its prompt, and so what can be compared with it. */
import { isDeepStrictEqual } from "node:util";

/** A part is absent where it is not known. */
export interface Conditions {
  /** Such as `eval.max_new_tokens`, by their keys in the config. */
  limits?: Record<string, number>;
  /** The task, and its settings that decide what is right. */
  marking?: Record<string, unknown>;
  /** Each term's weight, and a hash of its other settings. */
  rewards?: Record<string, { weight?: number; settings?: string; is_own?: true }>;
  /** Hashes of the code of the user's own rewards. */
  reward_code?: Record<string, string>;
  /** Of a suite: a hash of each case's checks, by its name. */
  checks?: Record<string, string>;
}

/** The keys that both have, and under which they differ. */
export function differingKeys(a: object = {}, b: object = {}): string[] {
  return Object.keys(a).filter((key) => key in b && !isDeepStrictEqual(Reflect.get(a, key), Reflect.get(b, key)));
}

function termDifference(a: Conditions, b: Conditions, name: string): string | undefined {
  const [one, other] = [a.rewards?.[name], b.rewards?.[name]];
  if (!one || !other) return undefined;
  if (differingKeys(one, other).includes("settings")) return `the reward "${name}" has other settings`;
  const isEdited = one.is_own && differingKeys(a.reward_code, b.reward_code).length > 0;
  return isEdited ? `the code of the reward "${name}" differs` : undefined;
}

function rewardDifference(a: Conditions, b: Conditions): string | undefined {
  if (!a.rewards || !b.rewards) return undefined;
  const [names, others] = [Object.keys(a.rewards).sort(), Object.keys(b.rewards).sort()];
  if (!isDeepStrictEqual(names, others))
    return `one has the rewards ${names.join(" + ")} and another ${others.join(" + ")}`;
  return names
    .map((name) => {
      const [one, other] = [a.rewards![name]!.weight, b.rewards![name]!.weight];
      return (one ?? other) === (other ?? one)
        ? termDifference(a, b, name)
        : `"${name}" has the weight ${one} in one and ${other} in another`;
    })
    .find(Boolean);
}

/** Why `metric` measures different things in two evaluations, if it does. */
export function scoringDifference(a: Conditions, b: Conditions, metric: string): string | undefined {
  const [key] = differingKeys(a.marking, b.marking);
  const shown = ({ marking }: Conditions) => JSON.stringify(marking![key!]).slice(0, 80);
  if (key) return `answers are marked with the ${key} ${shown(a)} in one and ${shown(b)} in another`;
  if (metric === "accuracy") return undefined;
  return metric === "reward" ? rewardDifference(a, b) : termDifference(a, b, metric);
}
