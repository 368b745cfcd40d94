/**
 * A `tokenizer.json`, run by the normaliser, pre-tokenizer, model and decoder of `@huggingface/tokenizers`. Added tokens
 * are found here instead, so that a caller can have their text encoded as plain text.
 */
import { isDeepStrictEqual } from "node:util";
import * as library from "@huggingface/tokenizers";
import { z } from "zod";
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { type Pieces, pieceBytes } from "./pieces.js";

export const addedTokenSchema = z.object({
  id: z
    .int()
    .nonnegative()
    .max(2 ** 24),
  content: z.string().min(1),
  special: z.boolean().default(false),
  lstrip: z.boolean().default(false),
  rstrip: z.boolean().default(false),
  single_word: z.boolean().default(false),
  normalized: z.boolean().default(false),
});
export type AddedToken = z.infer<typeof addedTokenSchema>;

const stepSchema = z.looseObject({ type: z.string() });
type Step = z.infer<typeof stepSchema>;

export const tokenizerSchema = z.object({
  added_tokens: z.array(addedTokenSchema).default([]),
  normalizer: stepSchema.nullable().default(null),
  pre_tokenizer: stepSchema.nullable().default(null),
  model: z.looseObject({ type: z.literal("BPE", "only BPE tokenizers are supported") }),
  decoder: stepSchema,
});

export type TokenizerJson = Pick<z.infer<typeof tokenizerSchema>, "added_tokens">;

interface PreTokenizer {
  pre_tokenize(text: string, options?: { section_index: number }): string[];
}

interface Pipeline {
  normalizer: { normalize(text: string): string } | null;
  pre_tokenizer: PreTokenizer;
  model: { (words: string[]): string[]; vocab: string[]; tokens_to_ids: Map<string, number>; unk_token_id?: number };
  decoder: { byte_decoder?: Record<string, number | string> };
  decode(ids: number[], options: { clean_up_tokenization_spaces: boolean }): string;
  id_to_token(id: number): string | undefined;
}

// The library's own declarations do not resolve under Node's module rules.
const { Tokenizer: Pipeline, ByteLevelPreTokenizer } = library as unknown as {
  Tokenizer: new (json: object, config: object) => Pipeline;
  ByteLevelPreTokenizer: new (step: Step) => PreTokenizer;
};

/** How a byte-level step splits text into words, as GPT-2 did. */
export const BYTE_LEVEL_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;
const MAX_CACHED_WORDS = 100_000;
const MAX_CACHED_WORD_LENGTH = 64;

function isolate(pattern: string): Step {
  return { type: "Split", pattern: { Regex: pattern }, behavior: "Isolated", invert: false };
}

/** The steps of a pre-tokenizer, in forms that `@huggingface/tokenizers` runs as Python does. */
export function flatten(step: Step | null): Step[] {
  if (step?.type === "Sequence") return (step.pretokenizers as Step[]).flatMap(flatten);
  // The library's own Digits step knows only 0–9, where Python's takes every Unicode number.
  if (step?.type === "Digits") return [isolate(step.individual_digits ? "\\p{N}" : "\\p{N}+")];
  // Its Metaspace step never splits, and its Split step runs every other behaviour as one of these two.
  if (step?.type === "Metaspace" && step.split !== false) return [step, isolate("▁[^▁]*")];
  // Gemma's ends a word after each space.
  if (
    step?.type === "Split" &&
    step.behavior === "MergedWithPrevious" &&
    isDeepStrictEqual(step.pattern, { String: " " })
  )
    return [isolate("[^ ]* |[^ ]+")];
  if (step?.type === "Split" && step.behavior !== "Removed" && (step.behavior !== "Isolated" || step.invert)) {
    throw new Error(`the ${step.invert ? "inverted " : ""}Split behavior "${step.behavior}" is not supported`);
  }
  return step ? [step] : [];
}

/** The steps that split text into words. A last byte-level step is held back, to run only on words not seen before. */
export function wordSteps(preTokenizer: Step | null): { steps: Step[]; byteLevel: boolean } {
  const steps = flatten(preTokenizer);
  const last = steps.at(-1);
  if (last?.type !== "ByteLevel" || last.add_prefix_space) return { steps, byteLevel: false };
  steps.pop();
  if (last.use_regex ?? true) steps.push(isolate(BYTE_LEVEL_WORDS));
  return { steps, byteLevel: true };
}

/**
 * SentencePiece's kind takes a whole text as one word, which is slow and is never cached. No merge can cross a place
 * that no token spans, so it may be cut before each space that follows any other character than those.
 */
function cutsOf({ vocab }: Pipeline["model"], model: Record<string, unknown>): RegExp | undefined {
  if (!model.byte_fallback || model.ignore_merges || model.continuing_subword_prefix || model.end_of_word_suffix)
    return undefined;
  const spanned = new Set(vocab.flatMap((token) => (token.lastIndexOf("▁") > 0 ? token.match(/.(?=▁)/gsu)! : [])));
  return new RegExp(`(?<!${anyOf(spanned).source.replace("(", "(?:")})(?=▁)`);
}

