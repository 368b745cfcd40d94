/** The `sample` op with steering. Each row takes one of `STEERS`, and logits are halves, so cuts fall among ties. */
import { likeliest, steered } from "#dist/engine/sampling/steered.js";
import { randomStream, streamWords } from "#dist/support/random.js";
import { softmax } from "../reference/matrix.js";
import { sampleRow } from "../reference/sample.js";

const UNWRITTEN = -7;
// biome-ignore format: one row a line
const STEERS = [
  { edits: 40, masked: 0.5, topK: 30, topP: 0.8, minP: 0.05, top: 5 },
  { topK: 1 },
  { topK: 7, top: 1 },
  { topP: 0.6 },
  { topP: 0 },
  { minP: 0.2 },
  { minP: 1 },
  { edits: 150, top: 20 },
  { masked: 0.1 },
  { masked: 0.01, topK: 50 },
  { top: 20 },
  {},
  { topK: 2 ** 31 - 1, topP: 0.97 },
  { lowersAll: true, minP: 0.5 },
];

/** A row of `logits`, and what becomes of it. Its key is the first whose draw is clear of a boundary by `margin`. */
function rowOf(row, logits, temperature, margin) {
  const random = randomStream(["steering", row]);
  const V = logits.length;
  const { edits: count = 0, lowersAll, masked, topK = 0, topP = 1, minP = 0, top = 0 } = STEERS[row % STEERS.length];
  const half = (most) => Math.round((2 * random() - 1) * 2 * most) / 2;
  const edited = new Set([
    ...likeliest(logits, count / 10),
    ...Array.from({ length: count }, () => (random() * V) | 0),
  ]);
  const edits = [...edited].flatMap((token) => [token, half(3), [1, 2, 0.5][token % 3], half(1)]);
  for (let token = V - 1; lowersAll && token >= 0; token--) edits.push(token, 0, 1, 20);
  const mask = masked && new Int32Array(Math.ceil(V / 32));
  for (let i = 0; mask && i < V; i++) if (i === V - 1 || random() < masked) mask[i >> 5] |= 1 << i;
  const steer = { edits, mask, topK, topP: Math.fround(topP), minP: Math.fround(minP) };
  const changed = [...steered(logits, steer, temperature)];
  const model = { steps: 1, stopTokens: [], logitsAfter: () => changed };
  const { logSum } = softmax(logits.map((logit) => logit / (temperature || 1)));
  const logProbOf = (token) => logits[token] / (temperature || 1) - logSum;
  for (let attempt = 0; ; attempt++) {
    const key = streamWords(["steering", row, attempt]);
    const { token, draws } = sampleRow({ position: row, lastPosition: 0, temperature, key }, model);
    if (draws[0].margin > margin)
      return { ...steer, key, token, top: likeliest(logits, Math.min(top, V)), logProbOf, logSum };
  }
}

export async function checkSteering(rig, { T, V }, { logitAt, temperatures, margin }) {
  const rows = rig.batch(T);
  const source = rig.input("f32", rows, V, logitAt);
  const temperatureOf = (row) => temperatures[row % temperatures.length];
  const table = rig.host(source);
  const plan = Array.from({ length: T }, (_, row) => rowOf(row, [...table.slice(row)], temperatureOf(row), margin));
  const [edits, masks, rules] = [[], [], []];
  for (const { top, edits: own, mask, topK } of plan) {
    rules.push(top.length, edits.length / 4, own.length / 4, mask ? masks.push([...mask]) - 1 : -1, topK);
    edits.push(...own);
  }
  const N = Math.min(20, V);
  const steering = {
    rules: rig.input("i32", rows, 5, rules),
    shares: rig.input("f32", rows, 2, (_, row, col) => plan[row][col ? "minP" : "topP"]),
    edits: rig.state("f32", edits.length / 4, 4, edits),
    masks: rig.input("i32", masks.length, Math.ceil(V / 32), masks.flat()),
    topTokens: rig.state("i32", rows, N, () => UNWRITTEN),
    topLogProbs: rig.state("f32", rows, N, () => UNWRITTEN),
  };
  const zeros = (dtype) => rig.state(dtype, rows, 1, () => 0);
  const index = rig.input("i32", rows, 1, (_, row) => row);
  const op = {
    op: "sample",
    logits: rig.scratch("f32", rows, V),
    temperatures: rig.input("f32", rows, 1, (_, row) => temperatureOf(row)),
    keys: rig.input("i32", rows, 2, (_, row, col) => plan[row].key[col]),
    stopTokens: rig.input("i32", 0, 1, []),
    positions: rig.state("i32", rows, 1, (_, row) => row),
    logProbs: zeros("f32"),
    ...Object.fromEntries(["lastPositions", "tokens", "counts", "sampled"].map((key) => [key, zeros("i32")])),
    steering,
  };
  await rig.run([{ op: "gather", x: source, index, y: op.logits }, op]);

  const [logProbs, topTokens, topLogProbs] = rig.host([op.logProbs, steering.topTokens, steering.topLogProbs]);
  plan.forEach(({ token, top, logProbOf, logSum }, row) => {
    logProbs.add(row, 0, logProbOf(token), logSum);
    topTokens.slice(row).set(top);
    for (const [i, each] of top.entries()) topLogProbs.add(row, i, logProbOf(each) - UNWRITTEN, logSum);
  });
  const tokens = plan.map(({ token }) => token);
  await rig.expectExactly("tokens", op.tokens, tokens);
  await rig.expect("logProbs", op.logProbs, logProbs);
  await rig.expectExactly("topTokens", steering.topTokens, topTokens.values);
  await rig.expect("topLogProbs", steering.topLogProbs, topLogProbs);
}
