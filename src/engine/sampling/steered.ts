/** The `sample` op's steering on the host, by its definition: for logits that are on no device, and to check a device. */
import type { Steer } from "./choice.js";

/** The logits that the token is drawn from. Those that are ruled out are −∞. */
export function steered(given: ArrayLike<number>, { edits, mask, topK, topP, minP }: Steer, temperature: number) {
  const logits = Float32Array.from(given);
  for (let i = 0; i < edits.length; i += 4) {
    const biased = Math.fround(logits[edits[i]!]! + edits[i + 1]!);
    logits[edits[i]!] = Math.fround(biased < 0 ? biased * edits[i + 2]! : biased / edits[i + 2]!) - edits[i + 3]!;
  }
  if (mask) for (let i = 0; i < logits.length; i++) if (!((mask[i >> 5]! >> i) & 1)) logits[i] = -Infinity;
  if (temperature === 0 || (topK === 0 && topP === 1 && minP === 0)) return logits;

  const sorted = logits.toSorted().reverse();
  const weight = (place: number) => Math.exp((sorted[place]! - sorted[0]!) / temperature);
  let kept = topK > 0 && topK < sorted.length ? sorted.lastIndexOf(sorted[topK - 1]!) + 1 : sorted.length;
  if (topP < 1) {
    let missing = 0;
    // A hair less, so that 0.3, which fp32 rounds up, keeps 3 of 10 equal tokens.
    for (let place = 0; place < kept; place++) missing += topP * weight(place) * (1 - 2 ** -22);
    kept = 1;
    for (missing -= 1; missing > 0; kept++) missing -= weight(kept);
  }
  while (weight(kept - 1) < minP) kept--;
  const floor = sorted[kept - 1]!;
  let ties = kept - sorted.indexOf(floor);
  return logits.map((logit) => (logit > floor || (logit === floor && ties-- > 0) ? logit : -Infinity));
}

/** The `count` likeliest tokens, in order. */
export function likeliest(logits: ArrayLike<number>, count: number): number[] {
  const top: number[] = [];
  for (let token = 0; token < logits.length && count > 0; token++) {
    if (top.length === count && !(logits[token]! > logits[top.at(-1)!]!)) continue;
    top.splice(top.findLastIndex((other) => logits[other]! >= logits[token]!) + 1, 0, token);
    top.length = Math.min(top.length, count);
  }
  return top;
}
