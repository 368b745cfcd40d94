/** The families' real chat templates, from TRL's package, against what `transformers` renders of them. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openChat } from "#dist/engine/model/files/text-files.js";
import { SYNTAXES } from "#dist/engine/text/call-syntaxes.js";
import { Sequences } from "#dist/engine/text/sequences.js";
import { parseToolCalls } from "#dist/engine/text/tool-calls.js";
import { templateInput } from "#dist/engine/text/tool-format.js";
import { user } from "../engine/text/helpers.js";
import { tinyModelFolder } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { python, withoutPython as skip } from "./text-python.js";

/** Each template, and the format to find in it. */
const FORMATS = {
  plain: "smollm2 gemma3 mistral phi4 qwen2 llama3 deepseek_r1_distill",
  tags: "qwen2_5 qwen3 qwen3_instruct_2507 smollm3 smollm3_v2",
  json: "llama3_1 llama3_2",
  xml: "qwen3_5_nothink qwen3_5_think",
  "xml-json": "qwen3_6 qwen3_8",
  python: "lfm2 lfm2_v2 lfm2_v3 lfm2_2_5_v2 lfm2_2_5_v3 lfm2_2_5_v4 lfm2_2_5_v5",
  gemma: "gemma4 gemma4_v4 gemma4_v5 gemma4_v10",
  "mistral-7b": "mistral_7b_v0_3",
  "mistral-nemo": "mistral_nemo",
  mistral: "mistral_medium_3_5",
  phi: "phi4_mini",
};
const CASES = Object.entries(FORMATS).flatMap(([format, names]) => names.split(" ").map((name) => ({ name, format })));
const LFM_CALLS = ["<|tool_call_start|>", "<|tool_call_end|>"];
/** The tokens that a family's tokenizer has, and its template does not print. */
const UNPRINTED = { lfm2: LFM_CALLS, lfm2_v3: LFM_CALLS, phi4_mini: ["<|tool_call|>", "<|/tool_call|>"] };
const MARK = /<\|[^\s<>|']*\|?>|<[a-z_]+\|>|<(?:start|end)_of_turn>|<｜[^｜]+｜>|\[\/?[A-Z_]{4,}\]/g;

/** The tiny model's tokenizer, with a template's marks as special tokens. */
async function openTemplate(name, source) {
  const dir = scratchFolder();
  const tokenizer = readJson(join(tinyModelFolder, "tokenizer.json"));
  const known = tokenizer.added_tokens.map(({ content }) => content);
  const marks = new Set(["<s>", "</s>", ...(source.match(MARK) ?? []), ...(UNPRINTED[name] ?? [])]);
  if (name === "phi4_mini") for (const role of ["system", "user"]) marks.add(`<|${role}|>`);
  const added = [...marks].filter((mark) => !known.includes(mark));
  const config = {
    bos_token: "<s>",
    eos_token: "</s>",
    added_tokens_decoder: Object.fromEntries(added.map((content, i) => [10_000 + i, { content, special: true }])),
  };
  writeFileSync(join(dir, "tokenizer.json"), JSON.stringify(tokenizer));
  writeFileSync(join(dir, "tokenizer_config.json"), JSON.stringify(config));
  writeFileSync(join(dir, "chat_template.jinja"), source);
  return (await openChat(dir, { vocab: 20_000 }, [])).chat;
}

let opened;
function templates() {
  opened ??= Promise.all(
    python(...CASES.map(({ name }) => ["trl_template", name])).map(async (source, i) => ({
      ...CASES[i],
      source,
      chat: await openTemplate(CASES[i].name, source),
    })),
  );
  return opened;
}

const properties = {
  list: { type: "array", items: { type: ["string", "null"] } },
  loud: { type: "boolean", default: false },
  mode: { enum: ["a", "b"] },
  more: { type: "object", properties: { deep: { anyOf: [{ type: "integer" }, { type: "null" }] } } },
  text: { type: "string", description: "It's\n'so'." },
  times: { type: ["number", "null"], minimum: 0.00001 },
};
const tools = [
  {
    name: "repeat",
    description: 'Says "it" again: é, <b>.',
    parameters: { type: "object", properties, required: ["text"] },
  },
];
const given = { list: ["x", "y"], loud: true, more: { deep: 3 }, text: 'it\'s 5,\n日本 \\ "q"', times: 2.5 };
const calls = [given, { text: "12" }, {}].map((each) => ({ name: "repeat", arguments: each }));
const system = { role: "system", content: " Be brief.\n" };
const reply = (content) => ({ role: "assistant", content });
const round = (made, content = "") => [
  { ...reply(content), tool_calls: made },
  ...made.map((_, i) => ({ role: "tool", name: "repeat", content: `result ${i}` })),
];

/** What Python's Jinja gives for each of `jobs`, or null where the template throws. */
const renderAll = (jobs) => python(["render_sources", jobs])[0];
const job = (source, { messages, tools }, thinking) => ({ source, messages, tools: tools ?? null, thinking });

test("every template renders as in Python, with and without tools and thinking", { skip }, async () => {
  const conversations = [
    [[user("Hi")]],
    [[system, user(" Hi\n"), reply("\n <think>\n Hm. \n</think>\n\n Hello. "), user(" Hi\n")]],
    [[user("Hi")], tools],
    [[system, user("Hi"), ...round([{ name: "repeat", arguments: { ...given, times: null } }])], tools],
    [[user("Hi"), ...round(calls), reply("Done."), user("Hi")], tools],
  ];
  const cases = (await templates()).flatMap((each) =>
    conversations.flatMap(([messages, tools]) =>
      [false, true].map((thinking) => ({ ...each, input: templateInput("tags", messages, tools), thinking })),
    ),
  );
  const expected = renderAll(cases.map(({ source, input, thinking }) => job(source, input, thinking)));
  assert.ok(expected.filter((text) => text === null).length < cases.length / 10);
  for (const [i, { name, chat, input, thinking }] of cases.entries()) {
    const render = () => chat.template.render(input.messages, { thinking, open: true, tools: input.tools });
    if (expected[i] === null) assert.throws(render, /the chat template fails/, name);
    else assert.equal(render(), expected[i], name);
  }
});

test("an exported template renders tools in Python as training does", { skip }, async () => {
  const messages = [system, user("Hi"), ...round(calls, "Let me see."), ...round(calls.slice(1, 2))];
  const all = await templates();
  const expected = renderAll(
    all.map(({ chat }) => job(chat.templateSource({}), templateInput(chat.toolFormat.syntax, messages, tools), false)),
  );
  for (const [i, { name, chat }] of all.entries()) {
    const text = chat.renderPrompt(messages, { tools });
    assert.equal(text, expected[i], name);
    for (const part of ["again: é", "日本", "result 2"]) assert.ok(text.includes(part), `${name} lacks ${part}`);
  }
});

test("calls are written as the template writes them, and read back", { skip }, async () => {
  for (const { name, format, chat } of await templates()) {
    const { kind, syntax } = chat.toolFormat;
    assert.equal(kind === "plain" ? kind : syntax, format, name);
    const turns = [...round(calls), reply("Done.")];
    const sequences = new Sequences(chat);
    const [sequence] = sequences.of([{ prompt: [user("Hi")], turns }], { tools });
    const { completion: tokens, mask } = sequences.encode(sequence);
    const sampled = tokens.slice(0, mask.indexOf(false));
    assert.ok(chat.stopTokens.includes(sampled.at(-1)), name);
    assert.deepEqual(parseToolCalls(chat.decode(sampled), syntax, tools).calls, calls, name);

    // Mistral's templates add ids, which a model is not taught to make up. Others drop the thinking of earlier turns.
    const whole = chat.renderPrompt([user("Hi"), ...turns.slice(0, -1)], { tools }).replace(/, "id": "\w+"/g, "");
    const text = chat.spell(tokens.slice(0, mask.lastIndexOf(false) + 1)).replace(/^\s*<\/think>\s*/, "");
    // That revision escapes nothing, so what it prints of these calls is not Python.
    if (name !== "lfm2_2_5_v2") assert.equal(whole.slice(-text.length), text, name);
    const { open } = SYNTAXES[syntax];
    if (/^[<[]\W|^\[/.test(open)) assert.ok(sampled.includes(chat.encodeRaw(open)[0]), name);
  }
});

test("Gemma 4's thinking is shown in the usual tags, and trained in its own", { skip }, async () => {
  const { chat } = (await templates()).find(({ name }) => name === "gemma4_v5");
  const thought = (content) => `<think>\n${content}\n</think>\n\n`;
  const turns = [...round(calls.slice(1, 2), thought("First.")), reply(`${thought("Then.")}Done.`)];
  const sequences = new Sequences(chat);
  const [sequence] = sequences.of([{ prompt: [user("Hi")], turns }], { tools, thinking: true });
  const { prompt, completion, mask } = sequences.encode(sequence);
  const context = [...prompt, ...completion.slice(0, mask.lastIndexOf(false) + 1)];
  assert.deepEqual(context, chat.encodePrompt([user("Hi"), ...turns.slice(0, -1)], { tools, thinking: true }));
  assert.match(
    chat.spell(completion),
    /^<\|channel>thought\nFirst.\n<channel\|><\|tool_call>.*thought\nThen.\n<channel\|>Done.<turn\|>$/s,
  );
  const last = completion.slice(context.length - prompt.length);
  assert.equal(chat.openedThinking(context) + chat.decode(last), "<think>\nThen.\n</think>Done.");
});

test("a syntax that is not known is an error once tools are used", { skip }, async () => {
  const chat = await openTemplate("glm", python(["trl_template", "glm4moe"])[0]);
  assert.match(chat.renderPrompt([user("Hi")]), /Hi/);
  assert.throws(() => chat.renderPrompt([user("Hi")], { tools }), /unknown syntax.*model\.chat_template/);
});
