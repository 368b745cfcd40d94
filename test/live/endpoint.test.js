/** Endpoints that others wrote take our requests, with the settings for thinking, and their refusals are told apart. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { variantOf } from "#dist/export/formats.js";
import { writeExport } from "#dist/export/write.js";
import { openModel } from "#dist/index.js";
import { tinyFolder } from "../engine/model/files/helpers.js";
import { QWEN3_FILES, user } from "../engine/text/helpers.js";
import { assertRefused } from "../helpers/refusals.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { startLlamaCpp, startOllama } from "./export-runtimes.js";

const out = join(scratchFolder(), "gguf");
const template = readJson(QWEN3_FILES, "tokenizer_config.json").chat_template;
// llama.cpp fails on half a character, and with this seed the random model begins with a whole one.
const model = await openModelFolder(await tinyFolder({ template, seed: 2 }));
await writeExport({ model, out, thinking: true, about: "", ...variantOf("gguf") });

async function ask(spec, prompt, question = "Hi") {
  const warnings = [];
  const opened = await openModel({ ...spec, key_env: null }, { prompt, observer: { warn: (w) => warnings.push(w) } });
  const reply = await opened
    .reply([user(question)], { maxNewTokens: 1, temperature: 0, key: [] })
    .finally(opened.close);
  assert.deepEqual(warnings, []);
  return reply;
}

test("llama-server thinks as it is told, and a prompt that is too long fails alone", async (t) => {
  const endpoint = await startLlamaCpp(t, out);
  for (const thinking of [false, true]) {
    const { promptTokenCount } = await ask({ endpoint }, { thinking });
    assert.equal(promptTokenCount, model.chat.encodePrompt([user("Hi")], { thinking }).length);
  }
  await assert.rejects(ask({ endpoint }, {}, "word ".repeat(5000)), { name: "RequestFailed", mayPass: false });
});

test("Ollama takes the settings for thinking, and a wrong name dooms every request", async (t) => {
  const { create, url: endpoint } = await startOllama(t);
  await create("tiny", out);
  assert.equal((await ask({ endpoint }, { thinking: false })).tokenCount, 1);
  await assertRefused(() => ask({ endpoint, model: "other" }), /404.*other/);
});
