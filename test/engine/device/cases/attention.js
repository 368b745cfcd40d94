import { sum } from "#dist/support/numbers.js";
import { headsOf, seededQkv, throughCache } from "../paging.js";
import * as reference from "../reference/attention.js";
import { segmentsOf } from "./segments.js";

const { range } = reference;

// A group is the length of a parent, and then each child: a length, or a group of its own.
// Scores have a deviation of `spread`, at the default scale. An op that `borrows` has `queries` of its own.
// biome-ignore format: one case a line
const FLAT_SHAPES = [
  { groups: [[5, 3, 1], [7]], heads: 3, kvHeads: 1, headDim: 48 },
  { groups: [], heads: 1, kvHeads: 1, headDim: 16 },
  { groups: [[1]], heads: 1, kvHeads: 1, headDim: 16 },
  { groups: [[1, 1, 1], [1], [2, 1]], heads: 7, kvHeads: 1, headDim: 16, extents: true },
  { groups: [[70]], heads: 2, kvHeads: 1, headDim: 64 },
  { groups: [[33, 5, 67], [3, 2]], heads: 4, kvHeads: 2, headDim: 16, extents: true },
  { groups: [[67, 7, 1, 18]], heads: 2, kvHeads: 2, headDim: 48, repeat: 2 },
  { groups: [[17, 20, 3]], heads: 2, kvHeads: 1, headDim: 128 },
  { groups: [[64, 64], [32, 16]], heads: 1, kvHeads: 1, headDim: 32 },
  { groups: [[133, 140]], heads: 1, kvHeads: 1, headDim: 16, spread: 1 },
  { groups: [[35, 34]], heads: 2, kvHeads: 1, headDim: 16, spread: 40 },
  { groups: [[50, 53, 2], [49]], heads: 16, kvHeads: 1, headDim: 16 },
  { groups: [[9, 9]], heads: 1, kvHeads: 1, headDim: 256 },
  { groups: [[5, [3, 2, 4], 1, [1, 1], 6], [2, [7, 3]], [4]], heads: 3, kvHeads: 1, headDim: 48, extents: true },
  { groups: [[1, [1, 1, 1], [1, 1]]], heads: 1, kvHeads: 1, headDim: 16 },
  { groups: [[70, [33, 5, 67], 9, [31, 2]]], heads: 4, kvHeads: 2, headDim: 16, repeat: 2 },
  { groups: [[64, [64, 64], [32, 16]]], heads: 1, kvHeads: 1, headDim: 32 },
  { groups: [[17, [20, 3, 9]]], heads: 2, kvHeads: 1, headDim: 128 },
  { groups: [[50, [53, 51, 2], 3]], heads: 16, kvHeads: 1, headDim: 16 },
  { groups: [[5, 3, 1], [7]], heads: 2, kvHeads: 1, headDim: 16, window: 1 },
  { groups: [[70, [33, 5, 67], 9], [40]], heads: 2, kvHeads: 1, headDim: 16, window: 37, scale: 0.4 },
  { groups: [[150, 140, 3]], heads: 1, kvHeads: 1, headDim: 32, window: 64 },
  { groups: [[35, [9, 4], 34]], heads: 4, kvHeads: 2, headDim: 16, window: 7, borrows: true, extents: true },
  { groups: [[250, 170, 9]], heads: 1, kvHeads: 1, headDim: 16, window: 141, spread: 1 },
  { groups: [[33, 3, 2]], heads: 2, kvHeads: 1, headDim: 512, borrows: true },
  { groups: [[9, 9]], heads: 1, kvHeads: 1, headDim: 272, window: 5 },
];

function flatAttentionOf(rig, settings) {
  const { groups, heads, kvHeads, headDim, spread = 2, borrows } = settings;
  const segments = segmentsOf(groups);
  const rows = rig.batch(sum(groups.flat(2)));
  const op = {
    ...headsOf(settings),
    qkv: rig.input(rig.act, rows, (heads + 2 * kvHeads) * headDim, Math.sqrt(spread)),
    ...(borrows && { queries: rig.input(rig.act, rows, heads * headDim, Math.sqrt(spread)) }),
    segments: rig.input("i32", rig.batch(segments.length), 3, segments.flat()),
  };
  const visible = reference.visibleRows(segments);
  return { op, rows, visible, forward: reference.attention({ ...rig.host(op), visible }) };
}

/** The probabilities may be rounded for their product with the values. */
const forwardErrors = ({ headDim }, { exponent }) => ({ roundings: 1, terms: headDim, exponent });

export const attention = {
  cases: FLAT_SHAPES,
  async check(rig, settings) {
    const { op, rows, forward } = flatAttentionOf(rig, settings);
    const y = rig.output(rig.act, rows, forward.y.cols);
    const logSums = rig.output("f32", rows, op.heads);
    await rig.run([{ op: "attention", ...op, y, logSums }], settings);
    await rig.expect("y", y, forward.y, forwardErrors(op, forward));
    await rig.expect("logSums", logSums, forward.logSums, { terms: op.headDim, exponent: forward.exponent });
  },
};

