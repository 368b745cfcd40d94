/** For every family, adapters go from PEFT to us and from us to PEFT, and give the same log-probabilities. */
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { loraSettings, loraShapeOf } from "#dist/engine/model/adapter.js";
import { openWeights } from "#dist/engine/model/files/open.js";
import { readPeftAdapter, writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { LOG_PROB_ERROR } from "../engine/parity/recording.js";
import { assertAtMost, largestError } from "../helpers/compare.js";
import { randomAdapter, tinyEngine } from "../helpers/engine.js";
import { scratchFolder } from "../helpers/scratch.js";
import { pythonPath } from "./setup.js";

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));
const FIXTURES = pathOf("../fixtures/parity");
const EXAMPLE = { prompt: [3], completion: Array.from({ length: 36 }, (_, i) => 4 + i) };
const scratch = scratchFolder();
const python = (action) =>
  JSON.parse(execFileSync(pythonPath(), [pathOf("family_adapters.py"), action, FIXTURES, scratch], { stdio: "pipe" }));

const made = python("make");
const cases = [];
for (const name of readdirSync(FIXTURES)) {
  const files = await openWeights(join(FIXTURES, name, "model"));
  const { architecture } = files;
  const adapters = {
    rewritten: await readPeftAdapter(join(scratch, name, "theirs"), architecture),
    default: randomAdapter(architecture, 1, loraShapeOf(architecture, loraSettings.parse({ rank: 2 }))),
  };
  for (const [kind, weights] of Object.entries(adapters))
    await writePeftAdapter(join(scratch, name, kind), weights, { architecture, baseModel: name, isShared: true });
  cases.push({ name, files, adapters });
}
const loaded = python("load");

for (const { name, files, adapters } of cases) {
  const assertSame = async (t, lora, expected) => {
    const engine = await tinyEngine(t, files, { precision: "fp32", lora });
    const [{ logProbs }] = await engine.passes.score([EXAMPLE], await engine.adapter(lora), 1);
    for (const each of expected) assertAtMost(largestError(logProbs, each), LOG_PROB_ERROR, "the largest error");
  };
  test(`${name}: PEFT's adapter with patterns and exclusions loads here, and there again as we save it`, (t) =>
    assertSame(t, adapters.rewritten, [made[name], ...loaded[name].rewritten]));
  test(`${name}: an adapter on the default targets loads in PEFT`, (t) =>
    assertSame(t, adapters.default, loaded[name].default));
}
