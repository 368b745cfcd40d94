/** What each op writes, and how far two back ends may differ in it when they start from the same inputs. */
import { mean, roundUp } from "../../support/numbers.js";
import type { Op } from "../device/ops.js";
import type { Tensor } from "../device/tensor.js";

/**
 * Rounding to bf16 errs by 0.17% on average. The two back ends round an op's operands and result at most six times
 * between them, which makes 0.4% if the errors are independent. This is four times that.
 */
const ROUNDED = 2 ** -6;
/** For gradients that are summed over tokens. Their rounded terms partly cancel, and the errors do not. */
const CANCELLING = 2 * ROUNDED;
/** For fp32 sums of exact products. Tensor cores truncate, so 2¹³ terms may each lose 2⁻²³ in the same direction. */
export const SUMMED = 2 ** -10;
/** For copies and counters. */
const EXACT = 0;

export interface Output {
  name: string;
  tensor: Tensor;
  /** A share of a row's norm. Absent for what `wrongDraw` checks. */
  tolerance?: number;
  /** Present if the op writes only some columns. */
  writes?(column: number): boolean;
}

function within(tolerance: number | undefined, tensors: Record<string, Tensor | undefined>): Output[] {
  return Object.entries(tensors).flatMap(([name, tensor]) => (tensor ? [{ name, tensor, tolerance }] : []));
}

function part(name: string, tensor: Tensor, writes: (column: number) => boolean): Output {
  return { name, tensor, tolerance: ROUNDED, writes };
}

/** Whether a column lies in one of `count` ranges, whose starts are `step` apart. */
function inRanges(first: number, count: number, step: number, width: number) {
  return (column: number) => column >= first && column < first + count * step && (column - first) % step < width;
}

/** Weights and the KV cache are in each back end's own layout, so a fault in them shows in the op that reads them. */
export function outputsOf(op: Op): Output[] {
  switch (op.op) {
    case "pack":
    case "quantise":
    case "expand":
    case "stash":
      return [];
    case "embed":
      return within(EXACT, { y: op.y });
    case "fetch":
      return op.parts.flatMap(({ rows }) => within(EXACT, { rows }));
    case "linear": {
      const hidden = op.forwardOnly ? undefined : op.lora?.hidden;
      return within(op.y.dtype === "f32" && !op.lora ? SUMMED : ROUNDED, { hidden, y: op.y });
    }
    case "linearBackward": {
      const ups = op.lora?.parts.flatMap(({ dUp }) => within(CANCELLING, { dUp })) ?? [];
      return [...within(ROUNDED, { dx: op.dx }), ...within(CANCELLING, { dDown: op.lora?.dDown }), ...ups];
    }
    case "rmsNorm":
      return [...within(SUMMED, { sum: op.sum }), ...within(ROUNDED, { y: op.y })];
    case "rmsNormBackward":
      return [...within(SUMMED, { dx: op.dx }), ...within(ROUNDED, { rounded: op.rounded })];
    case "softCap":
      return within(SUMMED, { logits: op.logits });
    case "gather":
    case "rope":
    case "swiglu":
      return within(ROUNDED, { y: op.y });
    case "copy": {
      const { width = op.x.cols, to = 0, count = 1, toStep = width } = op;
      return [part("y", op.y, inRanges(to, count, toStep, width))];
    }
    case "ropeBackward":
      return within(ROUNDED, { grad: op.grad });
    case "swigluBackward":
      return within(ROUNDED, { dGateUp: op.dGateUp });
    case "attention":
    case "pagedAttention":
      return within(ROUNDED, { y: op.y, logSums: op.logSums });
    case "attentionBackward":
      return within(CANCELLING, { dQkv: op.dQkv, dQueries: op.dQueries });
    case "logProbs": {
      const { logProbs, entropies, dHidden } = op;
      return [...within(SUMMED, { logProbs, entropies }), ...within(ROUNDED, { dHidden })];
    }
    case "sample": {
      const { positions, counts, tokens, sampled, logProbs } = op;
      return [
        ...within(EXACT, { positions, counts, topTokens: op.steering?.topTokens }),
        ...within(SUMMED, { topLogProbs: op.steering?.topLogProbs }),
        ...within(undefined, { tokens, sampled, logProbs }),
      ];
    }
    case "convolve":
    case "deltaRule":
    case "gate":
      return within(ROUNDED, { y: op.y });
    case "convolveBackward":
      return [...within(ROUNDED, { dy: op.dy }), part("dx", op.dx, (column) => op.gated || column < op.taps.cols)];
    case "deltaRuleBackward": {
      const first = op.dControls.cols - 2 * op.heads;
      return [...within(ROUNDED, { dQkv: op.dQkv }), part("dControls", op.dControls, (column) => column >= first)];
    }
    case "gateBackward": {
      const gates = inRanges(op.first, op.heads, op.stride, op.headDim);
      return [...within(ROUNDED, { dx: op.dx }), part("dGates", op.dGates, gates)];
    }
    case "groupAdvantage":
      return within(SUMMED, { advantages: op.advantages });
    case "gradNorm":
      return within(SUMMED, { norm: op.norm });
    case "adamW":
      return within(SUMMED, { params: op.params, grad: op.grad, mean: op.mean, variance: op.variance });
  }
}

export type Values = Float32Array | Int32Array;

/** Over this many values, rounding errors come close to their average. */
const LEAST_VALUES = 256;

/**
 * The row that differs most, and its error as a share of its norm. Short rows count together with those after them. A
 * row whose terms cancel is small though its errors are not, so none counts as smaller than the typical one. The error
 * is NaN if either side holds NaN.
 */
export function worstRow(actual: Values, expected: Values, cols: number): { row: number; error: number } {
  const size = roundUp(LEAST_VALUES, cols);
  const runs: { row: number; squared: number; norm: number }[] = [];
  for (let start = 0; start < expected.length; start += size) {
    const end = Math.min(start + size, expected.length);
    let [squared, norm] = [0, 0];
    for (let i = start; i < end; i++) {
      const difference = actual[i]! - expected[i]!;
      squared += difference * difference;
      norm += expected[i]! * expected[i]!;
    }
    runs.push({ row: start / cols, squared, norm });
  }
  const typical = mean(runs.map(({ norm }) => norm));
  let worst = { row: 0, error: 0 };
  for (const { row, squared, norm } of runs) {
    const error = squared === 0 ? 0 : Math.sqrt(squared / Math.max(norm, typical));
    if (Number.isNaN(error)) return { row, error };
    if (error > worst.error) worst = { row, error };
  }
  return worst;
}
