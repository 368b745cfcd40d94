import assert from "node:assert/strict";
import { test } from "node:test";
import { Sequences } from "#dist/engine/text/sequences.js";
import { parseToolCalls } from "#dist/engine/text/tool-calls.js";
import { openQwen3, user } from "../engine/text/helpers.js";
import { python, withoutPython as skip } from "./text-python.js";

const parameters = { type: "object", properties: { text: { type: "string" }, times: { type: "number" } } };
const tools = [{ name: "repeat", description: 'Says "it" again: é, <b>.', parameters }];
const calls = [{ text: "a\n日本", times: 2.5 }, {}].map((given) => ({ name: "repeat", arguments: given }));
const turnsWith = (content, made) => [
  { role: "assistant", content, tool_calls: made },
  ...made.map((_, i) => ({ role: "tool", name: "repeat", content: `result ${i}` })),
  { role: "assistant", content: "Done." },
];
const wrapped = (item) => ({ type: "function", function: item });

/** Each of TRL's templates, the call syntax to find in it, and a conversation that it can hold. */
const CASES = [
  ["qwen2_5", "tags", turnsWith("Let me see.", calls)],
  ["qwen3", "tags", turnsWith("", calls)],
  ["llama3_1", "json", turnsWith("", calls.slice(0, 1))],
];

test("turns that are appended one by one spell what transformers renders of the whole conversation", {
  skip,
}, async () => {
  const sources = python(...[...CASES.map(([name]) => name), "smollm2"].map((name) => ["trl_template", name]));
  // Qwen3's tokenizer stands in for Llama's, so it lends that template its end-of-turn token.
  const models = await Promise.all(sources.map((source) => openQwen3(source.replaceAll("<|eot_id|>", "<|im_end|>"))));
  const optionsOf = ({ chat }) => ({ tools, thinking: chat.template.hasThinking });
  const rendered = python(
    ...CASES.map(([, , turns], i) => {
      const messages = [user("Hi"), ...turns.slice(0, -1)].map(({ tool_calls, ...message }) => ({
        ...message,
        ...(tool_calls && { tool_calls: tool_calls.map(wrapped) }),
      }));
      return ["render", models[i].dir, [[messages, { tools: tools.map(wrapped), enable_thinking: true }]]];
    }),
  );
  for (const [i, [name, syntax, turns]] of CASES.entries()) {
    const { chat } = models[i];
    assert.deepEqual(chat.toolFormat, { kind: "template", syntax }, name);
    const sequences = new Sequences(chat);
    const [sequence] = sequences.of([{ prompt: [user("Hi")], turns, isVerbatim: true }], optionsOf(models[i]));
    const { prompt, completion: tokens, mask } = sequences.encode(sequence);
    assert.equal(chat.spell([...prompt, ...tokens]), `${rendered[i][0]}Done.<|im_end|>`, name);
    const reply = chat.decode(tokens.slice(0, mask.indexOf(false)));
    assert.deepEqual(parseToolCalls(reply, syntax).calls, turns[0].tool_calls, name);
  }
  assert.equal(models.at(-1).chat.toolFormat.kind, "plain");
});
