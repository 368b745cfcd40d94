import assert from "node:assert/strict";
import { test } from "node:test";
import { openTools } from "#dist/index.js";
import { call, play, questions, resultsOf, scripted } from "../helpers/episodes.js";
import { assertRefused } from "../helpers/refusals.js";
import { fileWith } from "../helpers/scratch.js";

// Its folder has no zod of its own.
const TOOLS = fileWith(
  "tools.ts",
  `import { z } from "zod";
const waiting: (() => void)[] = [];
let aborted = 0;
const tool = (name: string, run: Function, shape = {}) => ({ name, description: "", parameters: z.object(shape), run });
export default [
  tool("pid", () => process.pid),
  tool("typed", (args: object) => args, { n: z.int().default(3), day: z.iso.date().describe("When.") }),
  tool("meet", () => new Promise<void>((go) => waiting.push(go) === 64 && waiting.splice(0).map((each) => each()))),
  tool("hang", (_: object, { signal }: any) => new Promise(() => (signal.onabort = () => aborted++))),
  tool("aborted", () => aborted),
  tool("spin", () => { for (;;); }),
  tool("crash", () => process.exit(3)),
  tool("down", () => { throw Object.assign(new Error("no database"), { name: "Fault" }); }),
];`,
);

async function opened(t, episode) {
  const tools = await openTools({ tools: [TOOLS], episode });
  t.after(tools.close);
  return { ...tools, text: async (...args) => (await tools.call(...args)).text };
}

const fault = (message) => ({ name: "Fault", message });

test("a module's tools are described by their schemas, take many calls at once, and outlive a crash", async (t) => {
  const tools = await opened(t, { max_faults: 1 });
  assert.deepEqual(tools.specs[1].parameters, {
    type: "object",
    properties: { n: { default: 3, type: "integer" }, day: { type: "string", format: "date", description: "When." } },
    required: ["day"],
  });
  assert.equal(await tools.text("typed", { day: "2024-02-29" }), '{"n":3,"day":"2024-02-29"}');
  assert.match(await tools.text("typed", { day: "2023-02-29" }), /wrong arguments. day: /);
  await Promise.all(Array.from({ length: 64 }, () => tools.call("meet")));
  await assert.rejects(tools.call("down"), fault(/failed in down: no database/));

  // However many calls one crash takes with it, it is one fault towards the limit.
  const before = await tools.text("pid");
  const lost = ["hang", "hang", "hang", "crash"].map((name) => tools.call(name));
  await Promise.all(lost.map((each) => assert.rejects(each, fault(/exited with code 3/))));
  const after = await tools.text("pid");
  assert.notEqual(after, before);

  const closed = assert.rejects(tools.call("hang"), { name: "Error", message: /closed/ });
  await tools.close();
  await closed;
  assert.throws(() => process.kill(Number(after), 0), { code: "ESRCH" });
});

test("a call that times out is told so, and its process is replaced only if it is stuck", async (t) => {
  const tools = await opened(t, { timeout_seconds: 1 });
  const pid = await tools.text("pid");
  await assert.rejects(tools.call("hang"), fault(/timed out after 1 s in hang/));
  assert.deepEqual([await tools.text("aborted"), await tools.text("pid")], ["1", pid]);
  await assert.rejects(tools.call("spin"), fault(/timed out/));
  assert.notEqual(await tools.text("pid"), pid);
});

test("an episode stays with the process that holds its state", async () => {
  const module = fileWith(
    "env.ts",
    `import { z } from "zod";
export default {
  start: ({ row, options }: any) => ({ state: { n: row.n * options.scale } }),
  step: (state: any, { reply }: any) => ({ reward: state.n + reply.length, done: true }),
  tools: [{ name: "t", description: "", parameters: z.object({}), run: (_: any, { state }: any) => (state.n++, process.pid) }],
};`,
  );
  const { samples } = await play(scripted(call("t"), "<think>Hm.</think> ab"), {
    data: { test: questions(4) },
    environment: { module, options: { scale: 10 } },
    episode: { processes: 2 },
  });
  assert.deepEqual(
    samples.map(({ reward }) => reward),
    [3, 13, 23, 33],
  );
  assert.equal(new Set(samples.flatMap(resultsOf)).size, 2);
});

test("a module that is not what the config says is refused", async () => {
  const module = fileWith("other.ts", "export default { start() {} };");
  await Promise.all([
    assertRefused(() => openTools({ tools: [module] }), /other.ts: it threw: a tool is an object with a name/),
    assertRefused(() => play(scripted(""), { environment: { module } }), /an object with a start and a step/),
  ]);
});
