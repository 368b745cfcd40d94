import assert from "node:assert/strict";
import { test } from "node:test";
import { Adapter } from "#dist/engine/model/adapter.js";
import { microBatches } from "#dist/engine/model/micro-batches.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, largestError, relativeError } from "../../helpers/compare.js";
import { randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../../helpers/engine.js";

const files = await tinyModel();
const weights = randomAdapter(files.architecture, 1);
const tools = randomTokens(69, "tools");

/** Under one description of tools: groups of three, two and two, and two loners. Then a group with no tools. */
const examples = [0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 5].map((question, i) => {
  const completion = randomTokens([30, 3, 24, 1, 9, 28, 27, 5, 6, 12, 2][i], "reply", i);
  const prompt = [...(question < 5 ? tools : []), ...randomTokens([21, 1, 13, 8, 30, 9][question], question)];
  return { prompt, completion, mask: completion.map((_, at) => at < 2 || at > 6) };
});

/** The gradient of a weighted sum of log-probabilities, with each of `parts` in a call of its own. */
async function gradientOf(t, options, parts = [examples]) {
  const engine = await tinyEngine(t, files, { precision: "fp32", ...options });
  const adapter = await engine.adapter(weights);
  const gradient = new Adapter(adapter.device, files.architecture, adapter.shape);
  const differentiate = engine.passes.differentiator(adapter, gradient);
  const logProbs = [];
  for (const part of parts) {
    const weigh = (index, values) => values.map(() => Math.sin(1 + examples.indexOf(part[index])));
    for (const scores of await differentiate(part, 0.7, weigh)) logProbs.push(...scores.logProbs);
  }
  return { logProbs, gradient: valuesOf(await gradient.read()) };
}

const EACH_ALONE = examples.map((example) => [example]);

test("the smallest micro-batches here pass on more rows than they inherit, and fewer", () => {
  const carried = microBatches(examples, 119).filter(({ inherited, passedOn }) => inherited > 0 && passedOn > 0);
  const changes = new Set(carried.map(({ inherited, passedOn }) => Math.sign(passedOn - inherited)));
  assert.deepEqual(changes, new Set([-1, 0, 1]));
});

const SPLITS = [{}, { tokens: 119 }, { tokens: 150 }, { tokens: 230 }];
for (const passes of [...SPLITS, { tokens: 119, recompute: true }, { tokens: 119, keepAll: true }]) {
  test(`tools shared by groups give the gradient of each example alone, with ${JSON.stringify(passes)}`, async (t) => {
    const [alone, shared] = [await gradientOf(t, {}, EACH_ALONE), await gradientOf(t, { passes })];
    assert.deepEqual(shared.logProbs, alone.logProbs);
    // fp32 sums taken in another order.
    assertAtMost(relativeError(shared.gradient, alone.gradient), 1e-5, "the gradient's error");
  });
}

for (const { name: backend } of await testBackends()) {
  test(`${backend}: tools passed on between micro-batches give the whole batch's gradient`, async (t) => {
    const options = { backend, precision: "bf16" };
    const [whole, split] = [await gradientOf(t, options), await gradientOf(t, { ...options, passes: { tokens: 119 } })];
    // A GPU may tile another batch in another way: a few steps of 2^-8 on logits of size 4.
    assertAtMost(largestError(split.logProbs, whole.logProbs), backend.startsWith("cpu") ? 0 : 0.06, "the gap");
    // The prefix's gradient is rounded to bf16, by 2^-9 of itself, once more for each micro-batch.
    assertAtMost(relativeError(split.gradient, whole.gradient), 0.01, "the gradient's error");
  });
}
