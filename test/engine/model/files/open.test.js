import assert from "node:assert/strict";
import { readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFolder, openWeights } from "#dist/engine/model/files/open.js";
import { assertRefused } from "../../../helpers/refusals.js";
import { scratchFolder } from "../../../helpers/scratch.js";
import { tinyTokenizerJson } from "../../../helpers/tiny-chat-model.js";
import { editTensors, patchJson, shard, tinyFolder } from "./helpers.js";

const edit = (dir, change) => editTensors(join(dir, "model.safetensors"), change);
const copyOf = (tensors, name, changes) => [...tensors, { ...tensors[0], name, ...changes }];
const ASK = [{ role: "user", content: "hi" }];

for (const [family, dtype] of [
  ["qwen3", "bf16"],
  ["qwen2", "f16"],
  ["llama", "f32"],
]) {
  test(`a ${dtype} ${family} model reads the same from one file and from shards`, async () => {
    const single = await openModelFolder(await tinyFolder({ family, dtype }));
    const sharded = await openModelFolder(await shard(await tinyFolder({ family, dtype })));
    assert.equal(single.architecture.family, family);
    assert.deepEqual(single.defaults, {});
    for (const { name } of single.tensors.layouts) {
      assert.deepEqual(await sharded.tensors.read(name), await single.tensors.read(name));
    }
    const { data } = await single.tensors.read("model.embed_tokens.weight");
    const rows = await single.tensors.read("lm_head.weight", { first: 2, count: 3 });
    assert.deepEqual(rows, { dtype, data: data.slice(2 * 64, 5 * 64) });
  });
}

test("stop tokens are those of both configs and the template's end of turn", async () => {
  const dir = await tinyFolder({ config: { eos_token_id: [10, 11] } });
  patchJson(dir, "generation_config.json", { eos_token_id: 264 });
  assert.deepEqual((await openModelFolder(dir)).stopTokens, [264, 10, 11, 266]);
  for (const file of ["generation_config.json", "tokenizer.json", "tokenizer_config.json"]) rmSync(join(dir, file));
  assert.deepEqual((await openWeights(dir)).stopTokens, [10, 11]);
});

test("a tied head's copy and stored RoPE frequencies are ignored", async () => {
  const dir = await tinyFolder();
  await edit(dir, (tensors) =>
    copyOf(copyOf(tensors, "lm_head.weight"), "model.layers.0.self_attn.rotary_emb.inv_freq"),
  );
  assert.deepEqual(
    (await openModelFolder(dir)).tensors.layouts,
    (await openModelFolder(await tinyFolder())).tensors.layouts,
  );
});

test("the template comes from its own file, or else from tokenizer_config.json", async () => {
  const dir = await tinyFolder();
  const template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}";
  const prompt = async () => (await openModelFolder(dir)).chat.renderPrompt(ASK);
  patchJson(dir, "tokenizer_config.json", { chat_template: template, bos_token: { content: "<|endoftext|>" } });
  assert.match(await prompt(), /^<\|im_start\|>user/);
  rmSync(join(dir, "chat_template.jinja"));
  assert.equal(await prompt(), "<|endoftext|>hi<|im_end|>");
  patchJson(dir, "tokenizer_config.json", {
    chat_template: [
      { name: "tool_use", template: "" },
      { name: "default", template },
    ],
  });
  assert.equal(await prompt(), "<|endoftext|>hi<|im_end|>");
});

test("a BOM and CRLF in the text files change nothing", async () => {
  const dir = await tinyFolder();
  const expected = (await openModelFolder(dir)).chat.encodePrompt(ASK);
  for (const file of ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]) {
    writeFileSync(join(dir, file), `\uFEFF${readFileSync(join(dir, file), "utf8").replaceAll("\n", "\r\n")}`);
  }
  assert.deepEqual((await openModelFolder(dir)).chat.encodePrompt(ASK), expected);
});

const swap = (dir, from, to) => {
  rmSync(join(dir, from));
  if (to) writeFileSync(join(dir, to), "{}");
};
const FAULTS = {
  "truncated weights": [
    (dir) => truncateSync(join(dir, "model.safetensors"), 100_000),
    /model.safetensors is truncated/,
  ],
  "a missing tensor": [(dir) => edit(dir, (tensors) => tensors.slice(0, -1)), /model.norm.weight is missing/],
  "an untied model with no head": [
    (dir) => patchJson(dir, "config.json", { tie_word_embeddings: false }),
    /lm_head.weight is missing/,
  ],
  "a misshapen tensor": [
    (dir) => patchJson(dir, "config.json", { intermediate_size: 96 }),
    /gate_proj.weight has shape \[128, 64\].*\[96, 64\]/,
  ],
  "an unexpected tensor": [
    (dir) => edit(dir, (tensors) => copyOf(tensors, "score.weight")),
    /score.weight is unexpected/,
  ],
  "a tied head of its own": [
    (dir) => edit(dir, (tensors) => copyOf(tensors, "lm_head.weight", { data: tensors[0].data.toReversed() })),
    /tie_word_embeddings to false/,
  ],
  "a missing shard": [
    async (dir) => swap(await shard(dir), "model-00002-of-00002.safetensors"),
    /00002.safetensors does not exist/,
  ],
  "a shard outside the folder": [
    async (dir) =>
      patchJson(await shard(dir), "model.safetensors.index.json", { weight_map: { a: "../b.safetensors" } }),
    /in the same folder/,
  ],
  "pickled weights": [
    (dir) => swap(dir, "model.safetensors", "pytorch_model.bin"),
    /pytorch_model.bin is not supported/,
  ],
  "no weights": [(dir) => swap(dir, "model.safetensors"), /has no model.safetensors/],
  "an adapter's folder": [(dir) => swap(dir, "config.json", "adapter_config.json"), /an adapter, not a model/],
  "a stop token past the vocabulary": [
    (dir) => patchJson(dir, "config.json", { eos_token_id: 272 }),
    /eos_token_id 272/,
  ],
  "no tokenizer": [(dir) => swap(dir, "tokenizer.json"), /has no tokenizer.json/],
  "a broken tokenizer": [
    (dir) => patchJson(dir, "tokenizer.json", { model: { type: "BPE" } }),
    /tokenizer.json cannot be loaded/,
  ],
  "another model's tokenizer": [
    (dir) => {
      const { model } = tinyTokenizerJson();
      patchJson(dir, "tokenizer.json", { model: { ...model, vocab: { ...model.vocab, xx: 300 } } });
    },
    /301 tokens, but the model has 272/,
  ],
  "a template's token that has no embedding": [
    (dir) => patchJson(dir, "tokenizer.json", { added_tokens: [{ id: 300, content: "<|im_start|>" }] }),
    /"<\|im_start\|>" is token 300, but the model has 272/,
  ],
  "no template": [(dir) => swap(dir, "chat_template.jinja"), /has no chat template/],
  "a broken template": [
    (dir) => writeFileSync(join(dir, "chat_template.jinja"), "{% if"),
    /cannot read the chat template/,
  ],
};
for (const [name, [damage, pattern]] of Object.entries(FAULTS)) {
  test(`refuses ${name}`, async () => {
    const dir = await tinyFolder();
    await damage(dir);
    await assertRefused(() => openModelFolder(dir), pattern);
  });
}

test("refuses a path that is not a model folder", async () => {
  await assertRefused(() => openModelFolder(join(scratchFolder(), "absent")), /no model folder/);
  await assertRefused(() => openModelFolder(scratchFolder()), /config.json does not exist/);
  await assertRefused(async () => openModelFolder(join(await tinyFolder(), "config.json")), /is a file/);
});
