/** What GAIA adds to an evaluation's summary. */

import { repliesOf } from "../../chat/transcript.js";
import { groupBy } from "../../support/groups.js";
import { known, meanOfKnown, sum } from "../../support/numbers.js";
import { wilsonInterval } from "../../support/statistics.js";
import { isUnscored, type Sample } from "../sample.js";
import type { GaiaScorer } from "./match.js";

/** How some questions went. Shares leave out faults and failed requests, and are null where answers are hidden. */
export interface GaiaScore {
  total: number;
  correct: number | null;
  exact_match: number | null;
  /** The 95% Wilson interval. */
  exact_match_interval: [low: number, high: number] | null;
  /** Exact matches count too. */
  partial_match: number | null;
  /** The share of replies with a final answer. */
  answered: number | null;
  /** A step is a reply of the model. Null for stored answers. */
  mean_steps: number | null;
  mean_steps_when_right: number | null;
}

export interface GaiaScores extends GaiaScore {
  scorer: GaiaScorer;
  levels: (GaiaScore & { level: number })[];
  /** The fall in exact match from a level to the next, as a share of the first. Null if that is 0. */
  drop_rates: { from: number; to: number; rate: number | null }[];
}

function stepsOf({ episode, finish_reason }: Sample): number | null {
  if (episode) return repliesOf(episode).length;
  return finish_reason === null ? null : 1;
}

function scoreOf(all: readonly Sample[]): GaiaScore {
  const samples = all.filter((sample) => !isUnscored(sample));
  const graded = known(samples.map(({ correct }) => correct));
  return {
    total: all.length,
    correct: graded.length > 0 ? sum(graded) : null,
    exact_match: meanOfKnown(graded),
    exact_match_interval: graded.length > 0 ? wilsonInterval(sum(graded), graded.length) : null,
    partial_match: meanOfKnown(samples.map(({ metrics }) => metrics?.partial)),
    answered: meanOfKnown(samples.map(({ metrics }) => metrics?.answered)),
    mean_steps: meanOfKnown(samples.map(stepsOf)),
    mean_steps_when_right: meanOfKnown(samples.filter(({ correct }) => correct).map(stepsOf)),
  };
}

/** Each sample has its level in the column `level`. */
export function gaiaScores(samples: readonly Sample[], scorer: GaiaScorer): GaiaScores {
  const levels = [...groupBy(samples, ({ columns }) => Number(columns!.level))]
    .sort(([a], [b]) => a - b)
    .map(([level, group]) => ({ level, ...scoreOf(group) }));
  const drop_rates = levels.flatMap(({ level, exact_match: easier }) => {
    const harder = levels.find((next) => next.level === level + 1)?.exact_match ?? null;
    if (easier === null || harder === null) return [];
    return { from: level, to: level + 1, rate: easier === 0 ? null : (easier - harder) / easier };
  });
  return { scorer, ...scoreOf(samples), levels, drop_rates };
}