export const attentionBackward = {
  // biome-ignore format: one case a line
  cases: [
    ...FLAT_SHAPES,
    { groups: [[19, 7, 5], [6]], heads: 4, kvHeads: 2, headDim: 16, skipped: 16 },
    { groups: [[8, 9, 3]], heads: 2, kvHeads: 1, headDim: 16, skipped: 8 },
    { groups: [[19, [14, 7, 5], [6, 2]]], heads: 4, kvHeads: 2, headDim: 16, skipped: 16 },
    { groups: [[19, [14, 7, 5], [6, 2]]], heads: 4, kvHeads: 2, headDim: 16, skipped: 32 },
    { groups: [[70, [66, 9]]], heads: 2, kvHeads: 1, headDim: 16, skipped: 136 },
    { groups: [[19, 7, 5], [6]], heads: 4, kvHeads: 2, headDim: 16, skipped: 16, accumulate: true },
    { groups: [[70, 66, 9]], heads: 2, kvHeads: 1, headDim: 16, skipped: 64, window: 9, borrows: true, accumulate: true },
  ],
  async check(rig, settings) {
    const { op: shared, rows, visible, forward } = flatAttentionOf(rig, settings);
    const { skipped = 0, borrows, accumulate } = settings;
    const op = {
      op: "attentionBackward",
      ...(skipped && { skipped: rig.input("i32", skipped, 1, range(0, skipped)) }),
      ...shared,
      y: rig.input(rig.act, rows, forward.y.cols, forward.y.values),
      logSums: rig.input("f32", rows, shared.heads, forward.logSums.values),
      dy: rig.input(rig.act, rows, forward.y.cols, skipped ? (random, row) => (row < skipped ? 0 : random() - 0.5) : 1),
      dQkv: rig.state(rig.act, rows, shared.qkv.cols, borrows || accumulate ? 1 : undefined),
      ...(borrows && { dQueries: rig.output(rig.act, rows, forward.y.cols) }),
      ...(accumulate && { accumulate }),
    };
    await rig.run([op], settings);
    // `y` comes rounded, and the scores' gradients may be rounded for their products.
    const errors = { roundings: 2, terms: op.headDim, exponent: forward.exponent };
    const expected = reference.attentionBackward({ ...rig.host(op), visible });
    await rig.expect("dQkv", op.dQkv, expected.dQkv, errors);
    if (borrows) await rig.expect("dQueries", op.dQueries, expected.dQueries, errors);
  },
};

export const pagedAttention = {
  // biome-ignore format: one case a line
  cases: [
    { groups: [[5, 3, 1], [7]], chunks: [5, 2, 1], heads: 3, kvHeads: 1, headDim: 48, masked: true },
    { groups: [], chunks: [1], heads: 1, kvHeads: 1, headDim: 16 },
    { groups: [[1, 2]], chunks: [1], heads: 1, kvHeads: 1, headDim: 16, masked: true, extents: true },
    { groups: [[70, 3, 2]], chunks: [70, 1], heads: 2, kvHeads: 1, headDim: 64, masked: true },
    { groups: [[33, 35, 30], [3, 5]], chunks: [20, 13, 29, 1], heads: 4, kvHeads: 2, headDim: 16, extents: true },
    { groups: [[32, 2], [64, 3], [31, 3]], chunks: [64, 1], heads: 2, kvHeads: 2, headDim: 32, masked: true },
    { groups: [[17, 3, 3]], chunks: [7, 10, 1], heads: 7, kvHeads: 1, headDim: 64, repeat: 2 },
    { groups: [[19, 4], [2]], chunks: [19, 2, 1], heads: 4, kvHeads: 2, headDim: 128, masked: true },
    { groups: [[270, 68, 2]], chunks: [99, 171, 66, 1], heads: 1, kvHeads: 1, headDim: 16, spread: 1 },
    { groups: [[35, 3]], chunks: [35, 1], heads: 2, kvHeads: 1, headDim: 16, spread: 40 },
    { groups: [[9, 2]], chunks: [9, 1], heads: 1, kvHeads: 1, headDim: 256 },
    { groups: [[3, ...Array(33).fill(2)]], chunks: [3, 1], heads: 10, kvHeads: 1, headDim: 16 },
    { groups: [[5, 3, 1], [7]], chunks: [5, 2, 1], heads: 2, kvHeads: 1, headDim: 16, window: 1, masked: true },
    { groups: [[170, 45, 3]], chunks: [99, 71, 40, 1], heads: 2, kvHeads: 1, headDim: 16, window: 37, scale: 0.4 },
    { groups: [[35, 34, 2]], chunks: [35, 31, 1], heads: 4, kvHeads: 2, headDim: 16, window: 33, borrows: true, masked: true },
    { groups: [[480, [35, 2, 3], [1, 2], 2]], chunks: [480, 35, 1], heads: 1, kvHeads: 1, headDim: 16, spread: 1 },
    { groups: [[33, 2]], chunks: [33, 1], heads: 2, kvHeads: 1, headDim: 512, borrows: true },
  ],
  async check(rig, settings) {
    const qkv = seededQkv(rig, settings);
    const visible = reference.visibleRows(segmentsOf(settings.groups));
    const forward = reference.attention({ qkv, ...headsOf(settings), visible });
    await throughCache(rig, settings, qkv, async (op, sources) => {
      const errors = { terms: op.headDim, exponent: forward.exponent };
      await rig.expect("logSums", op.logSums, forward.logSums.pick(sources), errors);
      await rig.expect(`y of ${sources}`.slice(0, 40), op.y, forward.y.pick(sources), forwardErrors(op, forward));
    });
  },
};
