import * as reference from "../reference/linear.js";

// Each LoRA part is its first column and its width.
// biome-ignore format: one case a line
const SHAPES = [
  { T: 7, K: 47, N: 131, rank: 3, parts: [[0, 40], [45, 19], [67, 64]], bias: true },
  { T: 0, K: 32, N: 64, rank: 8, parts: [[0, 64]] },
  { T: 0, K: 16, N: 16, extents: true },
  { T: 1, K: 1, N: 1 },
  { T: 1, K: 64, N: 96, rank: 1, parts: [[0, 96]], bias: true },
  { T: 5, K: 33, N: 65, bias: true, extents: true },
  { T: 5, K: 96, N: 160, rank: 16, parts: [[0, 96], [96, 32], [128, 32]], extents: true },
  { T: 7, K: 577, N: 70, rank: 20, parts: [[3, 30], [33, 1]] },
  { T: 33, K: 40, N: 389, rank: 8, parts: [[61, 70], [257, 131]], bias: true, extents: true },
  { T: 33, K: 64, N: 128, rank: 16, parts: [[0, 64], [64, 64]] },
  { T: 70, K: 31, N: 75, rank: 20, parts: [[1, 23], [24, 24], [50, 25]] },
  { T: 70, K: 48, N: 48 },
  { T: 13, K: 531, N: 321, bias: true },
  { T: 3, K: 1100, N: 33, rank: 1, parts: [[0, 5], [9, 7], [32, 1]] },
  { T: 301, K: 17, N: 19, rank: 3, parts: [[2, 17]], extents: true },
  { T: 1, K: 35, N: 777, rank: 4, parts: [[0, 777]] },
  { T: 47, K: 1601, N: 18, rank: 16, parts: [[0, 16]] },
  { T: 2, K: 17, N: 1610, rank: 2, parts: [[250, 1300]], bias: true },
  { T: 9, K: 2104, N: 64, rank: 8, parts: [[0, 64]] },
  { T: 2, K: 24, N: 40, rank: 70, parts: [[0, 16], [24, 16]] },
];

/** Each operand may be rounded on its way into either of the two LoRA products. */
const LORA_ROUNDINGS = 4;

/** Scaled so that the update is about as large as the base product. */
function loraOf(rig, { K, rank, parts }) {
  return {
    down: rig.input("f32", K, rank * parts.length, K ** -0.5),
    parts: parts.map(([column, width]) => ({ column, up: rig.input("f32", rank, width, rank ** -0.5) })),
    scale: Math.fround(0.7),
  };
}

export const linear = {
  cases: [
    ...SHAPES,
    { T: 5, K: 64, N: 517, wide: true, extents: true },
    { T: 33, K: 47, N: 67, rank: 8, parts: [[7, 53]], bias: true, wide: true, repeat: 2 },
    { T: 19, K: 264, N: 152, rank: 5, parts: [[8, 136]], bias: true, forwardOnly: true },
  ],
  /** `wide` asks for fp32 results. */
  async check(rig, settings) {
    const { T, K, N, rank, parts, bias, wide, repeat, forwardOnly } = settings;
    const rows = rig.batch(T);
    const room = () => rig[forwardOnly ? "scratch" : "output"]("f32", rows, rank * parts.length);
    const op = {
      op: "linear",
      x: rig.input(rig.act, rows, K, 1),
      weight: await rig.weight(N, K, K ** -0.5),
      ...(bias && { bias: rig.input("f32", 1, N, 1) }),
      ...(rank && { lora: { ...loraOf(rig, settings), hidden: room() } }),
      ...(forwardOnly && { forwardOnly }),
      y: rig.output(wide ? "f32" : rig.act, rows, N),
    };
    await rig.run([op], { repeat });
    const { y, hidden } = reference.linear(rig.host(op));
    if (rank && !forwardOnly) await rig.expect("hidden", op.lora.hidden, hidden, { roundings: 1 });
    await rig.expect("y", op.y, y, { roundings: rank ? LORA_ROUNDINGS : 0 });
  },
};

