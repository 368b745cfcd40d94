import assert from "node:assert/strict";
import { test } from "node:test";
import { LOSSES } from "#dist/train/objectives.js";
import { Trainer } from "#dist/train/trainer.js";
import { assertAtMost, relativeError } from "../helpers/compare.js";
import { randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../helpers/engine.js";

/** Each token's weight depends on all the others, as it may in a user's own loss. */
const squaredSum = () => ({
  divisor: 1,
  objective(_, logProbs) {
    const total = logProbs.reduce((sum, value) => sum + value, 0);
    return { loss: total ** 2, weights: logProbs.map(() => 2 * total) };
  },
});

test("under every loss, an episode in several sequences has the gradient that it has in one", async (t) => {
  const files = await tinyModel();
  // No two sequences fit in one micro-batch.
  const engine = await tinyEngine(t, files, { precision: "fp32", passes: { tokens: 48 } });
  const [adapter, other] = await Promise.all(
    [1, 2].map((seed) => engine.adapter(randomAdapter(files.architecture, seed))),
  );
  const wholes = [1, -2].map((advantage) => ({
    prompt: randomTokens(16, advantage),
    completion: randomTokens(24, advantage, "reply"),
    advantage,
  }));
  const parted = wholes.map((whole) => {
    const { prompt, completion } = whole;
    const from = (start, end) => ({
      prompt: [...prompt, ...completion.slice(0, start)],
      completion: completion.slice(start, end),
    });
    return { ...whole, ...from(0, 5), more: [from(5, 17), from(17, 24)] };
  });
  const context = {
    klCoef: 0.1,
    clipRange: 0.2,
    clipRangeHigh: 0.3,
    totalTokens: 48,
    totalCompletions: 2,
    maxNewTokens: 30,
  };
  for (const [name, loss] of Object.entries({ ...LOSSES, squaredSum })) {
    const outcomes = [];
    for (const examples of [wholes, parted]) {
      const trainer = new Trainer(engine, adapter);
      const earlier = await trainer.score(examples, other, 1);
      const given = examples.map((each, i) => ({
        ...each,
        referenceLogProbs: earlier[i].logProbs,
        oldLogProbs: earlier[i].logProbs,
      }));
      const { objective, divisor } = loss(context);
      outcomes.push({
        ...(await trainer.accumulate(given, objective, 1, divisor)),
        gradient: valuesOf(await trainer.gradient.read()),
      });
      trainer.free();
    }
    const [{ gradient: expected, ...whole }, { gradient, ...several }] = outcomes;
    assert.deepEqual(several, whole, name);
    // The same fp32 terms are added in another order.
    assertAtMost(relativeError(gradient, expected), 1e-5, name);
  }
});
