import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { compileJinja } from "#dist/engine/text/jinja.js";
import { openModel, train } from "#dist/index.js";
import { assertRefused } from "../../helpers/refusals.js";
import { tinyModelFolder, tinyRunConfig } from "../../helpers/runs.js";
import { readJson, scratchFolder } from "../../helpers/scratch.js";
import { user } from "./helpers.js";

const OWN = "{% for m in messages %}[{{ m.role }}]{{ m.content }}<|im_end|>{% endfor %}[assistant]";

function copyWith(changes) {
  const dir = scratchFolder();
  cpSync(tinyModelFolder, dir, { recursive: true });
  const config = { ...readJson(dir, "tokenizer_config.json"), ...changes };
  writeFileSync(join(dir, "tokenizer_config.json"), JSON.stringify(config));
  return dir;
}

test("a base with no template is given one, which its adapters and its export keep", async () => {
  const base_model = copyWith({ chat_template: null });
  rmSync(join(base_model, "chat_template.jinja"), { force: true });
  await assertRefused(() => openModelFolder(base_model), /no chat template.*model\.chat_template/);

  const chat_template = join(scratchFolder(), "own.jinja");
  writeFileSync(chat_template, `\uFEFF${OWN}`);
  const config = tinyRunConfig({ model: { base_model, chat_template }, sft: { max_steps: 1 } });
  await train(config, { stages: ["prepare", "sft", "export"] });
  const inRun = (name) => join(config.output_dir, name);
  for (const spec of [
    { model: base_model, adapter: inRun("sft") },
    { model: inRun("export") },
    { model: base_model, chat_template },
  ]) {
    const { files } = await openModel(spec);
    assert.match(files.chat.renderPrompt([user("Hi")]), /\[user\]Hi<\|im_end\|>\[assistant\]$/);
  }

  writeFileSync(chat_template, `${OWN} `);
  await assert.rejects(train(config, { stages: ["export"], resume: true }), /the base model/);
});

test("an adapter's template wins over its base's, wherever it is saved", async () => {
  for (const [name, text] of [
    ["chat_template.jinja", OWN],
    ["tokenizer_config.json", JSON.stringify({ chat_template: OWN })],
  ]) {
    const adapter = scratchFolder();
    writeFileSync(join(adapter, name), text);
    const { chat } = await openModelFolder(tinyModelFolder, { adapter });
    assert.equal(chat.renderPrompt([user("Hi")]), "[user]Hi<|im_end|>[assistant]");
  }
});

test("a token that only the tokenizer's config declares has its id, unless the model has no such id", async () => {
  const vocab = JSON.parse(readFileSync(join(tinyModelFolder, "config.json"), "utf8")).vocab_size;
  const added_tokens_decoder = { [vocab - 1]: { content: "<extra>" }, [vocab]: { content: "<image>", special: true } };
  const { chat } = await openModelFolder(copyWith({ added_tokens_decoder }));
  assert.deepEqual(chat.encodeRaw("<extra>"), [vocab - 1]);
  assert.equal(chat.decode([vocab - 1]), "<extra>");
  assert.deepEqual(chat.encodeRaw("<image>"), [...Buffer.from("<image>")]);
});

test("templates print and compare values as Python does", () => {
  const value = { a: [true, null, 0.00001, "it's\n"] };
  for (const [source, expected] of [
    ["{{ value | string }}", `{'a': [True, None, 1e-05, "it's\\n"]}`],
    ["{{ none }} {{ none | string }} {{ 'x' ~ none ~ missing }}", "None None xNone"],
    ["{{ value.a | tojson }}", `[true, null, 1e-05, "it's\\n"]`],
    ["{{ '\n a \n'.strip('\n') }}|{{ missing | upper }}|{{ ['a'] | map('upper') | list }}", " a ||['A']"],
    [
      "{{ value == copy }} {{ '1' == 1 }} {{ value is iterable }}{% for x in missing %}!{% endfor %}",
      "True False True",
    ],
  ])
    assert.equal(compileJinja(source)({ value, copy: structuredClone(value) }), expected);
});
