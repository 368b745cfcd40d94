/** Rules for JSON numbers. Digits are limited, so that every number ends and is finite. */
import { either, literal, NOTHING, type Rules } from "./rules.js";

/** A double tells apart all decimals of this many digits. */
const DIGITS = 15;

export interface Bound {
  value: number;
  isExclusive: boolean;
}

export function anyNumber(rules: Rules): string {
  return rules.named("number", () => '"-"? ("0" | [1-9] [0-9]{0,20}) ("." [0-9]{1,20})? ([eE] [+-]? [0-9]{1,2})?');
}

/** The digits from `low` to `high`, which are equally long. The last `decimals` follow a point, and trailing zeros may be left out. */
function digits(rules: Rules, low: string, high: string, decimals: number): string {
  if (low === "") return NOTHING;
  return rules.named(`digits ${low} ${high} ${Math.min(decimals, low.length + 1)}`, () => {
    const [zeros, nines] = ["0", "9"].map((digit) => digit.repeat(low.length - 1)) as [string, string];
    const choices = new Map<string, string>();
    for (let digit = Number(low[0]); digit <= Number(high[0]); digit++) {
      const [from, to] = [`${digit}` === low[0] ? low.slice(1) : zeros, `${digit}` === high[0] ? high.slice(1) : nines];
      const rest = digits(rules, from, to, decimals);
      choices.set(rest, (choices.get(rest) ?? "") + digit);
    }
    const next = `${low.length === decimals ? '"." ' : ""}${either([...choices].map(([rest, first]) => `[${first}] ${rest}`))}`;
    return low.length <= decimals && Number(low) === 0 ? `${NOTHING} | ${next}` : next;
  });
}

/** A choice for each length of the whole part. The bounds are in units of the last decimal. */
function magnitudes(rules: Rules, low: bigint, high: bigint, decimals: number): string[] {
  const choices: string[] = [];
  for (let from = low; from <= high; ) {
    const first = `${from}`.padStart(decimals + 1, "0");
    const end = 10n ** BigInt(first.length);
    choices.push(digits(rules, first, `${end <= high ? end - 1n : high}`.padStart(first.length, "0"), decimals));
    from = end;
  }
  return choices;
}

/** The least number of `decimals` decimals that is still within every lower bound once it is read as a double. */
function leastWithin(bounds: readonly Bound[], decimals: number): bigint {
  const isWithin = (units: bigint) => {
    const read = Number(`${units}e-${decimals}`);
    return bounds.every(({ value, isExclusive }) => (isExclusive ? read > value : read >= value));
  };
  let high = BigInt(Number.MAX_SAFE_INTEGER) * 10n ** BigInt(decimals) + 1n;
  for (let low = -high; high - low > 1n; ) {
    const middle = (low + high) / 2n;
    if (isWithin(middle)) high = middle;
    else low = middle;
  }
  return high;
}

/** The numbers within the bounds and the safe integers' range, with no exponent. Undefined if there are none. */
export function numberWithin(rules: Rules, lower: Bound[], upper: Bound[], isWhole: boolean): string | undefined {
  const sizes = [...lower, ...upper].map(({ value }) => Math.abs(value)).filter((size) => size > 0 && size < 1e15);
  const decimals = isWhole ? 0 : Math.min(30, DIGITS - Math.ceil(Math.log10(Math.min(1, ...sizes))));
  const low = leastWithin(lower, decimals);
  const mirrored = upper.map((bound) => ({ ...bound, value: -bound.value }));
  const high = -leastWithin(mirrored, decimals);
  if (low > high) return undefined;
  return rules.named(`number ${low} ${high} ${decimals}`, () => {
    const negative = magnitudes(rules, high < 0n ? -high : 1n, -low, decimals);
    const others = magnitudes(rules, low > 0n ? low : 0n, high, decimals);
    return either([...others, ...(negative.length > 0 ? [`${literal("-")} ${either(negative)}`] : [])]);
  });
}
