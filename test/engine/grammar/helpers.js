import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { openChat } from "#dist/engine/model/files/text-files.js";
import { randomStream } from "#dist/support/random.js";
import { scratchFolder } from "../../helpers/scratch.js";
import { tinyTokenizerJson } from "../../helpers/tiny-chat-model.js";

const MARKS = [
  "<tool_call>",
  "</tool_call>",
  "<|tool_call_start|>",
  "<|tool_call_end|>",
  "<|tool_call>",
  "<tool_call|>",
  '<|"|>',
];
/** Tokens that reach over the edges of strings and of characters. */
const WORDS = [
  '",',
  '"}',
  '":"',
  ' "',
  '"a',
  'a"',
  'abc"',
  '""',
  "hello",
  " world",
  "é",
  "日本",
  "\\n",
  '\\"',
  "\\u00",
  "\\ud83d\\ude00",
  "12",
  "0.",
  "\n</",
  "parameter>",
  "true",
];
const TEMPLATE =
  "{% for turn in messages %}<|im_start|>{{ turn.content }}<|im_end|>{% endfor %}{% if enable_thinking is false %}<think></think>{% endif %}";

/** A small vocabulary with every byte, which is byte-level or else as SentencePiece makes them. Set `syntax` to choose its calls'. */
export async function smallChat({ isByteLevel }) {
  const json = tinyTokenizerJson();
  const characters = Object.keys(json.model.vocab)
    .sort((a, b) => json.model.vocab[a] - json.model.vocab[b])
    .slice(0, 256);
  const pieces = isByteLevel
    ? [...characters, ...WORDS.map((word) => [...Buffer.from(word)].map((byte) => characters[byte]).join(""))]
    : [
        ...characters.map((_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`),
        "▁",
        ...WORDS.map((word) => word.replaceAll(" ", "▁")),
      ];
  // Gemma has its runs of blanks as added tokens.
  const added = [...json.added_tokens.map(({ content }) => content), ...MARKS, isByteLevel ? "  " : "▁▁"];
  json.added_tokens = added.map((content, i) => ({ id: pieces.length + i, content, special: content.includes("|") }));
  json.model = {
    type: "BPE",
    vocab: Object.fromEntries(pieces.map((piece, id) => [piece, id])),
    merges: [],
    byte_fallback: !isByteLevel,
  };
  if (!isByteLevel) {
    const blanks = { type: "Replace", pattern: { String: "▁" }, content: " " };
    const strip = { type: "Strip", content: " ", start: 1, stop: 0 };
    json.pre_tokenizer = null;
    json.decoder = { type: "Sequence", decoders: [blanks, { type: "ByteFallback" }, { type: "Fuse" }, strip] };
  }
  const dir = scratchFolder();
  writeFileSync(join(dir, "tokenizer.json"), JSON.stringify(json));
  writeFileSync(join(dir, "tokenizer_config.json"), JSON.stringify({ chat_template: TEMPLATE }));
  const { chat } = await openChat(dir, { vocab: pieces.length + added.length }, []);
  return Object.assign(
    Object.create(chat, {
      toolFormat: {
        get() {
          return { syntax: this.syntax };
        },
      },
    }),
    { syntax: "tags" },
  );
}

const ajv = addFormats(new Ajv2020({ strict: false, validateSchema: false, logger: false }));

/** What Ajv finds wrong with a value, or undefined. */
export const faultOf = (schema, value) => (ajv.validate(schema, value) ? undefined : ajv.errorsText());

const isIn = (mask, token) => (mask[token >> 5] >> token) & 1;
/** A few more ids than tokens, as models have. */
const start = (chat, constraint, prompt) => constraint.start(chat.encodeRaw(prompt), chat.pieces.pieces.length + 40);

/** A finished reply of tokens drawn evenly from each mask. Now and then it draws only from those that close something. */
export async function randomReply(chat, constraint, key, prompt = "<think></think>") {
  const random = randomStream(key);
  const matcher = start(chat, constraint, prompt);
  const tokens = [];
  while (!chat.stopTokens.includes(tokens.at(-1))) {
    const mask = await matcher.next(tokens.at(-1));
    const allowed = Array.from({ length: 32 * mask.length }, (_, token) => token).filter((token) => isIn(mask, token));
    const isHurried = random() < 0.15 + tokens.length / 300;
    const closing = isHurried ? allowed.filter((token) => /["\]})>]|^\n<\/$/.test(chat.tokenText(token))) : [];
    const from = closing.length > 0 && random() < 0.9 ? closing : allowed;
    if (tokens.push(from[Math.floor(random() * from.length)]) > 3000) throw new Error(`No end: ${chat.decode(tokens)}`);
  }
  matcher.close();
  return chat.decode(tokens);
}

/** Whether the constraint lets a reply be `text`. */
export async function takes(chat, constraint, text, prompt = "<think></think>") {
  const matcher = start(chat, constraint, prompt);
  let last;
  try {
    for (const token of [...chat.encodeRaw(text), chat.endOfTurn]) {
      if (!isIn(await matcher.next(last), token)) return false;
      last = token;
    }
    return true;
  } finally {
    matcher.close();
  }
}
