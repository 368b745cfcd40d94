import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { readPeftAdapter, writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { writeExport } from "#dist/export/write.js";
import { patchJson, seededAdapter, tinyFolder } from "../engine/model/files/helpers.js";
import { user } from "../engine/text/helpers.js";
import { assertAtMost, largestError, relativeError } from "../helpers/compare.js";
import { scratchFolder } from "../helpers/scratch.js";
import { python, SMOL, withoutPython as skip } from "./text-python.js";

const SYSTEM = { role: "system", content: 'End with "\\boxed{n}".\r\n{% raw %} {{ é 🙂 }}' };
const QUESTION = user("What is 12 + 30?");
/** Logits under 100 that differ only in the order of fp32 sums. */
const FP32_NOISE = 1e-3;

async function exportOf(model, options) {
  const out = scratchFolder();
  return {
    out,
    ...(await writeExport({
      format: "hf",
      model,
      out,
      system: SYSTEM.content,
      thinking: false,
      about: "",
      ...options,
    })),
  };
}

test("transformers renders the trained prompt from a bare user message", { skip }, async () => {
  const [qwen3, qwen25, llama] = python(...["qwen3", "qwen2_5", "llama3_2"].map((name) => ["trl_template", name]));
  const own = [{ role: "system", content: "Be brief." }, QUESTION];
  const calls = [];
  const expected = [];
  for (const [template, thinking] of [
    [qwen3, false],
    [qwen3, true],
    [qwen25, false],
    [llama, false],
  ]) {
    const dir = await tinyFolder({ template });
    patchJson(dir, "tokenizer_config.json", { bos_token: "<|endoftext|>" });
    const model = await openModelFolder(dir);
    calls.push([
      "render",
      (await exportOf(model, { thinking })).out,
      [
        [[QUESTION], {}],
        [own, { enable_thinking: false }],
      ],
    ]);
    expected.push([model.chat.renderPrompt([SYSTEM, QUESTION], { thinking }), model.chat.renderPrompt(own)]);
  }
  assert.deepEqual(python(...calls), expected);
});

test("a model and an rsLoRA adapter saved by Python merge into the model that PEFT runs", { skip }, async () => {
  const rope_scaling = {
    rope_type: "llama3",
    factor: 8,
    low_freq_factor: 1,
    high_freq_factor: 4,
    original_max_position_embeddings: 32,
  };
  const shapes = [
    { family: "qwen3", headDim: 32 },
    { family: "qwen2", tiedEmbeddings: false },
    { family: "llama", config: { rope_scaling, rope_theta: 500, attention_bias: true, mlp_bias: true } },
  ];
  const cases = [];
  for (const shape of shapes)
    cases.push({ source: await tinyFolder({ ...shape, dtype: "f32" }), base: scratchFolder(), peft: scratchFolder() });
  python(
    ...cases.flatMap(({ source, base, peft }) => [
      ["resave", source, base],
      ["make_adapter", base, peft],
    ]),
  );
  const calls = [];
  for (const { source, base, peft } of cases) {
    const model = await openModelFolder(base);
    assert.deepEqual(model.architecture, (await openModelFolder(source)).architecture);
    const { out } = await exportOf(model, { adapter: await readPeftAdapter(peft, model.architecture) });
    const ids = model.chat.encodePrompt([QUESTION]);
    calls.push(["run", base, null, ids], ["run", base, peft, ids], ["run", out, null, ids]);
  }
  const results = python(...calls);
  for (const shape of shapes) {
    const [base, adapted, merged] = results.splice(0, 3);
    assert.ok(largestError(base.logits, adapted.logits) > 100 * FP32_NOISE, "the adapter has an effect");
    assertAtMost(largestError(merged.logits, adapted.logits), FP32_NOISE, `the error of ${shape.family}`);
    assert.deepEqual([merged.faults, merged.tied], [[], shape.tiedEmbeddings ?? true]);
  }
});

test("SmolLM2's export keeps a small and a large update, as PEFT runs them from our adapter files", {
  skip,
}, async () => {
  const model = await openModelFolder(SMOL);
  const ids = model.chat.encodePrompt([SYSTEM, QUESTION]);
  const calls = [["run", model.dir, null, ids]];
  for (const reach of [0.005, 0.06]) {
    const adapter = seededAdapter(model.architecture, { rank: 16, alpha: 32, reach });
    const peft = join(scratchFolder(), "adapter");
    await writePeftAdapter(peft, adapter, { architecture: model.architecture, baseModel: SMOL });
    calls.push(["run", model.dir, peft, ids], ["run", (await exportOf(model, { adapter })).out, null, ids]);
  }
  const [base, ...results] = python(...calls);
  const shift = ({ logits }) => logits.map((value, i) => value - base.logits[i]);
  for (const dtype of ["torch.float32", "torch.bfloat16"]) {
    const [adapted, merged] = results.splice(0, 2);
    assert.deepEqual([merged.dtype, merged.faults, merged.tied, merged.stops], [dtype, [], true, [2]]);
    // The promise that holds in weight space should hold for the logits too.
    assertAtMost(relativeError(shift(merged), shift(adapted)), 0.1, `the share of the update lost in ${dtype}`);
  }
});
