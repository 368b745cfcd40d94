import assert from "node:assert/strict";
import { test } from "node:test";
import { initialAdapter, loraSettings, loraShapeOf, trainableParameters } from "#dist/engine/model/adapter.js";
import { LORA, randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../../helpers/engine.js";

const files = await tinyModel();

test("rank 8 on a 4096 × 4096 matrix is 65,536 parameters", () => {
  const architecture = { layers: [[{ products: { qkv: [{ name: "q_proj", rows: 4096, cols: 4096 }] } }]] };
  assert.equal(trainableParameters(architecture, { rank: 8, alpha: 16, targets: ["q_proj"] }), 65536);
});

test("a repeated target counts once, and alpha follows the rank", () => {
  const shape = loraShapeOf(
    files.architecture,
    loraSettings.parse({ rank: 4, target_modules: ["v_proj", "q_proj", "v_proj"] }),
  );
  assert.deepEqual(shape, { rank: 4, alpha: 8, targets: ["q_proj", "v_proj"] });
});

test("an adapter comes back from the device as it went in", async (t) => {
  const lora = { rank: 3, alpha: 5, targets: ["q_proj", "v_proj", "up_proj"] };
  const weights = randomAdapter(files.architecture, 1, lora);
  const adapter = await (await tinyEngine(t, files, { lora })).adapter(weights);
  assert.deepEqual(await adapter.read(), weights);
  assert.equal(valuesOf(weights).length, trainableParameters(files.architecture, lora));
});

test("a new adapter leaves the model exactly as it was", async (t) => {
  const engine = await tinyEngine(t, files);
  const examples = [{ prompt: randomTokens(9, 1), completion: randomTokens(12, 2) }];
  const fresh = await engine.adapter(initialAdapter(files.architecture, LORA, 0));
  assert.deepEqual(await engine.passes.score(examples, fresh, 1), await engine.passes.score(examples, undefined, 1));
});
