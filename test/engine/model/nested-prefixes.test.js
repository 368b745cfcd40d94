import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Adapter } from "#dist/engine/model/adapter.js";
import { openWeights } from "#dist/engine/model/files/open.js";
import { microBatches } from "#dist/engine/model/micro-batches.js";
import { targetsOf } from "#dist/engine/model/parts.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, largestError, relativeError } from "../../helpers/compare.js";
import { LORA, randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../../helpers/engine.js";

const fixture = (name) => openWeights(fileURLToPath(new URL(`../../fixtures/parity/${name}/model`, import.meta.url)));
/** One for each way to reach earlier tokens. */
const MODELS = { attention: await tinyModel(), convolution: await fixture("lfm2"), DeltaNet: await fixture("qwen3_5") };
const tools = randomTokens(69, "tools");

/** Under one description of tools: groups of three, two and two, and two loners. Then a group with no tools. */
const examples = [0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 5].map((question, i) => {
  const completion = randomTokens([30, 3, 24, 1, 9, 28, 27, 5, 6, 12, 2][i], "reply", i);
  const prompt = [...(question < 5 ? tools : []), ...randomTokens([21, 1, 13, 8, 30, 9][question], question)];
  return { prompt, completion, mask: completion.map((_, at) => at < 2 || at > 6) };
});

/** The gradient of a weighted sum of log-probabilities, with each of `parts` in a call of its own. */
async function gradientOf(t, { files = MODELS.attention, ...options }, parts = [examples]) {
  const lora = { ...LORA, targets: targetsOf(files.architecture) };
  const known = (tokens) => tokens.map((token) => token % files.architecture.vocab);
  const within = (example) => ({ ...example, prompt: known(example.prompt), completion: known(example.completion) });
  const engine = await tinyEngine(t, files, { precision: "fp32", lora, ...options });
  const adapter = await engine.adapter(randomAdapter(files.architecture, 1, lora));
  const gradient = new Adapter(adapter.device, files.architecture, adapter.shape);
  const differentiate = engine.passes.differentiator(adapter, gradient);
  const logProbs = [];
  for (const part of parts) {
    const weigh = (index, values) => values.map(() => Math.sin(1 + examples.indexOf(part[index])));
    for (const scores of await differentiate(part.map(within), 0.7, weigh)) logProbs.push(...scores.logProbs);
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
for (const [name, files] of Object.entries(MODELS)) {
  test(`with ${name}, tools shared by groups give the gradient of each example alone, however they are split`, async (t) => {
    const alone = await gradientOf(t, { files }, EACH_ALONE);
    for (const passes of [...SPLITS, { tokens: 119, recompute: true }, { tokens: 119, keepAll: true }]) {
      const shared = await gradientOf(t, { files, passes });
      assert.deepEqual(shared.logProbs, alone.logProbs);
      // fp32 sums taken in another order.
      assertAtMost(relativeError(shared.gradient, alone.gradient), 1e-5, `the error with ${JSON.stringify(passes)}`);
    }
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
