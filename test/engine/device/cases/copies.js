import { roundUp, sum } from "#dist/support/numbers.js";
import { Matrix } from "../reference/matrix.js";
import { normal, roundedTo } from "../rig.js";

const typeOf = (rig, name) => (name === "act" ? rig.act : name);

export const pack = {
  // A piece is its first row, its row count and its type.
  // biome-ignore format: one case a line
  cases: [
    { N: 70, K: 33, pieces: [[0, 70, "f32"]] },
    { N: 1, K: 1, pieces: [[0, 1, "bf16"]] },
    { N: 64, K: 32, pieces: [[5, 0, "bf16"], [9, 33, "f32"]], extents: true },
    { N: 200, K: 47, pieces: [[131, 69, "bf16"], [0, 7, "f32"], [7, 60, "bf16"], [70, 61, "f32"]] },
    { N: 65, K: 530, pieces: [[1, 64, "bf16"]] },
  ],
  /** The layout is private, so the weight is read back through `embed`. */
  async check(rig, { N, K, pieces }) {
    const weight = rig.packed(N, K);
    const expected = new Matrix(N, K);
    const ops = pieces.map(([firstRow, count, dtype]) => {
      const source = rig.input(dtype, rig.batch(count), K, 1);
      expected.values.set(rig.host(source).values, firstRow * K);
      return { op: "pack", source, weight, firstRow };
    });
    const tokens = rig.input("i32", N, 1, (_, row) => row);
    const y = rig.output("f32", N, K);
    await rig.run([...ops, { op: "embed", tokens, weight, y }]);
    await rig.expectExactly("weight", y, roundedTo(rig.act, expected.values));
  },
};

export const embed = {
  cases: [
    { T: 7, V: 131, H: 47 },
    { T: 0, V: 5, H: 16 },
    { T: 1, V: 1, H: 1 },
    { T: 33, V: 65, H: 64, extents: true },
    { T: 5, V: 70, H: 577 },
  ],
  async check(rig, { T, V, H }) {
    const rows = rig.batch(T);
    const weight = await rig.weight(V, H, 1);
    const tokens = rig.input("i32", rows, 1, (random, row) => [V - 1, 0][row] ?? Math.floor(random() * V));
    const op = { op: "embed", tokens, weight, y: rig.output("f32", rows, H) };
    await rig.run([op]);
    const host = rig.host(op);
    await rig.expectExactly("y", op.y, Matrix.of(T, H, (row, col) => host.weight.at(host.tokens.at(row), col)).values);
  },
};

export const gather = {
  cases: [
    { T: 7, n: 5, H: 47, from: "f32", to: "act", scaled: true },
    { T: 0, n: 3, H: 16, from: "act", to: "act" },
    { T: 5, n: 0, H: 8, from: "f32", to: "act", scaled: true, extents: true },
    { T: 1, n: 1, H: 1, from: "act", to: "f32" },
    { T: 33, n: 70, H: 64, from: "act", to: "act", extents: true },
    { T: 70, n: 7, H: 33, from: "act", to: "f32", scaled: true, extents: true },
    { T: 3, n: 4, H: 24, from: "act", to: "f32" },
    { T: 5, n: 4, H: 577, from: "f32", to: "f32", scaled: true },
    { T: 7, n: 5, H: 47, from: "act", to: "act", accumulate: true },
    { T: 9, n: 9, H: 64, from: "act", to: "act", accumulate: true, extents: true },
  ],
  async check(rig, { T, n, H, from, to, scaled, accumulate }) {
    const [rows, sources] = [rig.batch(T), rig.batch(n)];
    // A row with a scale of 0 holds NaN: it must be skipped, not multiplied.
    const skipped = (row) => scaled && row % 3 === 1;
    const op = {
      op: "gather",
      x: rig.input(typeOf(rig, from), sources, H, (random, row) => (skipped(row) ? Number.NaN : normal(random))),
      index: rig.input("i32", rows, 1, (_, row) => (n === 0 || row % 4 === 2 ? -1 : n - 1 - ((row * 3) % n))),
      ...(scaled && { scales: rig.input("f32", sources, 1, (random, row) => (skipped(row) ? 0 : normal(random))) }),
      ...(accumulate && { accumulate }),
      y: accumulate ? rig.state(rig.act, rows, H, 1) : rig.output(typeOf(rig, to), rows, H),
    };
    await rig.run([op]);
    const { x, index, scales, y } = rig.host(op);
    const valueAt = (i, col) => (i < 0 || skipped(i) ? 0 : (scales?.at(i) ?? 1) * x.at(i, col));
    const expected = Matrix.of(T, H, (row, col) => valueAt(index.at(row), col) + (accumulate ? y.at(row, col) : 0));
    await rig.expectExactly("y", op.y, expected.values);
  },
};

