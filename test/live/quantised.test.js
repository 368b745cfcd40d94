/** Our int8 and nf4 against bitsandbytes' values, and training on them against PyTorch and PEFT. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { QUANTISATIONS } from "#dist/engine/device/tensor.js";
import { withDequantised } from "#dist/engine/model/dequantised.js";
import { openWeights } from "#dist/engine/model/files/open.js";
import { widen } from "#dist/engine/model/files/values.js";
import { describeModel } from "../engine/parity/checks.js";
import { tinyModel } from "../helpers/engine.js";
import { scratchFolder } from "../helpers/scratch.js";
import { installed, pythonPath, runInstaller } from "./setup.js";

const BITSANDBYTES = "bitsandbytes==0.51.0";

const [python, files, dir] = [pythonPath(), await tinyModel(), scratchFolder()];
// It stays out of the shared environment, where PEFT would import it in every test.
const PYTHONPATH = installed("bitsandbytes", BITSANDBYTES, (prefix) =>
  runInstaller(python, ["-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", prefix, BITSANDBYTES]),
);
const recorder = fileURLToPath(new URL("../engine/parity/record_quantised.py", import.meta.url));
execFileSync(python, [recorder, files.dir, dir], { stdio: "pipe", env: { ...process.env, PYTHONPATH } });

for (const form of QUANTISATIONS) {
  test(`${form} has the values that bitsandbytes gives`, async () => {
    const { tensors: expected } = await openWeights(join(dir, `${form}-model`));
    await withDequantised(files, form, async ({ tensors }) => {
      for (const { name } of tensors.layouts) {
        const read = async (from) => widen(await from.read(name));
        const [original, ours, theirs] = await Promise.all([files.tensors, tensors, expected].map(read));
        const isTie = (i) => {
          const first = i - (i % 64);
          const scale = Math.max(...original.subarray(first, first + 64).map(Math.abs));
          return form === "int8" && Math.abs((127 * original[i]) / scale) % 1 === 0.5;
        };
        // bitsandbytes multiplies by a rounded reciprocal, so an exact tie may go either way.
        assert.equal([...ours.keys()].filter((i) => ours[i] !== theirs[i] && !isTie(i)).length, 0, name);
      }
    });
  });

  await describeModel(join(dir, form), { precision: form });
}
