/** The completion lengths that every side replays. */
import { mean } from "#dist/support/numbers.js";
import { shuffled } from "#dist/support/random.js";

/** SmolLM2-135M's completions on GSM8K, at temperature 0.8, average 185 tokens under a limit of 256. */
export const MEAN_SHARE = 185 / 256;
/** At that mean, this spread cuts off three in ten. */
const SPREAD = 0.35;

/**
 * `count` lengths from 1 to `limit` with about the given mean, in a seeded order. They are evenly spaced quantiles of a
 * log-logistic distribution, cut at the limit, so that even a few have the spread of many.
 */
export function replayedLengths(count, limit, meanLength, key) {
  const quantiles = Array.from({ length: count }, (_, i) => ((i + 0.5) / (count - i - 0.5)) ** SPREAD);
  const lengthsAt = (median) => quantiles.map((each) => Math.min(limit, Math.ceil(median * each)));
  let [low, high] = [0, limit / quantiles[0]];
  for (let i = 0; i < 50; i++) {
    const middle = (low + high) / 2;
    if (mean(lengthsAt(middle)) < meanLength) low = middle;
    else high = middle;
  }
  return shuffled(lengthsAt(high), key);
}
