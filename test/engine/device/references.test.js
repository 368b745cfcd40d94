/** The backward references against finite differences of the forward ones. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { uniform } from "#dist/engine/self-test/draws.js";
import { randomStream } from "#dist/support/random.js";
import { assertAtMost, relativeError } from "../../helpers/compare.js";
import { attention, attentionBackward, visibleRows } from "./reference/attention.js";
import { linear, linearBackward, logProbs, loraHidden } from "./reference/linear.js";
import { dot, Matrix } from "./reference/matrix.js";
import * as recurrent from "./reference/recurrent.js";
import { rmsNorm, rmsNormBackward, rope, ropeBackward, swiglu, swigluBackward } from "./reference/rows.js";
import { normal } from "./rig.js";

const STEP = 1e-5;
/** A central difference is off by about STEP², and by fp64 rounding over STEP: each near 1e-10. */
const TOLERANCE = 1e-8;

const random = randomStream(["finite differences"]);
const matrix = (rows, cols) => Matrix.of(rows, cols, () => normal(random));

/** Checks that `gradient` is that of `dy · forward()` to `input`. */
function assertGradient(name, gradient, { input, dy, forward }) {
  const lossAt = (i, value) => {
    const kept = input.values[i];
    input.values[i] = value;
    const loss = dot(forward().values, dy.values);
    input.values[i] = kept;
    return loss;
  };
  const slopes = input.values.map((value, i) => (lossAt(i, value + STEP) - lossAt(i, value - STEP)) / (2 * STEP));
  assertAtMost(relativeError(gradient.values, slopes), TOLERANCE, `the error of ${name}`);
}

test("linearBackward", () => {
  const part = (column, width) => ({ column, up: matrix(2, width), dUp: new Matrix(2, width) });
  const lora = { down: matrix(5, 4), dDown: new Matrix(5, 4), parts: [part(1, 3), part(5, 2)], scale: 0.7 };
  const op = { x: matrix(3, 5), weight: matrix(8, 5), bias: matrix(1, 8), dy: matrix(3, 8), lora };
  lora.hidden = loraHidden(op.x, lora);
  const loss = { dy: op.dy, forward: () => linear(op).y };
  assertGradient("dx", linearBackward(op), { ...loss, input: op.x });
  assertGradient("dDown", lora.dDown, { ...loss, input: lora.down });
  for (const { up, dUp } of lora.parts) assertGradient("dUp", dUp, { ...loss, input: up });
});

test("the gradient of logProbs", () => {
  const op = { hidden: matrix(3, 5), weight: matrix(7, 5), targets: new Matrix(3, 1, [6, 0, 2]), temperature: 0.7 };
  const dy = new Matrix(3, 1, [1, 1, 1]);
  for (const cap of [undefined, 2]) {
    const run = () => logProbs({ ...op, cap });
    assertGradient("dHidden", run().dHidden, { input: op.hidden, dy, forward: () => run().logProbs });
  }
});

test("rmsNormBackward", () => {
  const op = { x: matrix(3, 7), gain: matrix(1, 7), eps: 0.1, dy: matrix(3, 7), dx: new Matrix(3, 7) };
  assertGradient("dx", rmsNormBackward(op), { input: op.x, dy: op.dy, forward: () => rmsNorm(op) });
});

test("ropeBackward, with and without a norm", () => {
  for (const gains of [undefined, matrix(2, 4)]) {
    const positions = new Matrix(3, 1, [2, -1, 1]);
    const op = {
      heads: 2,
      kvHeads: 1,
      headDim: 4,
      qkv: matrix(3, 16),
      positions,
      table: matrix(3, gains ? 2 : 4),
      valueNorm: Boolean(gains),
      gains,
      eps: 0.1,
    };
    const dy = matrix(3, 16);
    assertGradient("grad", ropeBackward({ ...op, grad: dy }), { input: op.qkv, dy, forward: () => rope(op) });
  }
});

test("attentionBackward, with a shared prefix", () => {
  // biome-ignore format: a table
  const visible = visibleRows([[0, 2, -1], [2, 2, 0], [4, 1, 0], [5, 2, -1]]);
  assert.deepEqual(visible, [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3], [0, 1, 4], [5], [5, 6]]);
  const op = { heads: 4, kvHeads: 2, headDim: 3, qkv: matrix(7, 24), dy: matrix(7, 12), visible };
  assertGradient("dQkv", attentionBackward(op).dQkv, { input: op.qkv, dy: op.dy, forward: () => attention(op).y });

  const borrower = { ...op, queries: matrix(7, 12), dQkv: new Matrix(7, 24), window: 2, scale: 0.7 };
  const { dQkv, dQueries } = attentionBackward(borrower);
  const outputs = { dy: op.dy, forward: () => attention(borrower).y };
  assertGradient("dQkv", dQkv, { input: op.qkv, ...outputs });
  assertGradient("dQueries", dQueries, { input: borrower.queries, ...outputs });
});

test("swigluBackward", () => {
  for (const gelu of [false, true]) {
    const op = { gateUp: matrix(3, 10), dy: matrix(3, 5), gelu };
    assertGradient("dGateUp", swigluBackward(op), { input: op.gateUp, dy: op.dy, forward: () => swiglu(op) });
  }
});

// biome-ignore format: a table
const TREE = visibleRows([[0, 2, -1], [2, 1, 0], [3, 3, 1], [6, 1, 1], [7, 2, 0], [9, 2, -1]]);

test("convolveBackward, gated or not, under two prefixes", () => {
  for (const gated of [false, true]) {
    const op = { gated, x: matrix(11, 6), taps: matrix(4, 2), bias: matrix(1, 2), dy: matrix(11, 2), visible: TREE };
    const forward = () => recurrent.convolve(op);
    assertGradient("dx", recurrent.convolveBackward(op), { input: op.x, dy: op.dy, forward });
  }
});

test("deltaRuleBackward, with shared keys under two prefixes", () => {
  const decays = new Matrix(2, 2, [-1.6, 0.4, 0.3, -1]);
  const inputs = { qkv: matrix(11, 10), controls: matrix(11, 5), decays, dy: matrix(11, 4), visible: TREE };
  const op = { heads: 2, keyHeads: 1, keyDim: 3, valueDim: 2, ...inputs };
  const loss = { dy: op.dy, forward: () => recurrent.deltaRule(op) };
  const { dQkv, dControls } = recurrent.deltaRuleBackward(op);
  assertGradient("dQkv", dQkv, { ...loss, input: op.qkv });
  assertGradient("dControls", dControls, { ...loss, input: op.controls });
});

test("gateBackward, with and without a norm", () => {
  for (const gain of [undefined, matrix(1, 3)]) {
    const op = { heads: 2, headDim: 3, first: 1, stride: 4, x: matrix(2, 6), gates: matrix(2, 9), gain, eps: 0.1 };
    const loss = { dy: matrix(2, 6), forward: () => recurrent.gate(op) };
    const { dx, dGates } = recurrent.gateBackward({ ...op, dy: loss.dy });
    assertGradient("dx", dx, { ...loss, input: op.x });
    assertGradient("dGates", dGates, { ...loss, input: op.gates });
  }
});

test("uniform follows SplitMix64's published outputs for seed 0", () => {
  for (const [position, output] of [0xe220a8397b1dcdafn, 0x6e789e6aa1b965f4n].entries()) {
    assert.equal(uniform([0, 0], position), (Number(output >> 12n) + 0.5) / 2 ** 52);
  }
});
