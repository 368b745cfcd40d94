/** Checks the `sample` op by its definition. Two right back ends may draw different tokens, where a sum rounds. */
import type { Steer } from "../sampling/choice.js";
import { steered } from "../sampling/steered.js";
import { SUMMED } from "./agreement.js";

/** SplitMix64's output at `position + 1` steps from the key, as a number in (0, 1). */
export function uniform([low, high]: Iterable<number>, position: number): number {
  const wrap = (value: bigint) => BigInt.asUintN(64, value);
  let z = wrap(((BigInt(high! >>> 0) << 32n) | BigInt(low! >>> 0)) + BigInt(position + 1) * 0x9e3779b97f4a7c15n);
  z = wrap((z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
  z = wrap((z ^ (z >> 27n)) * 0x94d049bb133111ebn);
  return (Number((z ^ (z >> 31n)) >> 12n) + 0.5) / 2 ** 52;
}

export interface Draw {
  logits: ArrayLike<number>;
  temperature: number;
  random: number;
  token: number;
  logProb: number;
  steer?: Steer;
}

/** Whether the token is due if it is drawn from `logits`, and its log-probability there. */
function judged(logits: ArrayLike<number>, { temperature, random, token }: Draw) {
  let best = 0;
  for (let i = 1; i < logits.length; i++) if (logits[i]! > logits[best]!) best = i;
  const power = (i: number) => (logits[i]! - logits[best]!) / (temperature || 1);
  let [below, mass] = [0, 0];
  for (let i = 0; i < logits.length; i++) {
    if (i === token) below = mass;
    mass += Math.exp(power(i));
  }
  const [from, to] = [below / mass, (below + Math.exp(power(token))) / mass];
  const isDue = temperature === 0 ? token === best : from - SUMMED <= random && random <= to + SUMMED;
  return { isDue: isDue && power(token) > -Infinity, expected: power(token) - Math.log(mass) };
}

/** What is wrong with a draw, if anything. */
export function wrongDraw(draw: Draw): string | undefined {
  const { logits, temperature, token, logProb, steer } = draw;
  const { isDue, expected } = judged(logits, draw);
  // Rounding may move a cut by a token.
  const isDueWith = (slack: number) => {
    const { topP, minP } = steer!;
    const moved = { ...steer!, topP: topP < 1 ? Math.min(1, topP * slack) : 1, minP: Math.min(1, minP / slack) };
    return judged(steered(logits, moved, temperature), draw).isDue;
  };
  if (!(steer ? [1, 1 - SUMMED, 1 + SUMMED].some(isDueWith) : isDue))
    return `token ${token} is not the one that was due`;
  if (Math.abs(logProb - expected) <= SUMMED * Math.max(1, -expected)) return undefined;
  return `a log-probability is ${logProb.toPrecision(4)}, not ${expected.toPrecision(4)}`;
}
