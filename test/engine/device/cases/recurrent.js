import { deltaColumns } from "#dist/engine/device/recurrent-ops.js";
import { sum } from "#dist/support/numbers.js";
import { range, visibleRows } from "../reference/attention.js";
import { Matrix } from "../reference/matrix.js";
import * as reference from "../reference/recurrent.js";
import { segmentsOf } from "./segments.js";

/** What a case's segments give an op, its reference, and the tensors that have a row for each token. */
function treeOf(rig, groups) {
  const list = segmentsOf(groups);
  const segments = rig.input("i32", rig.batch(list.length), 3, list.flat());
  return { list, segments, rows: rig.batch(sum(groups.flat(2))), visible: visibleRows(list) };
}

const counted = (rig, count) => (count > 0 ? rig.input("i32", count, 1, range(0, count)) : undefined);

/** A tensor of which an op writes only some values. The others are 0 in the reference, and must stay so. */
const zeros = (rig, rows, cols) => rig.state(rig.act, rows, cols, () => 0);

/**
 * Feeds each segment through a slot of its own, up to the next of `chunks` rows a run (the last size repeats). A child
 * starts from its parent's slot once that is done, and is masked until then. Returns every row's result.
 */
async function throughSlots(rig, { op, perToken, list, expected, stateSize, chunks }) {
  const states = rig.scratch("f32", list.length, stateSize);
  const firstPosition = (s) => (list[s][2] < 0 ? 0 : firstPosition(list[s][2]) + list[list[s][2]][1]);
  const done = list.map(() => 0);
  const isDone = (s) => s < 0 || done[s] === list[s][1];
  const results = new Matrix(expected.rows, expected.cols);
  for (let step = 0; !list.every((_, s) => isDone(s)); step++) {
    const chunk = chunks[Math.min(step, chunks.length - 1)];
    const counts = list.map(([, length, parent], s) => (isDone(parent) ? Math.min(chunk, length - done[s]) : 0));
    const [sources, positions, sequences] = [[], [], []];
    for (const [s, count] of counts.entries()) {
      sequences.push(sources.length, Math.max(1, count), 0);
      sources.push(...(count > 0 ? range(list[s][0] + done[s], count) : [-1]));
      positions.push(...(count > 0 ? range(firstPosition(s) + done[s], count) : [-1]));
      done[s] += count;
    }
    const rows = rig.batch(sources.length);
    const run = {
      ...op,
      positions: rig.input("i32", rows, 1, positions),
      sequences: rig.input("i32", list.length, 3, sequences),
      slots: rig.input(
        "i32",
        list.length,
        3,
        list.flatMap(([, , parent], s) => [s, parent, firstPosition(s)]),
      ),
      states,
      y: rig.output(rig.act, rows, expected.cols),
    };
    for (const name of perToken) {
      const all = rig.host(op[name]);
      run[name] = rig.input(rig.act, rows, all.cols, (_, row, col) => all.at(sources[row], col) ?? Number.NaN);
    }
    await rig.run([run]);
    await rig.expect(`y in run ${step}`, run.y, expected.pick(sources));
    const y = await rig.read(run.y);
    for (const [row, source] of sources.entries()) if (source >= 0) results.slice(source).set(y.slice(row));
  }
  return results;
}

/** Runs a forward op over segments. With `skipped`, it runs again, and must leave those rows of `y` alone. */
async function overSegments(rig, { op, segments, rows, expected, skipped = 0 }) {
  const y = rig.output(rig.act, rows, expected.cols);
  await rig.run([{ ...op, segments, y }]);
  await rig.expect("y", y, expected);
  if (skipped > 0) {
    const again = zeros(rig, rows, expected.cols);
    await rig.run([{ ...op, segments, skipped: counted(rig, skipped), y: again }]);
    await rig.expectExactly("y after skipped rows", again, (await rig.read(y)).values.fill(0, 0, skipped * y.cols));
  }
  return rig.read(y);
}

// biome-ignore format: one case a line
const CONVOLUTIONS = [
  { groups: [[5, 3, 1], [7]], W: 3, C: 16, gated: true, bias: true },
  { groups: [], W: 2, C: 16 },
  { groups: [[1, [1, 1, 4], [2, 1], 3], [1]], W: 4, C: 48, spare: 5, extents: true },
  { groups: [[2, [1, 5, 2]]], W: 2, C: 32, gated: true },
  { groups: [[3, 2]], W: 4, C: 656, bias: true },
  { groups: [[9, [8, 3, 1], 2]], W: 4, C: 16, spare: 40, skipped: 16 },
  { groups: [[5, 4, 2], [3]], W: 3, C: 16, gated: true, skipped: 10 },
  { groups: [[8, 3, 1]], W: 3, C: 16, gated: true, skipped: 8 },
];

