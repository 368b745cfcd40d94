import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFiles } from "#dist/chat/setup.js";
import { promptSettings } from "#dist/data/prompt.js";
import { openChat } from "#dist/engine/model/files/text-files.js";
import { Lessons } from "#dist/tasks/lessons.js";
import { readSource } from "#dist/tasks/load.js";
import { withLoggedCalls } from "#dist/tasks/logged-calls.js";
import { Prompts } from "#dist/tasks/prompts.js";
import { textTask } from "#dist/tasks/text/task.js";
import { openQwen3, user } from "../engine/text/helpers.js";
import { scratchFolder } from "../helpers/scratch.js";
import { python, SMOL, withoutPython as skip } from "./text-python.js";

const reply = (content, more) => ({ role: "assistant", content, ...more });
const thought = (reasoning_content) => ({ reasoning_content });
const call = { type: "function", function: { name: "find", arguments: { who: "Zoë", days: 2 } } };
const parameters = { type: "object", properties: { who: { type: "string" }, days: { type: "number" } } };
const tools = [{ type: "function", function: { name: "find", description: "Finds an order.", parameters } }];

const plain = [
  user("Hi"),
  reply("Hello!\n\nHow can I help?"),
  user("2 + 2?"),
  reply("4"),
  user("Thanks"),
  reply("不客气 🙂"),
];
const CHATS = [{ messages: plain }, { messages: [{ role: "system", content: "Be brief." }, ...plain] }];
const calling = (more) => ({
  messages: [
    user("My order?"),
    reply("Your name?", more),
    user("Zoë"),
    reply("", { tool_calls: [call], ...more }),
    { role: "tool", content: "shipped" },
    reply("Shipped.", more),
  ],
  tools,
});
const thinking = { messages: plain.map((turn, i) => (i % 2 ? { ...turn, ...thought(`Turn ${i}.`) } : turn)) };

/** Each of TRL's templates, whether thinking is on, and the rows that it can hold. */
const CASES = [
  ["qwen3", false, [...CHATS, calling()]],
  ["qwen3", true, [...CHATS, thinking, calling(thought("Hm."))]],
  ["llama3", false, CHATS],
  ["llama3_1", false, [...CHATS, calling()]],
  ["smollm2", false, CHATS],
];

/** Qwen3's tokenizer stands in for Llama's, so it lends those templates its start and end tokens. */
const lent = (source) => source.replaceAll("<|eot_id|>", "<|im_end|>").replaceAll("bos_token", "'<|endoftext|>'");

async function modelWith(name, source) {
  if (name !== "smollm2") return openQwen3(source);
  const { dir: from, architecture, stopTokens } = await openModelFiles(SMOL, {});
  const dir = scratchFolder();
  for (const file of ["tokenizer.json", "tokenizer_config.json"]) copyFileSync(join(from, file), join(dir, file));
  writeFileSync(join(dir, "chat_template.jinja"), source);
  return { dir, ...(await openChat(dir, architecture, stopTokens)) };
}

/** The ids of each trained stretch, and the text before it. */
function stretchesOf(examples, chat) {
  const stretches = [];
  for (const { prompt, completion, mask } of examples) {
    for (const [i, id] of completion.entries()) {
      if (mask?.[i] === false) continue;
      if (i === 0 || mask?.[i - 1] === false)
        stretches.push({ context: chat.spell([...prompt, ...completion.slice(0, i)]), ids: [] });
      stretches.at(-1).ids.push(id);
    }
  }
  return stretches;
}

test("the trained tokens are TRL's assistant-only ones, each after the prompt that transformers renders", {
  skip,
}, async () => {
  const sources = python(
    ...CASES.flatMap(([name]) => [name, `${name}_training`].map((file) => ["trl_template", file])),
  ).map(lent);
  const models = await Promise.all(CASES.map(([name], i) => modelWith(name, sources[2 * i])));
  const expected = python(
    ...CASES.map(([, isOn, rows], i) => ["assistant_turns", models[i].dir, sources[2 * i + 1], rows, isOn]),
  );
  for (const [i, [name, isOn, rows]] of CASES.entries()) {
    const task = withLoggedCalls(textTask(promptSettings.parse({ thinking: isOn })));
    const lessons = new Lessons(new Prompts(models[i], task, isOn), "all");
    const { problems } = await readSource(rows, "train", {});
    const found = problems.map((problem) => stretchesOf(lessons.examplesOf(problem), models[i].chat));
    // TRL also trains the line break after the end token, which a model is never asked to write.
    for (const { ids } of expected[i].flat()) if (models[i].chat.tokenText(ids.at(-1)) === "\n") ids.pop();
    assert.deepEqual(found, expected[i], `${name}, thinking ${isOn}`);
  }
});