/** Matches any of `texts`, the longest first, as one group. */
export function anyOf(texts: Iterable<string>): RegExp {
  const escaped = [...texts]
    .sort((a, b) => b.length - a.length)
    .map((text) => text.replace(/[$()*+.?[-^{-}]/g, "\\$&"));
  return new RegExp(`(${escaped.join("|") || "(?!)"})`, "g");
}

export class Tokenizer {
  /** By their text. */
  readonly addedTokens: ReadonlyMap<string, AddedToken>;
  readonly pieces: Pieces;
  private readonly addedPattern: RegExp;
  private readonly pipeline: Pipeline;
  private readonly toBytes: PreTokenizer | undefined;
  private readonly cuts: RegExp | undefined;
  private readonly words = new Map<string, number[]>();

  constructor(json: z.infer<typeof tokenizerSchema>, where: string) {
    try {
      const { steps, byteLevel } = wordSteps(json.pre_tokenizer);
      const pre_tokenizer = { type: "Sequence", pretokenizers: steps };
      // LFM2's byte-level decoder is the one step of a sequence.
      const decoders = json.decoder.decoders as Step[] | undefined;
      const decoder = decoders?.length === 1 ? decoders[0] : json.decoder;
      this.pipeline = new Pipeline({ ...json, pre_tokenizer, decoder, post_processor: null }, {});
      this.toBytes = byteLevel ? new ByteLevelPreTokenizer({ type: "ByteLevel", use_regex: false }) : undefined;
    } catch (error) {
      throw new InputError(oneLine(`${where} cannot be loaded (${messageOf(error)}). Fix or replace the file.`));
    }
    for (const { content, single_word, normalized } of json.added_tokens) {
      if (single_word || (normalized && this.normalize(content) !== content)) {
        const what = `"${single_word ? "single_word" : "normalized"}" on the added token ${JSON.stringify(content)}`;
        throw new InputError(`${where}: ${what} is not supported. Set it to false.`);
      }
    }
    this.cuts = cutsOf(this.pipeline.model, json.model);
    this.addedTokens = new Map(json.added_tokens.map((token) => [token.content, token]));
    const added = new Map(json.added_tokens.map((token) => [token.id, token]));
    this.pieces = { pieces: this.pipeline.model.vocab, added, byteOf: this.pipeline.decoder.byte_decoder };
    this.addedPattern = anyOf(this.addedTokens.keys());
  }

  /** One more than the largest id. */
  get size(): number {
    return this.pipeline.model.vocab.length;
  }

  /** Alternating stretches of plain text, which may be empty, and added tokens. It starts and ends with plain text. */
  split(text: string): string[] {
    return text.split(this.addedPattern);
  }

  /** The ids of `text`, with no start or end token added. `restore` rewrites each stretch between added tokens. */
  encode(text: string, restore: (plain: string) => string = (plain) => plain): number[] {
    const ids: number[] = [];
    const parts = this.split(text);
    for (let i = 0; i < parts.length; i += 2) {
      const before = this.addedTokens.get(parts[i - 1] ?? "");
      const after = this.addedTokens.get(parts[i + 1] ?? "");
      let plain = restore(parts[i]!);
      if (before?.rstrip) plain = plain.trimStart();
      if (after?.lstrip) plain = plain.trimEnd();
      if (plain !== "") {
        for (const word of this.pipeline.pre_tokenizer.pre_tokenize(this.normalize(plain), { section_index: i })) {
          for (const piece of this.cuts ? word.split(this.cuts) : [word])
            for (const id of this.encodeWord(piece)) ids.push(id);
        }
      }
      if (after) ids.push(after.id);
    }
    return ids;
  }

  /** The text of `ids`, special tokens included. Ids that have no token are left out. */
  decode(ids: readonly number[]): string {
    const known = ids.filter((id) => this.has(id));
    return known.length === 0 ? "" : this.pipeline.decode(known, { clean_up_tokenization_spaces: false });
  }

  /** One token in UTF-8, which may be part of a character. */
  bytes(id: number): number[] {
    return [...pieceBytes(this.pieces, id)];
  }

  has(id: number): boolean {
    return this.pipeline.id_to_token(id) !== undefined;
  }

  private normalize(text: string): string {
    return this.pipeline.normalizer?.normalize(text) ?? text;
  }

  /** SmolLM2 has no token for some control bytes. Python drops them before it merges, and the library after. */
  private knownBytes(word: string): string {
    const { tokens_to_ids, unk_token_id } = this.pipeline.model;
    return unk_token_id === undefined ? [...word].filter((byte) => tokens_to_ids.has(byte)).join("") : word;
  }

  private encodeWord(word: string): number[] {
    let ids = this.words.get(word);
    if (ids) return ids;
    const model = this.pipeline.model;
    const tokens = model(this.toBytes ? [this.knownBytes(this.toBytes.pre_tokenize(word)[0]!)] : [word]);
    ids = tokens.map((token) => model.tokens_to_ids.get(token) ?? model.unk_token_id!);
    if (this.words.size >= MAX_CACHED_WORDS) this.words.clear();
    if (word.length <= MAX_CACHED_WORD_LENGTH) this.words.set(word, ids);
    return ids;
  }
}
