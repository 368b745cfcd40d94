import assert from "node:assert/strict";
import * as reference from "../reference/linear.js";
import { Matrix } from "../reference/matrix.js";
import { dequantised, FORMS } from "../reference/quantised.js";

const inEachForm = (cases) => cases.flatMap((settings) => Object.keys(FORMS).map((form) => ({ ...settings, form })));

/** Each of bf16's 128 significands is a scale, and meets every level. */
function everyLevel(form) {
  const { unit, levels } = FORMS[form];
  return (_, row, col) => (1 + row / 128) * (col % 64 === 0 ? 1 : levels[(col - (col >> 6)) % levels.length] / unit);
}

const FILLS = {
  random: () => 1,
  everyLevel,
  // Blocks of zeros, and blocks of very different sizes, side by side.
  uneven: () => (random, row, col) => (random() - 0.5) * [0, 1e-20, 1, 1e20][(row + (col >> 6)) % 4],
};

export const quantise = {
  // A piece is its first row, its row count and its type.
  // biome-ignore format: one case a line
  cases: inEachForm([
    { N: 70, K: 129, pieces: [[0, 70, "f32"]] },
    { N: 1, K: 1, pieces: [[0, 1, "bf16"]] },
    { N: 64, K: 32, pieces: [[5, 0, "bf16"], [9, 33, "f32"]], extents: true },
    { N: 100, K: 47, pieces: [[71, 29, "bf16"], [0, 7, "f32"], [7, 60, "bf16"]] },
    { N: 5, K: 200, pieces: [[0, 5, "bf16"]], fill: "uneven" },
    { N: 128, K: 260, pieces: [[0, 128, "bf16"]], fill: "everyLevel" },
  ]),
  /** The layout is private, so the weight is read back through `expand` and `embed`. */
  async check(rig, { N, K, pieces, form, fill = "random" }) {
    const [weight, expanded] = [rig.packed(N, K, form), rig.room(N, K)];
    const expected = new Matrix(N, K);
    const ops = pieces.map(([firstRow, count, dtype]) => {
      const source = rig.input(dtype, rig.batch(count), K, FILLS[fill](form));
      expected.values.set(dequantised(rig.host(source), form).values, firstRow * K);
      return { op: "quantise", source, weight, firstRow };
    });
    const tokens = rig.input("i32", N, 1, (_, row) => row);
    const y = rig.output("f32", N, K);
    await rig.run([...ops, { op: "expand", weight, y: expanded }, { op: "embed", tokens, weight: expanded, y }]);
    await rig.expectExactly("weight", y, expected.values);
  },
};

export const expand = {
  // Between them, the CPU's tiles for few rows, and its pieces of depth for many.
  cases: inEachForm([
    { T: 7, K: 47, N: 131 },
    { T: 0, K: 16, N: 16 },
    { T: 1, K: 1, N: 1 },
    { T: 1, K: 200, N: 72 },
    { T: 2, K: 64, N: 33, extents: true },
    { T: 4, K: 133, N: 70 },
    { T: 12, K: 72, N: 40 },
    { T: 13, K: 803, N: 19 },
    { T: 3, K: 19, N: 803 },
    { T: 50, K: 1601, N: 9 },
  ]),
  /** Both products, on the expanded weight. On the CPU the quantised weight itself must give the same bytes. */
  async check(rig, { T, K, N, form }) {
    // Quantised weights go with bf16 activations only.
    rig.act = "bf16";
    const rows = rig.batch(T);
    const [weight, expanded] = [await rig.weight(N, K, K ** -0.5, form), rig.room(N, K)];
    const [x, dy] = [rig.input("bf16", rows, K, 1), rig.input("bf16", rows, N, 1)];
    const productsOn = (weight) => [
      { op: "linear", x, weight, y: rig.output("bf16", rows, N), forwardOnly: true },
      { op: "linear", x, weight, y: rig.output("f32", rows, N) },
      { op: "linearBackward", dy, weight, dx: rig.output("bf16", rows, K) },
    ];
    const products = productsOn(expanded);
    await rig.run([{ op: "expand", weight, y: expanded }, ...products]);
    const host = rig.host({ x, dy, weight });
    const [{ y }, dx] = [reference.linear(host), reference.linearBackward(host)];
    for (const op of products) await rig.expect(op.op, op.y ?? op.dx, op.y ? y : dx);

    const direct = productsOn(weight);
    if (rig.device.info.kind === "cuda") return assert.rejects(rig.run(direct), /linear: .* must be expanded first/);
    await rig.run(direct);
    for (const [i, op] of direct.entries()) {
      await rig.expectExactly(op.op, op.y ?? op.dx, (await rig.read(products[i].y ?? products[i].dx)).values);
    }
  },
};
