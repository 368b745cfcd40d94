import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { turnsOf } from "#dist/data/problem.js";
import { promptSettings } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { withLoggedCalls } from "#dist/tasks/logged-calls.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { textTask } from "#dist/tasks/text/task.js";

const chat = (...texts) => ({ messages: texts.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content })) });
const rowsOf = (make, count = 30) => Array.from({ length: count }, (_, i) => make(i)).flat();
const prepare = (train, options) => prepareData(dataSettings.parse({ train }), { seed: 1, task: "auto", ...options });
const task = withLoggedCalls(textTask(promptSettings.parse({})));
const promptOf = (problem) => JSON.stringify(task.messages(problem));
const trainedTurns = (data) => (data.taught ?? data).train.flatMap(turnsOf);

test("a conversation is tested on every turn that it teaches", async () => {
  const rows = rowsOf((i) => chat(`I am ${i}`, `Hello ${i}`, "Thanks!", "You are welcome."));
  const { test: held } = await prepare(rows);
  assert.deepEqual(
    held.map((problem) => task.grade(problem, "You are welcome.").correct),
    [false, true, false, true, false, true],
  );
  assert.equal(new Set(held.map(({ id }) => id)).size, 6);
  assert.equal((await prepare(rows, { turns: "last" })).test.length, 3);
});

test("no held-out prompt is trained, however conversations branch, repeat and go on from each other", async () => {
  const pick = fc.constantFrom("a", "b");
  const tail = fc.array(fc.tuple(pick, pick), { maxLength: 2 });
  const branches = fc.array(fc.tuple(pick, tail), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(fc.array(branches, { minLength: 12, maxLength: 25 }), async (trees) => {
    const rows = trees.flatMap((tree, i) => tree.map(([first, rest]) => chat(`Q${i}`, first, ...rest.flat())));
    const data = await prepare(rows);
    const trained = new Set([...trainedTurns(data), ...data.train].map(promptOf));
    for (const problem of [...data.validation, ...data.test]) assert.ok(!trained.has(promptOf(problem)));
    for (const split of [data.train, data.validation, data.test])
      assert.equal(new Set(split.map(promptOf)).size, split.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a prompt that many rows share is trained, and never tested", async () => {
  const shared = [
    (i) => chat("Hi", "Hello", `Q${i}`, `A${i}`),
    (i) => chat(i % 2 ? "Hi" : `Q${i}`, `A${i}`),
    (i) => ({ question: i % 2 ? "Hi" : `Q${i}`, answer: `Way ${i}.\n#### 4` }),
  ];
  for (const make of shared) {
    const data = await prepare(rowsOf(make));
    assert.ok(trainedTurns(data).filter(({ question }) => question === "Hi").length >= 15);
    for (const split of [data.validation, data.test])
      assert.ok(split.length > 0 && split.every(({ question }) => question !== "Hi"));
  }
  const alone = await prepare(rowsOf((i) => chat("A joke?", `Joke ${i}`)));
  assert.ok(!trainedTurns(alone).some(({ answer }) => answer === alone.test[0].answer));
  assert.match(alone.report.notes.join(" "), /only replies are held out/);
});

test("SFT keeps every reply to a prompt, and only equal conversations are repeats", async () => {
  const data = await prepare(rowsOf((i) => [chat(`Q${i}`, "Yes"), chat(`Q${i}`, "Sure"), chat(`Q${i}`, "Yes")]));
  assert.deepEqual([data.train.length, trainedTurns(data).length, data.report.findings.duplicate], [25, 50, 30]);
  const logged = await prepare(rowsOf((i) => [chat(`Q${i}`, "A"), chat(`Q${i}`, "A", "B", "C")]));
  assert.deepEqual([trainedTurns(logged).length, logged.report.findings.continued], [50, 30]);
});

test("a common opening is trained in every row, and logged calls are marked without running a tool", async () => {
  const calls = [{ to: 1, by: 2 }, {}].map((given) => ({ name: "dim", arguments: given }));
  const turns = (i) => [
    { role: "assistant", tool_calls: calls },
    { role: "tool", content: `r${i}` },
    { role: "assistant", content: `r${i}` },
  ];
  const tools = [{ name: "dim", parameters: { type: "object" } }];
  const data = await prepare(rowsOf((i) => ({ messages: [...chat("Dim it").messages, ...turns(i)], tools })));
  assert.equal(trainedTurns(data).length, 50);
  const [calling, ending] = [data.train.find(({ call }) => call), data.test[0]];
  assert.ok([...data.validation, ...data.test].every(({ since }) => since));
  assert.equal(task.offered(calling)[0].name, "dim");
  assert.equal(task.messages(ending).at(-1).content, ending.answer);
  const written = (...given) =>
    given.map((each) => `<tool_call>{"name":"dim","arguments":${each}}</tool_call>`).join("");
  const isRight = (text) => task.grade(calling, text).correct;
  assert.ok(isRight(`Sure. ${written("{}", '{"by":2.0,"to":1}')}`));
  for (const wrong of [written("{}"), written("{}", "{}"), written("{}", '{"to":1,"by":3}'), "Sure."])
    assert.ok(!isRight(wrong));
});
