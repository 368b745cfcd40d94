/** Damaged files never crash a reader, and never pass for whole ones. */
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { openWeights } from "#dist/engine/model/files/open.js";
import { InputError, loadConfig, train } from "#dist/index.js";
import { newestCheckpoint } from "#dist/run/folder/checkpoints.js";
import { tinyProject, tinyRunConfig } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

/** Calls `check` with `path` mutated in its first `reach` bytes, or cut short, in many ways. */
async function fuzz(path, reach, check, numRuns = 200) {
  const whole = readFileSync(path);
  const place = fc.nat(Math.min(reach, whole.length) - 1);
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('0129-e.,:"[]{}')));
  const damage = fc.record({
    edits: fc.array(fc.tuple(place, byte), { minLength: 1, maxLength: 3 }),
    cut: fc.oneof({ arbitrary: fc.constant(null), weight: 5 }, { arbitrary: place, weight: 1 }),
  });
  const property = fc.asyncProperty(damage, async ({ edits, cut }) => {
    const bytes = Buffer.from(whole);
    for (const [at, value] of edits) bytes[at] = value;
    writeFileSync(path, bytes.subarray(0, cut ?? undefined));
    await check();
  });
  await fc.assert(property, { seed: 8, numRuns });
  writeFileSync(path, whole);
}

const readsOrRefuses = (promise) =>
  promise.catch((error) => assert.ok(error instanceof InputError && !error.message.includes("\n"), error.stack));

test("a safetensors header", async () => {
  const dir = await writeTinyChatModel(scratchFolder());
  await fuzz(join(dir, "model.safetensors"), 2600, () => readsOrRefuses(openWeights(dir)));
});

test("a config", async () => {
  const file = join(tinyProject(), "job.json");
  await fuzz(file, Infinity, () => readsOrRefuses(loadConfig(file)));
});

test("a checkpoint is read as it was written, or named as damaged", async () => {
  const config = tinyRunConfig();
  await train(config, { stages: ["sft"] });
  const dir = join(config.output_dir, "checkpoints", "sft");
  const { architecture } = await openWeights(config.model.base_model);
  const whole = await newestCheckpoint(dir, { architecture }, assert.fail);
  for (const name of ["checkpoint.json", "variance/adapter_model.safetensors"]) {
    await fuzz(
      join(dir, "step-4", name),
      Infinity,
      async () => {
        const warnings = [];
        const read = newestCheckpoint(dir, { architecture }, (warning) => warnings.push(warning));
        await readsOrRefuses(
          read.then((checkpoint) =>
            assert.deepEqual([checkpoint, warnings.length], checkpoint ? [whole, 0] : [undefined, 1]),
          ),
        );
      },
      30,
    );
  }
});
