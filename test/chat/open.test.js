import assert from "node:assert/strict";
import { cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { asTrained } from "#dist/chat/trained-prompt.js";
import { exportRun, generate, openModel, train } from "#dist/index.js";
import { assertRefused } from "../helpers/refusals.js";
import { tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { call, tinyChat, tinyServer, user } from "../helpers/serving.js";

const hardware = { device: "cpu", threads: 1 };
const SAMPLING = { maxNewTokens: 3, temperature: 0, key: [] };
const PROMPT = { system: "Add up.", template: "Q: {{question}} A:", thinking: true };

function copied(dir) {
  const copy = join(scratchFolder(), "copy");
  cpSync(dir, copy, { recursive: true });
  return copy;
}

async function promptOf(spec, prompt) {
  const model = await openModel({ model: tinyModelFolder, ...spec }, { prompt });
  await model.close();
  return model.prompt;
}

test("an adapter or an export is asked as it was trained, wherever it is copied", async (t) => {
  const config = tinyRunConfig({ prompt: PROMPT, threads: 1 });
  await train(config, { stages: ["prepare", "sft", "export"] });
  const inRun = (...names) => join(config.output_dir, ...names);
  const out = join(scratchFolder(), "peft");
  await exportRun(config.output_dir, { format: "peft", policy: "sft", out });
  const adapters = [inRun("sft"), inRun("checkpoints", "sft", "step-4"), out];
  const specs = [...adapters.map((dir) => ({ adapter: copied(dir) })), { model: copied(inRun("export")) }];
  for (const spec of specs) assert.deepEqual(await promptOf(spec), PROMPT);
  assert.deepEqual(await promptOf(specs[0], { system: null, thinking: undefined }), { ...PROMPT, system: null });

  const trained = [{ role: "system", content: "Add up." }, ...user("Q: 1 + 2? A:")];
  const tokens = tinyChat.encodePrompt(trained, { thinking: true });
  const asked = { prompt: "1 + 2?", max_new_tokens: 1 };
  const { url } = await tinyServer(t, specs[0]);
  for (const reply of [
    await generate({ model: tinyModelFolder, ...specs[0], ...hardware, ...asked }),
    await generate({ ...specs[3], ...hardware, ...asked }),
    (await call(`${url}/generate`, { body: asked })).body,
  ])
    assert.deepEqual(reply.prompt_token_ids, tokens);

  // Version 1 of the run folder kept the prompt out of its adapters, and the template out of its export.
  for (const dir of adapters.slice(0, 2)) rmSync(join(dir, "trained_prompt.json"));
  const older = readJson(inRun("export"), "tokenizer_config.json");
  delete older.rl_train.template;
  writeFileSync(inRun("export", "tokenizer_config.json"), JSON.stringify(older));
  for (const spec of [{ adapter: adapters[0] }, { adapter: adapters[1] }, { model: inRun("export") }])
    assert.deepEqual(await promptOf(spec), PROMPT);
});

test("a run that sent no system message is not asked with the task's", async () => {
  const config = tinyRunConfig({ prompt: { system: null }, sft: { max_steps: 1 }, threads: 1 });
  await train(config, { stages: ["prepare", "sft"] });
  assert.equal((await promptOf({ adapter: copied(join(config.output_dir, "sft")) })).system, null);
  assert.equal((await promptOf({})).system, "auto");
});

test("the last question goes into the template once, and is never read as one", () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom("$&", "{{question}}", "{{x}}", "a", " ", "\n") }), (question) => {
      const earlier = [...user("Hello"), { role: "assistant", content: "Hi" }];
      const once = asTrained([...earlier, ...user(question)], PROMPT);
      assert.deepEqual(once, [{ role: "system", content: "Add up." }, ...earlier, ...user(`Q: ${question} A:`)]);
      assert.deepEqual(asTrained(once, PROMPT), once);
    }),
    { seed: 1 },
  );
  assert.deepEqual(asTrained(user("Why?"), { system: "auto", template: "{{context}} {{question}}" }), user("Why?"));
});

test("a sender that has used the template is left alone, whatever became of its spacing", () => {
  const template = "Solve this.\n\n{{question}}\n\nAnswer:\n";
  for (const sent of ["Solve this.\n\n1 + 2?\n\nAnswer:", " Solve this.\r\n\r\n1 + 2?\r\n\r\nAnswer:\r\n"]) {
    const episode = [...user(sent), { role: "assistant", content: "4" }, ...user("Try again.")];
    assert.deepEqual(asTrained(episode, { template }), episode);
  }
  assert.deepEqual(asTrained(user("Why?"), { template: "{{question}}\n" }), user("Why?\n"));
  assert.deepEqual(asTrained(user("Why?"), { template: "{{question}} Again: {{question}}" }), user("Why? Again: Why?"));
});

test("a model loads itself when it is asked, and answers nothing once it is closed", async () => {
  const own = { reply: async () => ({ text: "", finishReason: "length", tokenCount: 3 }) };
  for (const spec of [{ model: tinyModelFolder }, { chatModel: own }]) {
    const model = await openModel(spec, { hardware });
    const replies = await Promise.all([1, 2].map(() => model.reply(user("Go"), SAMPLING)));
    assert.deepEqual([replies[0].tokenCount, replies[0]], [3, replies[1]]);
    await model.close();
    await assert.rejects(model.reply(user("Go"), SAMPLING), /has been closed/);
  }
  await assertRefused(() => openModel({ endpoint: "http://localhost:1", adapter: "a" }), /adapter/);
});
