import { Matrix } from "../reference/matrix.js";
import * as reference from "../reference/rows.js";
import { normal } from "../rig.js";

const EPS = Math.fround(1e-5);
const gainAt = (random) => 1 + 0.5 * normal(random);
/** Rows range from so small that `eps` matters to very large, and one is all zeros. */
const residualAt = (random, row) => [1, 0.003, 300, 0][row % 4] * normal(random);

const NORM_SHAPES = [
  { T: 7, H: 47 },
  { T: 0, H: 16 },
  { T: 1, H: 1 },
  { T: 5, H: 1031, extents: true },
  { T: 33, H: 64 },
  { T: 70, H: 24, extents: true },
];

export const rmsNorm = {
  cases: [
    { T: 5, H: 33, add: true },
    ...NORM_SHAPES,
    { T: 7, H: 577, add: true, inPlace: true },
    { T: 33, H: 64, add: true, inPlace: true, repeat: 3, extents: true },
  ],
  async check(rig, { T, H, add, inPlace, repeat = 1 }) {
    const rows = rig.batch(T);
    const x = rig[inPlace ? "state" : "input"]("f32", rows, H, residualAt);
    const op = {
      op: "rmsNorm",
      x,
      ...(add && { add: rig.input(rig.act, rows, H, 1), sum: inPlace ? x : rig.output("f32", rows, H) }),
      gain: rig.input("f32", 1, H, gainAt),
      eps: EPS,
      y: rig.output(rig.act, rows, H),
    };
    await rig.run([op], { repeat });
    const host = rig.host(op);
    for (let i = 0; add && i < repeat; i++) {
      host.x = Matrix.of(T, H, (row, col) => Math.fround(host.x.at(row, col) + host.add.at(row, col)));
    }
    if (add) await rig.expectExactly("sum", op.sum, host.x.values);
    await rig.expect("y", op.y, reference.rmsNorm(host), { terms: H });
  },
};

export const rmsNormBackward = {
  cases: [
    ...NORM_SHAPES,
    { T: 7, H: 577, accumulate: true },
    { T: 33, H: 64, accumulate: true, repeat: 2, extents: true },
  ],
  async check(rig, { T, H, accumulate = false, repeat = 1 }) {
    const rows = rig.batch(T);
    const op = {
      op: "rmsNormBackward",
      x: rig.input("f32", rows, H, residualAt),
      gain: rig.input("f32", 1, H, gainAt),
      eps: EPS,
      dy: rig.input(rig.act, rows, H, 1),
      dx: accumulate ? rig.state("f32", rows, H, 1) : rig.output("f32", rows, H),
      accumulate,
      rounded: rig.output(rig.act, rows, H),
    };
    await rig.run([op], { repeat });
    const host = rig.host(op);
    host.dx ??= new Matrix(T, H);
    for (let i = 0; i < repeat; i++) reference.rmsNormBackward(host);
    await rig.expect("dx", op.dx, host.dx, { terms: H });
    await rig.expectExactly("rounded", op.rounded, (await rig.read(op.dx)).values);
  },
};

const ROPE_SHAPES = [
  { T: 7, heads: 3, kvHeads: 1, headDim: 48, gains: true },
  { T: 0, heads: 1, kvHeads: 1, headDim: 16 },
  { T: 1, heads: 1, kvHeads: 1, headDim: 16, gains: true },
  { T: 5, heads: 7, kvHeads: 1, headDim: 64, extents: true },
  { T: 5, heads: 4, kvHeads: 2, headDim: 128, gains: true, extents: true },
  { T: 33, heads: 2, kvHeads: 2, headDim: 48 },
  { T: 70, heads: 2, kvHeads: 1, headDim: 16, gains: true },
  { T: 2, heads: 1, kvHeads: 1, headDim: 256, gains: true },
  { T: 3, heads: 2, kvHeads: 1, headDim: 512, gains: true, valueNorm: true },
  { T: 5, heads: 3, kvHeads: 1, headDim: 48, valueNorm: true, rotated: 16 },
  { T: 5, heads: 2, kvHeads: 2, headDim: 128, rotated: 96 },
  { T: 4, heads: 2, kvHeads: 1, headDim: 256, gains: true, rotated: 64, extents: true },
  { T: 7, heads: 3, kvHeads: 0, headDim: 32, gains: true },
];
const POSITIONS = 41;

