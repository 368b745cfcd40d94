/** A `tokenizer.json` as GGUF metadata. llama.cpp knows tokenizers by name, so any other is refused. */
import { join } from "node:path";
import { z } from "zod";
import { unsupported } from "../../engine/model/files/json.js";
import { FILES } from "../../engine/model/files/names.js";
import type { ModelFiles } from "../../engine/model/files/open.js";
import { readTokenizer } from "../../engine/model/files/text-files.js";
import { BYTE_LEVEL_WORDS, tokenizerSchema, wordSteps } from "../../engine/text/tokenizer.js";
import { as, type Metadata } from "./header.js";

const wordsWith = (numbers: string) =>
  String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|${numbers}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

/** Words that break where their case changes. */
function casedWords(ending: string, numbers: string): string {
  const [lead, upper, lower] = [
    String.raw`[^\r\n\p{L}\p{N}]?`,
    String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`,
    String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`,
  ];
  return String.raw`${lead}${upper}*${lower}+${ending}|${lead}${upper}+${lower}*${ending}|${numbers}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
}

/** llama.cpp's names for byte-level tokenizers, with the patterns that split their text into words. */
const BYTE_LEVEL_KINDS = {
  "gpt-2": [BYTE_LEVEL_WORDS],
  smollm: ["\\p{N}", BYTE_LEVEL_WORDS],
  qwen2: [wordsWith("\\p{N}")],
  qwen35: [wordsWith("\\p{N}").replace("?\\p{L}+", "?[\\p{L}\\p{M}]+").replace("[^\\s\\p{L}", "[^\\s\\p{L}\\p{M}")],
  "llama-bpe": [wordsWith("\\p{N}{1,3}")],
  tekken: [casedWords("", "\\p{N}")],
  "gpt-4o": [casedWords("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "\\p{N}{1,3}")],
};

const TOKEN_TYPES = { normal: 1, control: 3, added: 4, unused: 5, byte: 6 };

const schema = tokenizerSchema.extend({
  model: z.object({
    vocab: z.record(z.string(), z.int().nonnegative()),
    merges: z.array(z.union([z.string(), z.tuple([z.string(), z.string()]).transform((pair) => pair.join(" "))])),
    byte_fallback: z.boolean().nullish(),
    ignore_merges: z.boolean().nullish(),
    unk_token: z.string().nullish(),
  }),
});
type TokenizerJson = z.infer<typeof schema>;

function byteLevel({ pre_tokenizer, normalizer, model }: TokenizerJson): Metadata | undefined {
  const { steps, byteLevel } = wordSteps(pre_tokenizer);
  const patterns = steps.map(({ pattern }) => (pattern as { Regex?: string } | undefined)?.Regex).join("\n");
  const [name] = Object.entries(BYTE_LEVEL_KINDS).find(([, known]) => known.join("\n") === patterns) ?? [];
  // llama.cpp normalises nothing. Nearly all text is in NFC already.
  if (!byteLevel || !name || (normalizer && normalizer.type !== "NFC")) return undefined;
  // Under the name "llama-bpe", a word that is a token is taken whole, whatever the merges would make of it.
  return {
    "tokenizer.ggml.model": as.text("gpt2"),
    "tokenizer.ggml.pre": as.text(name === "llama-bpe" && !model.ignore_merges ? "dbrx" : name),
    "tokenizer.ggml.merges": as.texts(model.merges),
  };
}

/** Llama 2's and Gemma's kind. llama.cpp merges the pair that gives the highest score, so a token's score is minus its merge's rank. */
function sentencePiece(
  { pre_tokenizer, normalizer, model }: TokenizerJson,
  tokens: string[],
  family: string,
): Metadata | undefined {
  const isPrefixed =
    !pre_tokenizer && (normalizer?.normalizers as { type: string }[] | undefined)?.[0]?.type === "Prepend";
  const isWhole = !normalizer && pre_tokenizer?.type === "Metaspace" && pre_tokenizer.split === false;
  const isGemma =
    normalizer?.type === "Replace" && (pre_tokenizer?.behavior ?? "MergedWithPrevious") === "MergedWithPrevious";
  if (!model.byte_fallback || !(isPrefixed || isWhole || isGemma)) return undefined;
  const ranks = new Map(model.merges.map((merge, rank) => [merge.replace(" ", ""), rank] as const).reverse());
  return {
    "tokenizer.ggml.model": as.text("llama"),
    ...(isGemma &&
      family === "gemma4_text" && {
        "tokenizer.ggml.model": as.text("gemma4"),
        "tokenizer.ggml.merges": as.texts(model.merges),
      }),
    "tokenizer.ggml.scores": as.f32s(tokens.map((token) => -(ranks.get(token) ?? model.merges.length))),
    "tokenizer.ggml.add_space_prefix": as.bool(isPrefixed || pre_tokenizer?.prepend_scheme === "always"),
    "tokenizer.ggml.unknown_token_id": as.u32(model.vocab[model.unk_token ?? ""]),
  };
}

/** Each of the model's ids as a token and its type. */
function tokenTable({ model, added_tokens }: TokenizerJson, { architecture, stopTokens, chat }: ModelFiles) {
  const tokens = Array.from({ length: architecture.vocab }, (_, id) => `[PAD${id}]`);
  const types = tokens.map(() => TOKEN_TYPES.unused);
  for (const [token, id] of Object.entries(model.vocab)) {
    tokens[id] = token;
    types[id] = model.byte_fallback && /^<0x[\dA-F]{2}>$/.test(token) ? TOKEN_TYPES.byte : TOKEN_TYPES.normal;
  }
  for (const { id, content, special } of added_tokens) {
    // Ollama looks for added tokens by id, not longest first, and would break up Gemma's runs. Merges give those as well.
    if (model.byte_fallback && !special && tokens[id] === content && /^[\n\t]+$/.test(content)) continue;
    tokens[id] = content;
    // llama.cpp leaves a control token out of a reply's text, and would then find no calls or thinking in it.
    types[id] =
      (special && !chat.replyMarks.includes(content)) || stopTokens.includes(id)
        ? TOKEN_TYPES.control
        : TOKEN_TYPES.added;
  }
  return { tokens, types };
}

/** GGUF has these three places for a token that ends a reply. */
export function stopKeys({ chat: { endOfTurn, stopTokens } }: ModelFiles): Metadata {
  const others = stopTokens.filter((id) => id !== endOfTurn);
  return {
    "tokenizer.ggml.eos_token_id": as.u32(endOfTurn),
    "tokenizer.ggml.eot_token_id": as.u32(others[0]),
    "tokenizer.ggml.eom_token_id": as.u32(others[1]),
  };
}

export async function vocabularyOf(model: ModelFiles): Promise<Metadata> {
  const path = join(model.dir, FILES.tokenizer);
  const json = await readTokenizer(schema, model.dir, model.architecture.vocab);
  const { tokens, types } = tokenTable(json, model);
  const kind = byteLevel(json) ?? sentencePiece(json, tokens, model.architecture.family);
  if (!kind) {
    const advice = "llama.cpp knows only the tokenizers of published families. Export as hf.";
    throw unsupported(path, "this way of splitting text", advice);
  }
  const { template } = model.chat;
  const idOf = (name: string) => json.added_tokens.find(({ content }) => content === template.tokens[name])?.id;
  return {
    ...kind,
    "tokenizer.ggml.tokens": as.texts(tokens),
    "tokenizer.ggml.token_type": as.i32s(types),
    "tokenizer.ggml.bos_token_id": as.u32(idOf("bos_token")),
    "tokenizer.ggml.padding_token_id": as.u32(idOf("pad_token")),
    ...stopKeys(model),
    // Only the template adds a start token.
    "tokenizer.ggml.add_bos_token": as.bool(false),
    "tokenizer.ggml.add_eos_token": as.bool(false),
  };
}