export const linearBackward = {
  cases: [
    ...SHAPES.map(({ bias: _, ...shape }) => shape),
    { T: 7, K: 33, N: 601 },
    { T: 33, K: 47, N: 67, rank: 8, parts: [[7, 53]], noDx: true, repeat: 3 },
    { T: 5, K: 64, N: 64, rank: 16, parts: [[0, 64]], repeat: 2, extents: true },
  ],
  async check(rig, settings) {
    const { T, K, N, rank, noDx, repeat = 1 } = settings;
    const rows = rig.batch(T);
    const op = {
      op: "linearBackward",
      dy: rig.input(rig.act, rows, N, 1),
      weight: await rig.weight(N, K, K ** -0.5),
      ...(rank && { x: rig.input(rig.act, rows, K, 1), lora: loraOf(rig, settings) }),
      ...(!noDx && { dx: rig.output(rig.act, rows, K) }),
    };
    const { lora } = op;
    if (lora) {
      lora.hidden = rig.input("f32", rows, lora.down.cols, reference.loraHidden(rig.host(op.x), rig.host(lora)).values);
      lora.dDown = rig.state("f32", K, lora.down.cols, 1);
      for (const part of lora.parts) part.dUp = rig.state("f32", rank, part.up.cols, 1);
    }
    await rig.run([op], { repeat });
    const host = rig.host(op);
    const [dx] = Array.from({ length: repeat }, () => reference.linearBackward(host));
    if (op.dx) await rig.expect("dx", op.dx, dx, { roundings: lora ? LORA_ROUNDINGS : 0 });
    if (!lora) return;
    // Each repeat makes the same errors, so they add up in line.
    await rig.expect("dDown", lora.dDown, host.lora.dDown, { roundings: 2 * repeat, terms: N });
    for (const [i, { dUp }] of lora.parts.entries()) {
      await rig.expect(`dUp ${i}`, dUp, host.lora.parts[i].dUp, { roundings: repeat });
    }
  },
};

export const logProbs = {
  // `spread` is the deviation of the logits. At 40, `exp` overflows unless the largest is taken off first.
  cases: [
    { T: 7, H: 47, V: 131, C: 3, temperature: 0.7, spread: 2, gradient: true },
    { T: 0, H: 16, V: 20, C: 4, temperature: 1, spread: 1, gradient: true },
    { T: 1, H: 8, V: 1, C: 1, temperature: 1, spread: 1, gradient: true },
    { T: 5, H: 64, V: 64, C: 8, temperature: 1, spread: 1, extents: true },
    { T: 33, H: 32, V: 389, C: 16, temperature: 1.3, spread: 3, gradient: true, extents: true },
    { T: 70, H: 17, V: 67, C: 70, temperature: 0.7, spread: 2, gradient: true },
    { T: 5, H: 530, V: 75, C: 2, temperature: 0.7, spread: 2, gradient: true, repeat: 2 },
    { T: 3, H: 16, V: 4611, C: 2, temperature: 1, spread: 1, gradient: true },
    { T: 7, H: 24, V: 101, C: 7, temperature: 0.5, spread: 40, gradient: true },
    { T: 7, H: 24, V: 101, C: 9, temperature: 0.7, spread: 2, gradient: true, given: true },
    { T: 7, H: 24, V: 136, C: 3, temperature: 0.7, spread: 2, gradient: true, cap: 3 },
    { T: 7, H: 24, V: 101, C: 9, temperature: 1, spread: 2, gradient: true, given: true, cap: 3 },
  ],
  async check(rig, { T, H, V, C, temperature, spread, gradient, repeat, given, cap }) {
    const rows = rig.batch(T);
    const op = {
      op: "logProbs",
      cap,
      hidden: rig.input(rig.act, rows, H, spread),
      weight: await rig.weight(V, H, H ** -0.5),
      targets: rig.input("i32", rows, 1, (random, row) => [V - 1, 0][row] ?? Math.floor(random() * V)),
      temperature: rig.input("f32", 1, 1, [temperature]),
      logits: rig.scratch("f32", C, V),
      logProbs: rig.output("f32", rows, 1),
      entropies: rig.output("f32", rows, 1),
      ...(gradient && { dHidden: rig.output("f32", rows, H) }),
    };
    const head = { op: "linear", x: op.hidden, weight: op.weight, y: { ...op.logits, rows: T } };
    const capping = cap ? [{ op: "softCap", logits: head.y, cap }] : [];
    await rig.run(given ? [head, ...capping, { ...op, hidden: undefined }] : [op], { repeat });
    const { exponent, ...expected } = reference.logProbs({ ...rig.host(op), temperature: Math.fround(temperature) });
    await rig.expect("logProbs", op.logProbs, expected.logProbs, { terms: H + V, exponent });
    await rig.expect("entropies", op.entropies, expected.entropies, { terms: H, exponent });
    if (gradient) await rig.expect("dHidden", op.dHidden, expected.dHidden, { roundings: 1, terms: H, exponent });
  },
};