function convolutionOf(rig, { groups, W, C, gated = false, bias, spare = 0 }) {
  const tree = treeOf(rig, groups);
  const x = rig.input(rig.act, tree.rows, gated ? 3 * C : C + spare, 1);
  return { ...tree, op: { x, gated, taps: rig.input("f32", W, C, 0.7), bias: bias && rig.input("f32", 1, C, 1) } };
}

export const convolve = {
  cases: [...CONVOLUTIONS, ...CONVOLUTIONS.slice(0, 5).map((each) => ({ ...each, chunks: [2, 1, 3] }))],
  check(rig, settings) {
    const { op, ...tree } = convolutionOf(rig, settings);
    const expected = reference.convolve({ ...rig.host(op), visible: tree.visible });
    const work = { ...settings, ...tree, op: { op: "convolve", ...op }, expected };
    const stateSize = (settings.W - 1) * settings.C;
    return settings.chunks ? throughSlots(rig, { ...work, perToken: ["x"], stateSize }) : overSegments(rig, work);
  },
};

export const convolveBackward = {
  cases: CONVOLUTIONS,
  async check(rig, settings) {
    const { C, skipped = 0 } = settings;
    const { op, segments, rows, visible } = convolutionOf(rig, settings);
    const dy = rig.state(rig.act, rows, C, (random, row) => (row < skipped ? Number.NaN : random() - 0.5));
    const dx = rig.state(rig.act, rows, op.x.cols, (_, row, col) => (row < skipped || col < C ? Number.NaN : 0));
    await rig.run([{ op: "convolveBackward", ...op, segments, skipped: counted(rig, skipped), dy, dx }]);
    const host = rig.host({ ...op, dy });
    host.dy.values.fill(0, 0, skipped * C);
    // The gradient to each sum is stored in `dy`.
    await rig.expect("dx", dx, reference.convolveBackward({ ...host, visible }), { roundings: 1 });
  },
};

const SMALL_HEAD = { heads: 1, keyHeads: 1, keyDim: 16, valueDim: 16 };

// biome-ignore format: one case a line
const DELTAS = [
  { groups: [[5, 3, 1], [7]], heads: 4, keyHeads: 2, keyDim: 16, valueDim: 32 },
  { groups: [], ...SMALL_HEAD },
  { groups: [[1, [1, 1, 2], [2, 1], 3], [1]], ...SMALL_HEAD, extents: true },
  { groups: [[37, [13, 35, 2], 18]], heads: 2, keyHeads: 1, keyDim: 32, valueDim: 16 },
  { groups: [[32, [32, 16]], [33]], ...SMALL_HEAD },
  { groups: [[18, 2]], heads: 2, keyHeads: 2, keyDim: 80, valueDim: 128 },
];

/** Even heads forget slowly, and odd ones within a few tokens. */
function deltaOf(rig, { groups, heads, keyHeads, keyDim, valueDim }) {
  const tree = treeOf(rig, groups);
  const op = {
    heads,
    keyHeads,
    keyDim,
    valueDim,
    qkv: rig.input(rig.act, tree.rows, 2 * keyHeads * keyDim + heads * valueDim, 1),
    controls: rig.input(rig.act, tree.rows, 3 + 2 * heads, 1.5),
    decays: rig.input("f32", 2, heads, (random, row, head) => (row === 0 ? [-4, 1.4][head % 2] : random() - 0.5)),
  };
  return { ...tree, op, columns: deltaColumns(op) };
}

export const deltaRule = {
  cases: [
    ...DELTAS,
    ...[16, 40, 48].map((skipped) => ({ groups: [[37, [13, 5, 2], 3], [2]], ...SMALL_HEAD, skipped })),
    { ...DELTAS[0], chunks: [2, 1] },
    { ...DELTAS[2], chunks: [1] },
    { ...DELTAS[3], chunks: [15, 1, 1, 40, 7] },
  ],
  check(rig, settings) {
    const { op, columns, ...tree } = deltaOf(rig, settings);
    const expected = reference.deltaRule({ ...rig.host(op), visible: tree.visible });
    const marks = settings.skipped && rig.scratch("f32", 1, columns.marks);
    const work = { ...settings, ...tree, op: { op: "deltaRule", ...op, marks }, expected };
    const slots = { perToken: ["qkv", "controls"], stateSize: columns.states };
    return settings.chunks ? throughSlots(rig, { ...work, ...slots }) : overSegments(rig, work);
  },
};

/**
 * A run is the segments that it takes of the case's, and the rows that it skips. It inherits what the run before
 * skipped. A row's `dy` comes in the first run that goes back through it, and the runs' results add up to the whole's.
 */