function rotationOf(rig, rows, { heads, kvHeads, headDim, gains, valueNorm, inPlace, rotated = headDim }) {
  const half = rotated / 2;
  const tableAt = (_, position, col) => (col < half ? Math.cos : Math.sin)(position * 50 ** -((col % half) / half));
  const positionAt = (random, row) => [POSITIONS - 1, -1, 0][row] ?? Math.floor(random() * POSITIONS);
  return {
    heads,
    kvHeads,
    headDim,
    qkv: rig[inPlace ? "state" : "input"](rig.act, rows, (heads + 2 * kvHeads) * headDim, residualAt),
    positions: rig.input("i32", rows, 1, positionAt),
    table: rig.input("f32", POSITIONS, rotated, tableAt),
    ...(gains && { gains: rig.input("f32", kvHeads > 0 ? 2 : 1, headDim, gainAt) }),
    valueNorm,
    eps: EPS,
  };
}

export const rope = {
  cases: [
    ...ROPE_SHAPES,
    { T: 7, heads: 6, kvHeads: 2, headDim: 48, gains: true, inPlace: true },
    { T: 5, heads: 2, kvHeads: 1, headDim: 64, inPlace: true, extents: true },
    { T: 5, heads: 2, kvHeads: 1, headDim: 64, inPlace: true, rotated: 32, valueNorm: true },
  ],
  async check(rig, settings) {
    const rows = rig.batch(settings.T);
    const op = { op: "rope", ...rotationOf(rig, rows, settings) };
    op.y = settings.inPlace ? op.qkv : rig.output(rig.act, rows, op.qkv.cols);
    await rig.run([op]);
    await rig.expect("y", op.y, reference.rope(rig.host(op)), { terms: op.headDim });
  },
};

export const ropeBackward = {
  cases: ROPE_SHAPES,
  async check(rig, settings) {
    const rows = rig.batch(settings.T);
    const op = { op: "ropeBackward", ...rotationOf(rig, rows, settings) };
    op.grad = rig.state(rig.act, rows, op.qkv.cols, 1);
    await rig.run([op]);
    await rig.expect("grad", op.grad, reference.ropeBackward(rig.host(op)), { terms: op.headDim });
  },
};

const SWIGLU_SHAPES = [
  { T: 7, I: 47 },
  { T: 0, I: 16 },
  { T: 1, I: 1 },
  { T: 5, I: 1031, extents: true },
  { T: 33, I: 64 },
  { T: 70, I: 9, extents: true },
  { T: 7, I: 47, gelu: true },
  { T: 6, I: 136, gelu: true, extents: true },
];
/** Some rows have gates far past the range of an fp32 `exp`. */
const gateAt = (random, row) => [2, 10, 100][row % 3] * normal(random);

export const swiglu = {
  cases: SWIGLU_SHAPES,
  async check(rig, { T, I, gelu }) {
    const rows = rig.batch(T);
    const op = { op: "swiglu", gelu, gateUp: rig.input(rig.act, rows, 2 * I, gateAt), y: rig.output(rig.act, rows, I) };
    await rig.run([op]);
    await rig.expect("y", op.y, reference.swiglu(rig.host(op)));
  },
};

export const swigluBackward = {
  cases: SWIGLU_SHAPES,
  async check(rig, { T, I, gelu }) {
    const rows = rig.batch(T);
    const op = {
      op: "swigluBackward",
      gelu,
      gateUp: rig.input(rig.act, rows, 2 * I, gateAt),
      dy: rig.input(rig.act, rows, I, 1),
      dGateUp: rig.output(rig.act, rows, 2 * I),
    };
    await rig.run([op]);
    await rig.expect("dGateUp", op.dGateUp, reference.swigluBackward(rig.host(op)));
  },
};

export const softCap = {
  cases: [
    { T: 7, V: 131, cap: 30 },
    { T: 0, V: 16, cap: 1 },
    { T: 5, V: 1032, cap: 0.5, extents: true },
  ],
  async check(rig, { T, V, cap }) {
    const op = { op: "softCap", logits: rig.state("f32", rig.batch(T), V, gateAt), cap };
    await rig.run([op]);
    await rig.expect("logits", op.logits, reference.softCap(rig.host(op)));
  },
};
