/** The benchmark's server case on a tiny model. `measureCase` fails unless the server does exactly the planned work. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { CASES } from "../../bench/cases.js";
import { measureCase } from "../../bench/measure.js";
import { judge } from "../../bench/targets.js";
import { scratchFolder } from "../helpers/scratch.js";

process.env.XDG_CACHE_HOME = scratchFolder();

test("the server samples the planned lengths for its clients, and is held to its own target", async () => {
  const spec = { ...CASES["serve-135m"], model: "tiny", problems: 6, clients: 3, limit: 8, meanLength: 8, peers: [] };
  const ceilings = () => ({ flops: 1e15, bandwidth: 1e15 });
  const { ours } = (await measureCase(spec, { device: "cpu", threads: 1, problems: "generated", log() {}, ceilings }))
    .sides;
  assert.equal(ours.tokens, 6 * 8);
  const outcomeAt = (ratio) => {
    const sides = { ours, "llama.cpp": { ...ours, seconds: ratio * ours.seconds } };
    return judge("test", { serve: { spec, sides } }).flatMap(({ met }) => met ?? []);
  };
  assert.deepEqual([outcomeAt(2.9), outcomeAt(3.1)], [[false], [true]]);
});
