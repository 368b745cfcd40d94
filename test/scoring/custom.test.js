import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { numberedProblems } from "../data/helpers.js";
import { inputError } from "../helpers/refusals.js";
import { fileWith, scratchFolder } from "../helpers/scratch.js";
import { reply, scorerOf } from "./helpers.js";

const [problem] = await numberedProblems(1, 7);
const score = (scorer, ...texts) =>
  scorer.score(
    problem,
    texts.map((text) => reply(text)),
    { training: true },
  );
const totals = (scores) => scores.map(({ total }) => total);

test("a reward sees the whole sample", async (t) => {
  const seen = [];
  const record = (input) => seen.push(input);
  const [result] = await score(await scorerOf(t, [{ module: record, weight: -2, options: { a: 1 } }]), "Hi");
  assert.deepEqual([result.total, result.terms], [-2, { record: 1 }]);
  const messages = [
    { role: "system", content: "Be brief." },
    { role: "user", content: "Say 7." },
    { role: "assistant", content: "Hi" },
  ];
  assert.deepEqual(seen, [
    {
      prompt: "Say 7.",
      completion: "Hi",
      answer: "7",
      row: problem.row,
      messages,
      tokenCount: 10,
      finishReason: "stop",
      options: { a: 1 },
    },
  ]);
});

test("TypeScript modules load with their imports, in both forms", async (t) => {
  const source = `import { Scale } from "./scale.js";
    export default async (input: { completion: string; options: { add: number } }) =>
      Scale.Ten * input.completion.length + input.options.add;`;
  const length = fileWith("length.ts", source);
  writeFileSync(join(dirname(length), "scale.ts"), "export enum Scale { Ten = 10 }");
  const place = fileWith("place.mjs", "export default { scoreGroup: (inputs) => inputs.map((_, i) => i) };");
  const example = fileURLToPath(new URL("../../examples/show-equation.ts", import.meta.url));
  const scorer = await scorerOf(t, [
    { module: length, options: { add: 1 }, concurrency: 2 },
    { module: place },
    { module: example, concurrency: 1 },
  ]);
  assert.deepEqual(
    (await score(scorer, "7", "3+4=7")).map(({ terms }) => terms),
    [
      { length: 11, place: 0, "show-equation": 0 },
      { length: 51, place: 1, "show-equation": 1 },
    ],
  );
});

test("a module that is no reward is refused at the start", async (t) => {
  const cases = [
    ["export default (x: => 1", /Cannot load .*bad.ts.*Unexpected token/],
    ['import "./gone.js"; export default () => 1', /Cannot load .*bad.ts.*gone.js/],
    ["process.exit(3)", /Cannot load .*bad.ts.*code 3/],
    ["export const reward = () => 1", /bad.ts exports no reward/],
  ];
  for (const [source, cause] of cases)
    await assert.rejects(scorerOf(t, [{ module: fileWith("bad.ts", source) }]), inputError(cause));
  await assert.rejects(
    scorerOf(t, [{ module: join(scratchFolder(), "gone.ts") }]),
    inputError(/gone.ts does not exist/),
  );
});

test("a failed reward is null and named, never 0", async (t) => {
  const results = { nan: Number.NaN, infinite: 1 / 0, text: "1", flag: true, never: new Promise(() => {}), zero: 0 };
  const flaky = ({ completion }) => (completion === "throw" ? assert.fail("no\ngood") : results[completion]);
  const scorer = await scorerOf(t, [{ type: "accuracy" }, { module: flaky, timeout_seconds: 0.05 }]);
  const scores = await score(scorer, "throw", "nothing", ...Object.keys(results));
  assert.deepEqual(totals(scores), [null, null, null, null, null, null, null, 0]);
  assert.deepEqual(scores[0].terms, { accuracy: 0, flaky: null });
  assert.deepEqual(
    [0, 4, 6].map((i) => scores[i].error),
    ["flaky threw: no good", "flaky returned '1', not a finite number", "flaky timed out after 0.05 s"],
  );
});

test("a group reward with the wrong count fails the group, and one bad value only its sample", async (t) => {
  const scorer = await scorerOf(t, [{ module: { scoreGroup: () => [1, null] } }]);
  assert.deepEqual(totals(await score(scorer, "a", "b")), [1, null]);
  assert.deepEqual(totals(await score(scorer, "a", "b", "c")), [null, null, null]);
});

test("an endless loop or an exit costs only its own sample", async (t) => {
  const source = `export default ({ completion }) => {
    while (completion === "loop");
    return completion === "exit" ? process.exit(1) : 1;
  }`;
  const scorer = await scorerOf(t, [{ module: fileWith("wild.mjs", source), timeout_seconds: 2, concurrency: 2 }]);
  const scores = await score(scorer, "loop", "a", "exit", "b");
  assert.deepEqual(
    scores.map(({ total, error }) => error ?? total),
    ["wild timed out after 2 s", 1, "wild exited with code 1", 1],
  );
  assert.deepEqual(totals(await score(scorer, "c", "d")), [1, 1]);
});

test("scattered failures go on, and a run of them stops the scorer however late it comes", async (t) => {
  let calls = 0;
  const judge = ({ completion }) => {
    calls++;
    return completion === "ok" ? 1 : assert.fail("down");
  };
  const scorer = await scorerOf(t, [{ module: judge }]);
  for (let i = 0; i < 200; i++) await score(scorer, "ok", "ok", "ok", "bad");
  await assert.rejects(
    score(scorer, ...Array(500).fill("bad")),
    /"judge" failed in 51 of its last 100 calls; the last one threw: down/,
  );
  await new Promise(setImmediate);
  assert.ok(calls <= 800 + 51, "queued calls are not made");
});

test("what a module prints goes to standard error, and closing lets the process end", async () => {
  const source = `console.log("loaded");
    export default () => { console.log("one"); console.log("two"); process.stdout.write("three"); return 1; }`;
  const script = `import { reply, scorerOf } from "./helpers.js";
    const scorer = await scorerOf({ after() {} }, [{ module: ${JSON.stringify(fileWith("loud.mjs", source))} }]);
    await scorer.score(${JSON.stringify(problem)}, [reply("a")], { training: true });
    await scorer.close();`;
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
    cwd,
  });
  assert.deepEqual([stdout, stderr], ["", "loaded\none\ntwo\nthree"]);
});
