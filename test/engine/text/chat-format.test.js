import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { ChatFormat } from "#dist/engine/text/chat-format.js";
import { ChatTemplate } from "#dist/engine/text/template.js";
import { Tokenizer, tokenizerSchema } from "#dist/engine/text/tokenizer.js";
import { assertRefused } from "../../helpers/refusals.js";
import { TINY_TOKENS, tinyTokenizerJson } from "../../helpers/tiny-chat-model.js";
import { user } from "./helpers.js";

const { "<|endoftext|>": START, "<|im_start|>": OPEN, "<|im_end|>": CLOSE } = TINY_TOKENS;
const TURNS = "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}";
const TOKENS = { bos_token: "<|endoftext|>", eos_token: "<|endoftext|>" };

const tokenizerWith = (changes) =>
  new Tokenizer(tokenizerSchema.parse({ ...tinyTokenizerJson(), ...changes }), "tokenizer.json");
const templateOf = (source) => new ChatTemplate(source, TOKENS, "template");
const chatOf = (source, changes) => new ChatFormat(tokenizerWith(changes), templateOf(source), [START]);
const addedWith = (changes) => ({
  added_tokens: tinyTokenizerJson().added_tokens.map((token) => ({ ...token, ...changes })),
});

const hostileText = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...Object.keys(TINY_TOKENS), "<|im_", "end|>", "\uFDD0", "\u{F0001}", "\n", "\r", " ", "\u2028"),
    fc.constantFrom("{%", "%}", "{{", "{#", "{% generation %}", '"', "\\", "\\n", "$&"),
    fc.string({ unit: "binary", maxLength: 2 }),
  ),
});

for (const special of [true, false]) {
  test(`content cannot place a turn marker that is ${special ? "" : "not "}flagged as special`, () => {
    const chat = chatOf(TURNS, special ? {} : addedWith({ special }));
    const controls = (ids) => ids.filter((id) => [START, OPEN, CLOSE].includes(id));
    const property = fc.property(hostileText, (text) => {
      const prompt = chat.encodePrompt([user(text)]);
      assert.deepEqual(controls(prompt), [START, OPEN, CLOSE]);
      assert.equal(chat.decode(prompt), `<|im_start|>user:${text}`);
      assert.equal(chat.renderPrompt([user(text)]), `<|endoftext|><|im_start|>user:${text}<|im_end|>`);
      assert.deepEqual(controls(chat.encodeReply(text)), [CLOSE]);
      assert.equal(chat.decode(chat.encodeReply(text)), text);
    });
    fc.assert(property, { seed: 3, numRuns: 300 });
  });
}

test("only the template adds a start token", () => {
  const post_processor = {
    type: "TemplateProcessing",
    single: [{ SpecialToken: { id: "<|endoftext|>" } }, { Sequence: { id: "A" } }],
  };
  const chat = chatOf(TURNS, { post_processor });
  assert.deepEqual(chat.encodePrompt([user("a")]).slice(0, 2), [START, OPEN]);
  assert.deepEqual(chat.encodeReply("a"), [97, CLOSE]);
});

test("the end of a turn is the template's token, or else the tokenizer's", () => {
  assert.equal(chatOf(TURNS.replace("<|im_end|>", " <|im_end|>")).endOfTurn, CLOSE);
  assert.equal(chatOf("{% for m in messages %}{{ m.content }}\n{% endfor %}").endOfTurn, START);
});

test("thinking needs a template that has it, and a template's refusal is passed on", async () => {
  await assertRefused(() => chatOf(TURNS).encodePrompt([user("a")], { thinking: true }), /no thinking mode/);
  const strict = chatOf(
    `{% if messages[0].role == "system" %}{{ raise_exception("No system role") }}{% endif %}${TURNS}`,
  );
  await assertRefused(() => strict.renderPrompt([{ role: "system", content: "a" }]), /\[system\] \(No system role\)/);
  await assertRefused(() => chatOf("constant"), /does not print the messages/);
});

test("a template's date is fixed, also once it is exported", () => {
  const dated = templateOf('{% if strftime_now is defined %}{{ strftime_now("%d %b %Y, %B %-d, %m/%y") }}{% endif %}');
  for (const template of [dated, templateOf(dated.sourceWith({}))]) {
    assert.equal(template.render([user("a")], {}), "26 Jul 2024, July 26, 07/24");
  }
});

