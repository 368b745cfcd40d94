import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { rollGroup } from "#dist/tasks/group.js";
import { numberedProblems } from "../data/helpers.js";
import { reply, scorerOf, task } from "../scoring/helpers.js";

const [problem] = await numberedProblems(1, 2);

test("replies start at once and in order, and the order they finish in changes nothing", async (t) => {
  const scorer = await scorerOf(t, [
    { type: "accuracy" },
    { name: "place", module: { scoreGroup: (all) => all.map((_, i) => 10 * i) } },
  ]);
  const property = fc.asyncProperty(fc.shuffledSubarray([0, 1, 2, 3], { minLength: 4 }), async (order) => {
    const calls = [];
    const model = {
      reply: (messages, options) => new Promise((resolve) => calls.push({ messages, options, resolve })),
    };
    const settings = { maxNewTokens: 9, temperature: 0.7 };
    const group = rollGroup({ model, task, scorer, problem, size: 4, key: [1, "grpo"], training: true, ...settings });
    assert.deepEqual(
      calls.map(({ messages, options }) => [messages, options]),
      [0, 1, 2, 3].map((i) => [task.messages(problem), { ...settings, key: [1, "grpo", "test-1", i] }]),
    );
    const replies = [0, 1, 2, 3].map((i) => reply(`Final Answer: ${i}`));
    for (const i of order) {
      calls[i].resolve(replies[i]);
      await new Promise(setImmediate);
    }
    const { episodes } = await group;
    assert.deepEqual(
      episodes.map(({ reward }) => reward),
      [0, 10, 21, 30],
    );
    assert.deepEqual(episodes[2], {
      reply: replies[2],
      grade: task.grade(problem, replies[2].text),
      reward: 21,
      terms: { accuracy: 1, place: 20 },
    });
  });
  await fc.assert(property, { seed: 1, numRuns: 10 });
});

test("a reply is graded once, as it arrives, and not when its group is whole", async (t) => {
  const scorer = await scorerOf(t, [{ type: "accuracy" }]);
  const grade = t.mock.method(task, "grade");
  const resolvers = [];
  const model = { reply: () => new Promise((resolve) => resolvers.push(resolve)) };
  const group = rollGroup({ model, task, scorer, problem, size: 2, key: [1], maxNewTokens: 9, temperature: 1 });
  resolvers[1](reply("Final Answer: 2"));
  await new Promise(setImmediate);
  assert.equal(grade.mock.callCount(), 1);
  resolvers[0](reply("Final Answer: 3"));
  const { episodes } = await group;
  assert.deepEqual([grade.mock.callCount(), ...episodes.map(({ reward }) => reward)], [2, 0, 1]);
});
