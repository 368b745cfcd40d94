/** Sums up A/B comparisons, and how far order and length swayed the judge. */

import { meanOfKnown, sum } from "../../support/numbers.js";
import { mcnemar, SIGNIFICANCE, wilsonInterval } from "../../support/statistics.js";
import type { PairResult } from "./pairwise.js";

/** A share from 0 to 1, with its 95% Wilson interval. Both are null for a share of nothing. */
export interface Rate {
  count: number;
  rate: number | null;
  interval: [low: number, high: number] | null;
}

/** From the side of `a`. Pairs with an error count in `total` and `errors`, and in no rate. */
export interface WinRates {
  total: number;
  errors: number;
  win: Rate;
  loss: Rate;
  tie: Rate;
  /** Of the exact sign test of wins against losses. */
  p_value: number | null;
  verdict: "better" | "worse" | "noise";
  /** Of a local judge: the mean `preference`. */
  preference: number | null;
  /** The answers of which the token limit left nothing. */
  emptied: { a: number; b: number };
  position_bias: {
    /** The pairs whose two orders disagree. */
    disagreement: Rate;
    /** The share of verdicts for a side that went to the one shown first. A fair judge has 0.5. */
    first_rate: number | null;
    /** Of the sign test of pairs that lean to the first place against those that lean to the second. */
    p_value: number | null;
  };
  /** Of the pairs that the judge gave to one of two answers of unequal length: those that the longer won. */
  length_bias: Rate;
}

function rateOf<T>(items: readonly T[], counts: (item: T) => boolean): Rate {
  const count = items.filter(counts).length;
  if (items.length === 0) return { count, rate: null, interval: null };
  return { count, rate: count / items.length, interval: wilsonInterval(count, items.length) };
}

function signTest(up: number, down: number, total: number): number | null {
  return total === 0 ? null : mcnemar(up, down, total).p_value;
}

export function winRates(results: readonly PairResult[]): WinRates {
  const judged = results.filter(({ winner }) => winner !== null);
  const asked = judged.filter(({ orders }) => orders.length > 0);
  const share = (outcome: PairResult["winner"]) => rateOf(judged, ({ winner }) => winner === outcome);
  const [win, loss] = [share("a"), share("b")];
  const p_value = signTest(win.count, loss.count, judged.length);
  // For each verdict, 1 if it went to the answer shown first, and -1 if to the second.
  const places = asked.map(({ orders }) =>
    orders.map(({ winner }, i) => (winner === "tie" ? 0 : winner === "ab"[i] ? 1 : -1)),
  );
  const leaning = (sign: number) => places.filter((both) => Math.sign(sum(both)) === sign).length;
  const decided = asked.filter(({ winner, lengths }) => winner !== "tie" && lengths.a !== lengths.b);
  const emptied = results.flatMap((result) => result.emptied ?? []);
  return {
    total: results.length,
    errors: results.length - judged.length,
    win,
    loss,
    tie: share("tie"),
    p_value,
    verdict: (p_value ?? 1) >= SIGNIFICANCE ? "noise" : win.count > loss.count ? "better" : "worse",
    preference: meanOfKnown(judged.map(({ preference }) => preference)),
    emptied: { a: emptied.filter((side) => side === "a").length, b: emptied.filter((side) => side === "b").length },
    position_bias: {
      disagreement: rateOf(asked, ({ orders }) => orders[0]!.winner !== orders[1]!.winner),
      first_rate: meanOfKnown(places.flat().map((place) => (place === 0 ? null : place === 1))),
      p_value: signTest(leaning(1), leaning(-1), asked.length),
    },
    length_bias: rateOf(decided, ({ winner, lengths }) => (winner === "a") === lengths.a > lengths.b),
  };
}