export const copy = {
  cases: [
    { T: 7, H: 47, W: 47, types: ["f32", "act"] },
    { T: 0, H: 16, W: 16, types: ["act", "act"] },
    { T: 5, H: 64, W: 32, types: ["act", "f32"], from: 40, to: 8, width: 24, scale: 0.3, extents: true },
    { T: 33, H: 9, W: 577, types: ["act", "f32"], to: 500, accumulate: true },
    { T: 3, H: 16, W: 48, types: ["f32", "act"], to: 32, scale: -2 },
    { T: 3, H: 24, W: 24, types: ["act", "act"], scale: 0.22, inPlace: true },
    { T: 3, H: 33, W: 33, types: ["act", "act"], from: 1, width: 32, accumulate: true },
    { T: 9, H: 1032, W: 1032, types: ["f32", "f32"], scale: 12, accumulate: true, extents: true },
    { T: 3, H: 96, W: 56, types: ["act", "act"], from: 16, width: 16, count: 3, fromStep: 32 },
    { T: 3, H: 15, W: 31, types: ["act", "act"], to: 2, width: 5, count: 3, toStep: 10 },
    { T: 2, H: 5, W: 5, types: ["f32", "f32"], from: 2, to: 2, width: 3, scale: 3, inPlace: true },
  ],
  async check(rig, { T, H, W, types, inPlace, extents: _, ...settings }) {
    const rows = rig.batch(T);
    const y = rig.state(typeOf(rig, types[1]), rows, W, 1);
    const x = inPlace ? y : rig.input(typeOf(rig, types[0]), rows, H, 1);
    const op = { op: "copy", x, y, ...settings };
    const { from = 0, to = 0, width = H, count = 1, fromStep = width, toStep = width, scale = 1, accumulate } = op;
    await rig.run([op]);
    const host = rig.host(op);
    const expected = Matrix.of(T, W, (row, col) => {
      const [range, i] = [Math.floor((col - to) / toStep), (col - to) % toStep];
      if (col < to || range >= count || i >= width) return host.y.at(row, col);
      const value = Math.fround(Math.fround(scale) * host.x.at(row, from + range * fromStep + i));
      return accumulate ? value + host.y.at(row, col) : value;
    });
    await rig.expectExactly("y", y, expected.values);
  },
};

/** A store's row is the ops' own business, so rows go in by `stash` and come out by `fetch`, in another order. */
async function checkStored(rig, { T, widths, spare = 0 }) {
  const rows = rig.batch(T);
  const dtypeOf = (i) => (i % 2 ? "f32" : rig.act);
  const store = rig.scratch("f32", T + 2, spare + sum(widths.map((cols) => roundUp(cols, 16))));
  const slotOf = (row) => (row % 4 === 2 ? -1 : T + 1 - row);
  const slotsOf = (sourceOf) => rig.input("i32", rows, 1, (_, row) => slotOf(sourceOf(row)));
  const from = widths.map((cols, i) => ({ rows: rig.input(dtypeOf(i), rows, cols, 1) }));
  const to = widths.map((cols, i) => ({ rows: rig.state(dtypeOf(i), rows, cols, 1) }));
  const reversed = (row) => T - 1 - row;
  await rig.run([
    { op: "stash", store, slots: slotsOf((row) => row), parts: from },
    { op: "fetch", store, slots: slotsOf(reversed), parts: to },
  ]);
  for (const [i, cols] of widths.entries()) {
    const [x, before] = [rig.host(from[i].rows), rig.host(to[i].rows)];
    const valueAt = (row, col) => (slotOf(reversed(row)) < 0 ? before.at(row, col) : x.at(reversed(row), col));
    await rig.expectExactly(`part ${i}`, to[i].rows, Matrix.of(T, cols, valueAt).values);
  }
}

export const stash = {
  cases: [
    { T: 7, widths: [47, 9, 64, 2], spare: 3 },
    { T: 0, widths: [16] },
    { T: 33, widths: [1160, 577], extents: true },
  ],
  check: checkStored,
};

export const fetch = { cases: [{ T: 3, widths: Array.from({ length: 19 }, (_, i) => i + 2) }], check: checkStored };
