/** Checks a user's loss on made-up completions: its gradient against finite differences, and which settings it reads. */
import { isDeepStrictEqual } from "node:util";
import { largest } from "../support/numbers.js";
import { randomStream } from "../support/random.js";
import type { LossInput, LossOutput } from "./objective-types.js";

/** The loss's output for each input. Every number in them is finite. */
export type Evaluate = (inputs: LossInput[]) => Promise<LossOutput[]>;

export type Fixed = Pick<LossInput, "klCoef" | "clipRange" | "clipRangeHigh" | "maxNewTokens" | "options">;

/**
 * The centre and the spread of the tokens' log ratios: a batch's first update, and then both sides of a narrow and of a
 * wide clip, for single tokens and for whole completions.
 */
const LOG_RATIOS = [
  [0, 0],
  [0, 2e-4],
  [0, 0.1],
  [0, 2],
  [0.5, 0.1],
  [-0.5, 0.1],
] as const;
const ADVANTAGES = [0.75, -1.25, 0];
const LENGTHS = [1, 5, 12];

export function madeUpCompletions(fixed: Fixed): LossInput[] {
  const random = randomStream(["gradient check"]);
  const near = (values: number[], centre: number, spread: number) =>
    values.map((value) => Math.min(-0.001, value - centre - spread * (2 * random() - 1)));
  const cases = LOG_RATIOS.flatMap((ratios) =>
    ADVANTAGES.flatMap((advantage) => LENGTHS.map((length) => ({ ratios, advantage, length }))),
  );
  return cases.map(({ ratios: [centre, spread], advantage, length }, i) => {
    const logProbs = Array.from({ length }, () => -0.05 - 6 * random());
    const oldLogProbs = near(logProbs, centre, spread);
    return {
      ...fixed,
      logProbs,
      detachedLogProbs: logProbs,
      oldLogProbs,
      sampledLogProbs: near(oldLogProbs, 0, 0.01),
      referenceLogProbs: fixed.klCoef > 0 ? near(logProbs, 0, i % 2) : null,
      advantage,
      step: i % 4 < 2 ? 1 : 1000,
      totalTokens: length + 20,
      totalCompletions: 4,
    };
  });
}

/** The second step is for a loss that rounds to fp32 on the way, which hides the first. */
const [FINE, COARSE] = [1e-6, 1e-3];
const STEPS = [-FINE, FINE, -COARSE, COARSE];
/** Relative. A one-sided difference of `exp` is off by half its step. */
const TOLERANCE = 2e-3;

/** The slope at a token by differences, if `claimed` is not it. `moved` is the loss after each of `STEPS`. */
function otherSlope(claimed: number, loss: number, moved: readonly number[], floor: number): number | undefined {
  const [left, right, ...coarse] = STEPS.map((step, i) => (moved[i]! - loss) / step) as [
    number,
    number,
    number,
    number,
  ];
  const rounding = (100 * Number.EPSILON * Math.abs(loss)) / FINE;
  const slack = TOLERANCE * Math.abs(claimed) + floor + rounding;
  // At a kink, anything between the slopes of its two sides is right.
  if (claimed >= Math.min(left, right) - slack && claimed <= Math.max(left, right) + slack) return undefined;
  const isNear = [...coarse, (coarse[0] + coarse[1]) / 2].some((slope) => Math.abs(slope - claimed) <= slack);
  return isNear ? undefined : (left + right) / 2;
}

const shown = (value: number) => Number(value.toPrecision(5));

/** The first token whose gradient is wrong, in words. */
export async function gradientFault(
  evaluate: Evaluate,
  completions: readonly LossInput[],
): Promise<string | undefined> {
  for (const input of completions) {
    const { logProbs, oldLogProbs, advantage } = input;
    const moves = logProbs.flatMap((value, token) =>
      STEPS.map((step) => ({ ...input, logProbs: logProbs.with(token, value + step) })),
    );
    const [own, ...moved] = await evaluate([input, ...moves]);
    const gradient = Array.from(own!.gradient);
    const floor = 1e-5 * largest(gradient.map(Math.abs));
    for (const [token, claimed] of gradient.entries()) {
      const losses = moved.slice(token * STEPS.length, (token + 1) * STEPS.length).map(({ loss }) => loss);
      const slope = otherSlope(claimed, own!.loss, losses, floor);
      if (slope === undefined) continue;
      const ratio = Math.exp(logProbs[token]! - oldLogProbs[token]!);
      return (
        `at token ${token} of a made-up completion (length ${logProbs.length}, advantage ${advantage}, log-probability ` +
        `${shown(logProbs[token]!)}, ratio ${shown(ratio)}) it gives ${shown(claimed)}, and finite differences of its ` +
        `loss give ${shown(slope)}`
      );
    }
  }
  return undefined;
}

/** What each config key alters in a loss's input. */
const CHANGES = {
  kl_coef: ({ klCoef, referenceLogProbs }) => ({
    klCoef: 2 * klCoef,
    referenceLogProbs: referenceLogProbs?.map((value) => value - 0.5) ?? null,
  }),
  clip_range: ({ clipRange, clipRangeHigh }) => ({ clipRange: clipRange / 100, clipRangeHigh: clipRangeHigh / 100 }),
  clip_range_high: ({ clipRangeHigh }) => ({ clipRangeHigh: clipRangeHigh / 100 }),
} satisfies Record<string, (input: LossInput) => Partial<LossInput>>;

export type LossKey = keyof typeof CHANGES;

export async function hasEffect(evaluate: Evaluate, completions: LossInput[], key: LossKey): Promise<boolean> {
  const changed = completions.map((input) => ({ ...input, ...CHANGES[key](input) }));
  return !isDeepStrictEqual(await evaluate(completions), await evaluate(changed));
}
