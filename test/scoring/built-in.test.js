import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { z } from "zod";
import { loadProblems } from "#dist/tasks/load.js";
import { rewardSettings } from "#dist/tasks/rewards.js";
import { numberedProblems } from "../data/helpers.js";
import { inputError } from "../helpers/refusals.js";
import { reply, scorerOf } from "./helpers.js";

const [problem] = await numberedProblems(1, 40);
const RIGHT = "Final Answer: 40";
const steps = (count) => Array.from({ length: count }, (_, i) => `Step ${i + 1}: add ${i}\n`).join("");

/** Totals to 12 places, since decimal fractions are not exact in binary. */
async function totals(t, rewards, replies, training = true) {
  const scores = await (await scorerOf(t, rewards)).score(problem, replies, { training });
  return scores.map(({ total }) => Number(total.toFixed(12)));
}

test("accuracy is the default, and needs a marked answer", async (t) => {
  assert.deepEqual(await totals(t, undefined, [reply(RIGHT), reply("It is 40"), reply("Final Answer: 4")]), [1, 0, 0]);
});

test("the length penalty implies accuracy, applies to right answers only and stops at half", async (t) => {
  const replies = [reply(RIGHT, 200), reply(RIGHT, 500), reply(RIGHT, 5000), reply("no", 500)];
  assert.deepEqual(await totals(t, [{ type: "length_penalty" }], replies), [1, 0.7, 0.5, 0]);
  const weighted = [
    { type: "accuracy", weight: 2 },
    { type: "length_penalty", weight: 0.5, target_length: 100, token_penalty: 0.002 },
  ];
  assert.deepEqual(await totals(t, weighted, replies), [1.9, 1.6, 1, 0]);
});

test("the step bonus implies accuracy, applies to right answers only and stops at five", async (t) => {
  const texts = [steps(2) + RIGHT, steps(5) + RIGHT, steps(9) + RIGHT, steps(1).repeat(4) + RIGHT, steps(3)];
  assert.deepEqual(
    await totals(
      t,
      [{ type: "step" }],
      texts.map((text) => reply(text)),
    ),
    [1.2, 1.5, 1.5, 1.1, 0],
  );
});

test("closeness falls with the relative error", async (t) => {
  const replies = [40, 30, 50, 400, "none"].map((value) => reply(`Final Answer: ${value}`));
  assert.deepEqual(await totals(t, [{ type: "closeness" }], replies), [1, 0.75, 0.75, 0, 0]);
});

test("a cut-off completion earns nothing in training, unless that is asked for", async (t) => {
  const others = [{ type: "length_penalty" }, { type: "step" }, { type: "closeness" }];
  const cut = [reply(steps(2) + RIGHT, 300, "length")];
  assert.deepEqual(await totals(t, others, cut), [0]);
  assert.deepEqual(await totals(t, others, cut, false), [2.1]);
  assert.deepEqual(await totals(t, [{ type: "accuracy", reward_cut_off: true }, ...others], cut), [2.1]);
});

test("a right answer outranks a wrong one at any weights and length", async (t) => {
  const weights = fc.tuple(fc.integer({ min: 1, max: 50 }), fc.nat(50), fc.nat(50), fc.nat(50));
  const property = fc.asyncProperty(weights, fc.nat(100_000), async (tenths, length) => {
    const rewards = ["accuracy", "length_penalty", "step", "closeness"].map((type, i) => ({
      type,
      weight: tenths[i] / 10,
    }));
    const [right, wrong] = await totals(t, rewards, [
      reply(RIGHT, length),
      reply(`${steps(5)}Final Answer: 39.999`, 1),
    ]);
    assert.ok(right > wrong);
  });
  await fc.assert(property, { seed: 1 });
});

test("problems without a numeric answer are refused at the start, unless only own rewards are listed", async (t) => {
  const problems = await loadProblems([{ question: "Capital?", answer: "Paris" }], "train");
  await assert.rejects(scorerOf(t, undefined, problems), inputError(/row 1: the accuracy reward .*"Paris"/));
  assert.deepEqual((await scorerOf(t, [{ module: () => 1 }], problems)).terms, ["custom"]);
});

test("a bad list of rewards is refused with its cause", () => {
  const cases = [
    [[{ type: "acuracy" }], /accuracy, closeness, .*length_penalty, rollout, step, gaia/],
    [[{ type: "step", bonus: 1 }], /Unrecognized key: "bonus"/],
    [[{ weight: 1 }], /path of a reward module/],
    [[{ module: {} }], /path of a reward module/],
    [[{ module: "a/score.ts" }, { module: "b/score.ts" }], /two rewards are called "score"/],
    [[{ type: "step" }, { module: "accuracy.ts" }], /two rewards are called "accuracy"/],
  ];
  for (const [rewards, cause] of cases) assert.match(rewardSettings.safeParse(rewards).error.issues[0].message, cause);
});

test("filled-in settings parse to themselves, and the JSON Schema admits a module's path only", () => {
  const filled = rewardSettings.parse([{ type: "step" }, { module: "mine.ts" }]);
  assert.deepEqual(rewardSettings.parse(JSON.parse(JSON.stringify(filled))), filled);
  const [custom] = z.toJSONSchema(rewardSettings, { io: "input" }).items.oneOf;
  assert.deepEqual(custom.properties.module.anyOf, [{ type: "string", minLength: 1 }, { not: {} }]);
});
