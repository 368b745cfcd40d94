/** A real model as a judge, behind llama.cpp's server. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { variantOf } from "#dist/export/formats.js";
import { writeExport } from "#dist/export/write.js";
import { setEnvironment } from "../data/helpers.js";
import { PAIRS } from "../helpers/judge-pairs.js";
import { judgeFor } from "../helpers/judges.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";
import { startLlamaCpp } from "./export-runtimes.js";
import { SMOL } from "./text-python.js";

const KEY = "a-key-of-this-test";

async function llamaServer(t) {
  const out = join(scratchFolder(), "gguf");
  await writeExport({ model: await openModelFolder(SMOL), out, thinking: false, about: "", ...variantOf("gguf") });
  return startLlamaCpp(t, out, "--api-key", KEY);
}

test("llama-server holds a small model to the form of a verdict, and its refusals are told apart", async (t) => {
  const settings = { endpoint: await llamaServer(t), key_env: "JUDGE_KEY", max_new_tokens: 80, cache: scratchFolder() };
  const [{ question, good }] = PAIRS;
  const options = { criteria: ["factual_accuracy"] };
  setEnvironment(t, { JUDGE_KEY: KEY, WRONG_KEY: "wrong" });
  const judge = await judgeFor(t, settings);

  const scored = await judge.score({ question, answer: good }, options);
  assert.ok([1, 2, 3, 4, 5].includes(scored.score), JSON.stringify(scored));
  assert.deepEqual(await judge.score({ question, answer: good }, options), scored);
  const { cached, errors, prompt_tokens, completion_tokens } = judge.usage();
  assert.deepEqual([cached, errors, prompt_tokens > 100, completion_tokens > 5], [1, 0, true, true]);

  assert.equal((await judge.score({ question, answer: "word ".repeat(600) }, options)).error.kind, "too_long");
  const brief = await judgeFor(t, { ...settings, max_new_tokens: 2, retries: 0 });
  assert.equal((await brief.score({ question, answer: good }, options)).error.kind, "token_limit");
  const denied = await judgeFor(t, { ...settings, key_env: "WRONG_KEY", cache: null });
  await assertRefused(() => denied.score({ question, answer: good }, options), /401.*WRONG_KEY/);
});