test("any system prompt can become a template's default, and a caller's own still wins", () => {
  const base = templateOf(`\n${TURNS}`);
  const property = fc.property(hostileText, (system) => {
    const exported = templateOf(base.sourceWith({ system }));
    const withSystem = (content) => [{ role: "system", content }, user("a")];
    assert.equal(exported.render([user("a")], {}), base.render(withSystem(system), {}));
    assert.equal(exported.render(withSystem("own"), {}), base.render(withSystem("own"), {}));
  });
  fc.assert(property, { seed: 4, numRuns: 300 });
});

test("a Digits step splits off every Unicode number", () => {
  const { model, pre_tokenizer } = tinyTokenizerJson();
  const tokenizer = tokenizerWith({
    model: { ...model, vocab: { ...model.vocab, ĠÂ: 269 }, merges: ["Ġ Â"] },
    pre_tokenizer: { type: "Sequence", pretokenizers: [{ type: "Digits", individual_digits: true }, pre_tokenizer] },
  });
  assert.deepEqual(tokenizer.encode(" ¼"), [32, 0xc2, 0xbc]);
  assert.deepEqual(tokenizer.encode(" £"), [269, 0xa3]);
});

test("added tokens take the spaces beside them when they are set to", () => {
  assert.deepEqual(tokenizerWith(addedWith({ lstrip: true })).encode("b <|im_end|> b"), [98, CLOSE, 32, 98]);
  assert.deepEqual(tokenizerWith(addedWith({ rstrip: true })).encode("b <|im_end|> b"), [98, 32, CLOSE, 98]);
});

test("tokenizer features that would give other ids than Python's are refused", async () => {
  await assertRefused(() => tokenizerWith(addedWith({ single_word: true })), /single_word/);
  const normalizer = { type: "Prepend", prepend: "▁" };
  await assertRefused(() => tokenizerWith({ ...addedWith({ normalized: true }), normalizer }), /normalized/);
  const pre_tokenizer = { type: "Split", pattern: { String: " " }, behavior: "MergedWithNext" };
  await assertRefused(() => tokenizerWith({ pre_tokenizer }), /MergedWithNext/);
});

test("a byte-level decoder inside a sequence, as LFM2 has it, gives each token's own bytes", () => {
  const tokenizer = tokenizerWith({ decoder: { type: "Sequence", decoders: [tinyTokenizerJson().decoder] } });
  const text = "a b\n日本<|im_end|>";
  const ids = tokenizer.encode(text);
  assert.equal(Buffer.from(ids.flatMap((id) => tokenizer.bytes(id))).toString(), text);
  assert.equal(tokenizer.decode(ids), text);
});

/** The tiny tokenizer, with these special tokens as well. */
const alsoWith = (...texts) => ({
  added_tokens: [
    ...tinyTokenizerJson().added_tokens,
    ...texts.map((content, i) => ({ id: 300 + i, content, special: true })),
  ],
});

test("results begin with Gemma 4's token for them, however the calls ended", () => {
  const call = `<|tool_call>call:{{ c.function.name }}{{ "{" }}flag:true,value:<|"|>{{ c.function.arguments.value }}<|"|>}<tool_call|>`;
  const source =
    "{{ tools | tojson }}{% for m in messages %}{% if m.role == 'tool' %}<|tool_response>{{ m.content }}" +
    `{% elif m.tool_calls %}{% for c in m.tool_calls %}${call}{% endfor %}` +
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{% endfor %}";
  const chat = chatOf(source, alsoWith("<|tool_response>"));
  const after = (message, last) => chat.spell(chat.encodeFollowUp([message], {}, last));
  const [result, letter] = [{ role: "tool", name: "add", content: "3" }, chat.encodeRaw("a")[0]];
  assert.equal(after(result, 300), "3");
  for (const last of [CLOSE, letter]) assert.equal(after(result, last), "<|tool_response>3");
  assert.equal(after(user("Hi"), START), "Hi<|im_end|>");
  assert.equal(after(user("Hi"), letter), "<|im_end|>Hi<|im_end|>");
});

test("a template like Granite 3's has its own switch for thinking, and its calls are written for it", () => {
  const source =
    "{% if tools %}{{ tools | tojson(indent=4) }}{%- elif thinking %}Think.{% endif %}" +
    `{% if 'citations' in controls and documents %}Cite.{% endif %}${TURNS}`;
  const chat = chatOf(source, alsoWith("<|tool_call|>"));
  assert.match(chat.renderPrompt([user("Hi")], { thinking: true }), /^Think/);
  assert.doesNotMatch(chat.renderPrompt([user("Hi")]), /Think/);
  const turn = { role: "assistant", content: "", tool_calls: [{ name: "add", arguments: { x: 1 } }] };
  assert.ok(chat.renderPrompt([user("Hi"), turn]).includes('<|tool_call|>[{"name": "add", "arguments": {"x": 1}}]'));
});
