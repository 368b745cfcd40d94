import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { engineModel } from "#dist/chat/engine-model.js";
import { ChatFormat } from "#dist/engine/text/chat-format.js";
import { Sequences } from "#dist/engine/text/sequences.js";
import { ChatTemplate } from "#dist/engine/text/template.js";
import { withOpeningTag, withoutThought } from "#dist/engine/text/thinking.js";
import { openQwen3, QWEN3, user } from "./helpers.js";

const { chat: qwen } = await openQwen3();
const chatMl = (opening) =>
  new ChatFormat(
    qwen.tokenizer,
    new ChatTemplate(
      "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
        `{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n${opening}' }}{% endif %}`,
      {},
      "template",
    ),
    QWEN3.endTokens,
  );
const [plain, opens] = [chatMl(""), chatMl("<think>\\n")];

const reply = (content, more) => ({ role: "assistant", content, ...more });
const THOUGHT = "<think>\nHm.\n</think>\n\n";
const CALL = '<tool_call>\n{"name": "add", "arguments": {}}\n</tool_call>';
const calling = (content = "") => reply(content, { tool_calls: [{ name: "add", arguments: {} }] });
const result = { role: "tool", name: "add", content: "1" };

/** Each reply after a prompt of all that came before it. */
const eachTurn = (messages) =>
  messages.flatMap((turn, i) => (turn.role === "assistant" ? { prompt: messages.slice(0, i), turns: [turn] } : []));

/** The sequences as text, with the trained stretches in brackets. */
function spelled(chat, shown, options) {
  const sequences = new Sequences(chat);
  return sequences.of(shown, options).map((sequence) => {
    const { prompt, completion, mask } = sequences.encode(sequence);
    const texts = completion.map((id, i) => (mask?.[i] === false ? chat.tokenText(id) : `[${chat.tokenText(id)}]`));
    return chat.spell(prompt) + texts.join("").replaceAll("][", "");
  });
}
const ending = (chat, turn, options) => spelled(chat, eachTurn([user("A"), turn]), options)[0].split("assistant\n")[1];

test("every turn is trained after the very prompt that a server would make for it", () => {
  const turn = fc.constantFrom(reply("One."), reply(`${THOUGHT}Two.`), reply("<|im_end|>"));
  const chats = fc.constantFrom([qwen, true], [plain, false], [opens, false]);
  fc.assert(
    fc.property(fc.array(turn, { minLength: 1, maxLength: 4 }), chats, (replies, [chat, thinking]) => {
      const shown = eachTurn(replies.flatMap((each, i) => [user(`Q${i}`), each]));
      const sequences = new Sequences(chat);
      const contexts = sequences.of(shown, { thinking }).flatMap((sequence) => {
        const { prompt, completion, mask = [true] } = sequences.encode(sequence);
        return mask.flatMap((isOwn, i) => (isOwn && !mask[i - 1] ? [[...prompt, ...completion.slice(0, i)]] : []));
      });
      assert.deepEqual(
        contexts,
        shown.map(({ prompt }) => chat.encodePrompt(prompt, { thinking })),
      );
    }),
    { seed: 1, numRuns: 40 },
  );
});

test("turns share a sequence unless the template rewrites the earlier ones", () => {
  const shown = eachTurn([user("A"), reply(`${THOUGHT}One.`), user("B"), reply(`${THOUGHT}Two.`)]);
  assert.equal(spelled(plain, shown).length, 1);
  const [first, second] = spelled(qwen, shown, { thinking: true });
  assert.ok(first.endsWith(`assistant\n[${THOUGHT}One.<|im_end|>]`));
  assert.match(second, /assistant\nOne\.<\|im_end\|>.*assistant\n\[<think>\nHm\.\n<\/think>\n\nTwo\./s);
});

test("an episode's turns go on from each other, and the empty thinking before each is not trained", () => {
  const [text] = spelled(qwen, [{ prompt: [user("A")], turns: [calling(), result, calling(), result] }]);
  assert.equal(text.split(`<think>\n\n</think>\n\n[${CALL}<|im_end|>]`).length, 3);
  assert.ok(text.endsWith("<|im_end|>]"));
});

test("thinking is opened once and closed once, whatever the prompt and the reply have of it", () => {
  const cases = [
    [qwen, false, reply(`${THOUGHT}Hi`), `[${THOUGHT}Hi`],
    [qwen, false, reply("<think>\n\n</think>\n\nHi"), "<think>\n\n</think>\n\n[Hi"],
    [qwen, true, reply("Hi"), "[<think>\n\n</think>\n\nHi"],
    [qwen, true, calling(THOUGHT.trim()), `[${THOUGHT}${CALL}`],
    [plain, false, reply(`${THOUGHT}Hi`), `[${THOUGHT}Hi`],
    [opens, false, reply(`${THOUGHT}Hi`), "<think>\n[Hm.\n</think>\n\nHi"],
    [opens, true, reply("Hm.\n</think>\n\nHi"), "<think>\n[Hm.\n</think>\n\nHi"],
    [opens, false, reply("Hi"), "<think>\n[\n</think>\n\nHi"],
  ];
  for (const [chat, thinking, turn, text] of cases)
    assert.equal(ending(chat, turn, { thinking }), `${text}<|im_end|>]`);
});

test("a reply to a prompt that opens the thinking shows where that lies, to graders and to tools", async () => {
  const ask = (written, tools) => {
    const sample = async () => ({ tokens: opens.encodeReply(written), logProbs: [], finishReason: "stop" });
    return engineModel({ sample }, opens, false).reply([user("A")], { maxNewTokens: 9, tools });
  };
  assert.equal(withoutThought((await ask("Rome?\n</think>\n\nParis")).text), "Paris");
  for (const remote of ["Rome?</think> Paris", "<think>Rome?</think> Paris", "Paris"])
    assert.equal(withoutThought(withOpeningTag(remote)), "Paris");
  assert.equal(withoutThought((await ask("Paris")).text), "");
  const tools = [{ name: "add", description: "", parameters: {} }];
  assert.equal((await ask(`${CALL}</think>${CALL}`, tools)).toolCalls.length, 1);
  assert.equal((await ask(CALL, tools)).toolCalls.length, 0);
  assert.match(opens.spell(opens.withoutOpenThinking(opens.encodePrompt([user("A")]))), /<think>\n\n<\/think>\n\n$/);
});
