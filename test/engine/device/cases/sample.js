import { randomStream, streamWords } from "#dist/support/random.js";
import { Matrix } from "../reference/matrix.js";
import { sampleRow } from "../reference/sample.js";
import { normal } from "../rig.js";
import { checkSteering } from "./steering.js";

/** An fp32 running sum of a few thousand probabilities is closer than this to the true one. */
const CLEAR_MARGIN = 2e-5;
const TEMPERATURES = [0.7, 0, 1, 1.5, 0.02].map(Math.fround);
const UNWRITTEN = -7;

/** Halves, so that the largest logit is often tied, with some tokens ruled out and the last token likely. */
function logitAt(V) {
  return (random, row, col) => {
    if (col === V - 1 && row % 4 === 2) return 9;
    if (col % 11 === 3) return Number.NEGATIVE_INFINITY;
    return Math.min(4, Math.round(4 * normal(random)) / 2) - (row % 3 === 0 ? 120 : 0);
  };
}

/** A row, and what becomes of it. Its key is the first whose draws are all clear of a boundary between two tokens. */
function rowOf(row, V, model) {
  const random = randomStream(["sample", row]);
  const position = row % 6 === 3 ? -1 : Math.floor(random() * 3000);
  const start = {
    token: Math.floor(random() * V),
    position,
    lastPosition: position + [50, 1, 50, 50, 0, 50, 2][row % 7],
    temperature: TEMPERATURES[row % TEMPERATURES.length],
    count: row % 2,
  };
  for (let attempt = 0; ; attempt++) {
    const key = streamWords(["sample", row, attempt]);
    const end = sampleRow({ ...start, key }, model);
    if (end.draws.every(({ margin }) => margin > CLEAR_MARGIN)) return { ...start, key, end };
  }
}

export const sample = {
  cases: [
    { T: 7, V: 131, stops: [130] },
    { T: 0, V: 16, stops: [] },
    { T: 1, V: 1, stops: [] },
    { T: 5, V: 4611, stops: [2, 4610], extents: true },
    { T: 33, V: 64, stops: [] },
    { T: 12, V: 1031, stops: [] },
    { T: 15, V: 19, stops: [0, 7, 18], repeat: 4, extents: true },
    { T: 7, V: 67, stops: [5], repeat: 6 },
    { T: 28, V: 131, steered: true },
    { T: 14, V: 5383, steered: true, extents: true },
    { T: 14, V: 1, steered: true },
    { T: 70, V: 32, steered: true },
  ],
  /** With `repeat`, a `gather` is the model: each token has its own row of logits for the next. */
  async check(rig, { T, V, stops, repeat, steered }) {
    if (steered)
      return checkSteering(rig, { T, V }, { logitAt: logitAt(V), temperatures: TEMPERATURES, margin: CLEAR_MARGIN });
    const rows = rig.batch(T);
    const source = rig.input("f32", repeat ? V : T, V, logitAt(V));
    const table = rig.host(source);
    const steps = repeat ?? 1;
    const plan = Array.from({ length: T }, (_, row) =>
      rowOf(row, V, { steps, stopTokens: stops, logitsAfter: (token) => table.slice(repeat ? token : row) }),
    );
    const column = (role, dtype, key) => rig[role](dtype, rows, 1, (_, row) => plan[row][key]);
    const op = {
      op: "sample",
      logits: rig.scratch("f32", rows, V),
      temperatures: column("input", "f32", "temperature"),
      keys: rig.input("i32", rows, 2, (_, row, col) => plan[row].key[col]),
      lastPositions: column("input", "i32", "lastPosition"),
      stopTokens: rig.input("i32", stops.length, 1, stops),
      tokens: column("state", "i32", "token"),
      positions: column("state", "i32", "position"),
      counts: column("state", "i32", "count"),
      sampled: rig.state("i32", rows, steps + 1, () => UNWRITTEN),
      logProbs: rig.state("f32", rows, steps + 1, () => UNWRITTEN),
    };
    const index = repeat ? op.tokens : rig.input("i32", rows, 1, (_, row) => row);
    // A masked row's logits may hold anything.
    const scaleAt = (_, row) => (!repeat && plan[row].position < 0 ? Number.NaN : 1);
    const scales = rig.input("f32", table.rows, 1, scaleAt);
    await rig.run([{ op: "gather", x: source, index, scales, y: op.logits }, op], { repeat });

    const sampled = rig.host(op.sampled);
    const logProbs = rig.host(op.logProbs);
    plan.forEach(({ count, end }, row) => {
      end.draws.forEach(({ token, logProb, logSum }, step) => {
        sampled.slice(row)[count + step] = token;
        logProbs.add(row, count + step, logProb - UNWRITTEN, logSum);
      });
    });
    const ends = (read) => Matrix.of(T, 1, (row) => read(plan[row])).values;
    await rig.expectExactly("sampled", op.sampled, sampled.values);
    await rig.expect("logProbs", op.logProbs, logProbs);
    for (const [name, read] of [
      ["tokens", ({ end }) => end.token],
      ["positions", ({ end }) => end.position],
      ["counts", ({ count, end }) => count + end.draws.length],
    ]) {
      await rig.expectExactly(name, op[name], ends(read));
    }
  },
};
