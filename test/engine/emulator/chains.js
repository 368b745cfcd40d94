/** Neighbouring ops of a decode step, which the CUDA back end joins. */
import assert from "node:assert/strict";
import { PAGE_TOKENS } from "#dist/engine/device/ops.js";
import { Rig } from "../device/rig.js";

const PAGES_A_ROW = 3;
export const POSITIONS = PAGES_A_ROW * PAGE_TOKENS;

async function linear(rig, { T, K, rank }, N) {
  const parts = [{ column: 8, up: rig.input("f32", rank || 1, N - 8, 0.3) }];
  const down = rig.input("f32", K, rank || 1, K ** -0.5);
  return {
    op: "linear",
    x: rig.input("bf16", T, K, 1),
    weight: await rig.weight(N, K, K ** -0.5),
    ...(rank && { lora: { down, parts, scale: 2, hidden: rig.scratch("f32", T, rank) } }),
    forwardOnly: true,
    y: rig.output("bf16", T, N),
  };
}

async function thenNorm(rig, settings) {
  const { T, N } = settings;
  const first = await linear(rig, settings, N);
  const [x, gain] = [rig.state("f32", T, N, 1), rig.input("f32", 1, N, 1)];
  return [first, { op: "rmsNorm", x, add: first.y, sum: x, gain, eps: 1e-6, y: rig.output("bf16", T, N) }];
}

async function thenSwiglu(rig, settings) {
  const first = await linear(rig, settings, settings.N);
  return [first, { op: "swiglu", gateUp: first.y, y: rig.output("bf16", settings.T, settings.N / 2) }];
}

async function thenRope(rig, settings) {
  const { T, heads, kvHeads, headDim, gains, inPlace, valueNorm, rotated = headDim } = settings;
  const first = await linear(rig, settings, (heads + 2 * kvHeads) * headDim);
  const rope = {
    op: "rope",
    heads,
    kvHeads,
    headDim,
    qkv: first.y,
    positions: rig.input("i32", T, 1, (random, row) => [POSITIONS - 1, -1, 0][row] ?? Math.floor(random() * POSITIONS)),
    table: rig.input("f32", POSITIONS, rotated, 1),
    valueNorm,
    ...(gains && { gains: rig.input("f32", 2, headDim, 1) }),
    eps: 1e-6,
    y: inPlace ? first.y : rig.output("bf16", T, first.y.cols),
  };
  return [first, rope];
}

export async function thenAttention(rig, settings) {
  const { T, heads, kvHeads, headDim } = settings;
  const [first, rope] = await thenRope(rig, settings);
  const attention = {
    op: "pagedAttention",
    heads,
    kvHeads,
    headDim,
    qkv: rope.y,
    positions: rope.positions,
    sequences: rig.input("i32", T, 3, (_, row, col) => [row, 1, 0][col]),
    pageTable: rig.input("i32", T, PAGES_A_ROW, (_, row, col) => PAGES_A_ROW * row + col),
    cache: rig.state("bf16", PAGES_A_ROW * T, 2 * kvHeads * headDim * PAGE_TOKENS, 1),
    y: rig.output("bf16", T, heads * headDim),
  };
  return [first, rope, attention];
}

// biome-ignore format: one case a line
export const CHAINS = [
  ["rmsNorm", thenNorm, { T: 3, K: 3336, N: 24, rank: 4 }],
  ["rmsNorm", thenNorm, { T: 1, K: 264, N: 4104 }],
  ["swiglu", thenSwiglu, { T: 18, K: 1032, N: 48, rank: 16 }],
  ["swiglu", thenSwiglu, { T: 2, K: 264, N: 24 }],
  ["rope", thenRope, { T: 4, K: 264, heads: 2, kvHeads: 1, headDim: 48, gains: true, rank: 8 }],
  ["rope", thenRope, { T: 4, K: 16, heads: 2, kvHeads: 1, headDim: 16, inPlace: true }],
  ["pagedAttention", thenAttention, { T: 4, K: 264, heads: 6, kvHeads: 2, headDim: 128, gains: true, rank: 8 }],
  ["pagedAttention", thenAttention, { T: 25, K: 16, heads: 7, kvHeads: 1, headDim: 80, inPlace: true }],
  ["pagedAttention", thenAttention, { T: 4, K: 17, heads: 3, kvHeads: 1, headDim: 16, gains: true }],
  ["pagedAttention", thenAttention, { T: 3, K: 16, heads: 17, kvHeads: 1, headDim: 16 }],
  ["pagedAttention", thenAttention, { T: 3, K: 264, heads: 2, kvHeads: 1, headDim: 64, rotated: 48, valueNorm: true }],
];

/** Rejects unless a chain gives the same bytes as one program, and as a program for each op. */
export async function checkChain(device, chain, settings) {
  const outputsOf = async (programsOf) => {
    const rig = new Rig(device, "bf16");
    try {
      for (const ops of programsOf(await chain(rig, settings))) await rig.run(ops);
      return (await rig.finish()).map(({ bytes }) => bytes);
    } finally {
      rig.free();
    }
  };
  const apart = await outputsOf((ops) => ops.map((op) => [op]));
  const together = await outputsOf((ops) => [ops]);
  assert.ok(apart.length > 0);
  for (const [i, bytes] of apart.entries()) assert.ok(bytes.equals(together[i]), `output ${i}'s values are wrong`);
}