// biome-ignore format: one case a line
const CARRIED = [
  { groups: [[19, 7, 5, 3], [4]], runs: [[[0, 1], 16], [[0, 2], 16], [[0, 3, 4], 0]] },
  { groups: [[8, 9, 3]], runs: [[[0, 1], 8], [[0, 2], 0]] },
  { groups: [[43, [30, 2, 3], [7, 4, 1], 6]], runs: [[[0, 1, 2], 72], [[0, 1, 3], 40], [[0, 4, 5], 48], [[0, 4, 6, 7], 0]] },
  { groups: [[32, [33, 2, 3], 6]], runs: [[[0, 4], 32], [[0, 1, 2], 64], [[0, 1, 3], 0]] },
];

export const deltaRuleBackward = {
  cases: [...DELTAS, ...CARRIED.map((each) => ({ ...each, ...SMALL_HEAD, heads: 2 }))],
  async check(rig, settings) {
    const { op, columns, list, rows: allRows, visible } = deltaOf(rig, settings);
    const whole = { ...op, dy: rig.input(rig.act, allRows, op.heads * op.valueDim, 1) };
    const expected = reference.deltaRuleBackward({ ...rig.host(whole), visible });
    const marks = settings.runs && rig.scratch("f32", 1, columns.backwardMarks);
    const totals = {
      dQkv: new Matrix(visible.length, op.qkv.cols),
      dControls: new Matrix(visible.length, op.controls.cols),
    };
    const used = new Set();
    let inherited = 0;
    for (const [taken, skipped] of settings.runs ?? [[[...list.keys()], 0]]) {
      const sources = taken.flatMap((s) => range(list[s][0], list[s][1]));
      const table = taken.flatMap((s) => [sources.indexOf(list[s][0]), list[s][1], taken.indexOf(list[s][2])]);
      const rows = rig.batch(sources.length);
      const picked = (tensor, from = sources) =>
        rig.input(rig.act, rows, tensor.cols, rig.host(tensor).pick(from).values);
      const run = {
        op: "deltaRuleBackward",
        ...op,
        qkv: picked(op.qkv),
        controls: picked(op.controls),
        dy: picked(
          whole.dy,
          sources.map((source) => (used.has(source) ? -1 : source)),
        ),
        segments: rig.input("i32", rig.batch(taken.length), 3, table),
        skipped: counted(rig, skipped),
        inherited: counted(rig, inherited),
        marks,
        room: rig.scratch("f32", rows, columns.room),
        dQkv: zeros(rig, rows, op.qkv.cols),
        dControls: zeros(rig, rows, op.controls.cols),
      };
      await rig.run([run]);
      for (const [name, total] of Object.entries(totals)) {
        const { values } = await rig.read(run[name]);
        for (const [i, value] of values.entries())
          total.add(sources[Math.floor(i / total.cols)], i % total.cols, value);
      }
      for (const source of sources.slice(skipped)) used.add(source);
      inherited = skipped;
    }
    for (const [name, total] of Object.entries(totals)) {
      // Each run's share is rounded by itself.
      const tensor = rig.input(settings.runs ? "f32" : rig.act, total.rows, total.cols, total.values);
      if (settings.runs) expected[name].squares = expected[name].squares.map((square, i) => square + total.squares[i]);
      await rig.expect(name, tensor, expected[name], { roundings: settings.runs ? 1 : 0 });
    }
  },
};

// biome-ignore format: one case a line
const GATES = [
  { T: 3, heads: 2, headDim: 16, first: 3, stride: 16, normed: true },
  { T: 0, heads: 1, headDim: 16, first: 0, stride: 16 },
  { T: 2, heads: 5, headDim: 48, first: 48, stride: 96, extents: true },
  { T: 2, heads: 1, headDim: 128, first: 0, stride: 128, normed: true },
];

function gatingOf(rig, { T, normed, heads, headDim, first, stride }) {
  const rows = rig.batch(T);
  const x = rig.input(rig.act, rows, heads * headDim, 1);
  const gates = rig.input(rig.act, rows, first + heads * stride + 2, 2);
  const gain = normed && rig.input("f32", 1, headDim, 1);
  return { rows, op: { heads, headDim, first, stride, x, gates, gain, eps: 0.01 } };
}

export const gate = {
  cases: GATES,
  async check(rig, settings) {
    const { rows, op } = gatingOf(rig, settings);
    const y = rig.output(rig.act, rows, op.x.cols);
    await rig.run([{ op: "gate", ...op, y }]);
    await rig.expect("y", y, reference.gate(rig.host(op)), { terms: op.headDim });
  },
};

export const gateBackward = {
  cases: GATES,
  async check(rig, settings) {
    const { rows, op: shared } = gatingOf(rig, settings);
    const op = { ...shared, dy: rig.input(rig.act, rows, shared.x.cols, 1) };
    const outputs = { dx: rig.output(rig.act, rows, op.x.cols), dGates: zeros(rig, rows, op.gates.cols) };
    await rig.run([{ op: "gateBackward", ...op, ...outputs }]);
    for (const [name, expected] of Object.entries(reference.gateBackward(rig.host(op))))
      await rig.expect(name, outputs[name], expected, { terms: op.headDim });
  },
};
