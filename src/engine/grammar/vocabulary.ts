/** A model's tokens as a grammar sees them. */
import { SYNTAXES } from "../text/call-syntaxes.js";
import { type Pieces, pieceBytes } from "../text/pieces.js";
import { THINKING_TAGS } from "../text/thinking.js";

/** Bytes that steer a grammar. No text of a reply has them. */
export const STEERING = {
  /** The token that opens thinking, or a prompt that has opened it. */
  thinks: "\x01",
  /** A prompt that has closed the thinking. */
  hasThought: "\x02",
  /** See length.ts. */
  length: "\x03",
};

export interface Vocabulary extends Pieces {
  stopTokens: readonly number[];
  /** Absent if the model does not think. */
  thinkingTags?: readonly string[];
}

const CALL_TEXT = Object.values(SYNTAXES)
  .flatMap(({ first, afterName, next, last, parameters }) => [first, afterName, next, last, parameters?.quotes])
  .join(" ");

export class Spellings {
  /** By token, a character for each byte. It is empty for a token that no grammar takes, such as a turn marker. */
  readonly bytes: string[];
  readonly #characters: Int32Array;
  readonly #longest: number;
  readonly #masks = new Map<string | number, Int32Array>();

  constructor(vocabulary: Vocabulary) {
    const { pieces, added, stopTokens, thinkingTags = [] } = vocabulary;
    const steering = new RegExp(Object.values(STEERING).join("|"));
    this.bytes = Array.from(pieces, (_, token) => {
      const { content = "", special = false } = added.get(token) ?? {};
      const tag = thinkingTags.indexOf(content);
      if (tag >= 0) return tag === 0 ? STEERING.thinks : THINKING_TAGS[1]!;
      if (stopTokens.includes(token) || (special && !CALL_TEXT.includes(content))) return "";
      const bytes = pieceBytes(vocabulary, token).toString("latin1");
      return steering.test(bytes) ? "" : bytes;
    });
    this.#characters = Int32Array.from(this.bytes, (bytes) => bytes.replace(/[\x80-\xbf]/g, "").length);
    this.#longest = this.#characters.reduce((a, b) => Math.max(a, b));
  }

  /** A mask of the tokens that begin no more characters than this. */
  within(characters: number): Int32Array {
    const most = Math.min(characters, this.#longest);
    return this.#mask(most, (token) => this.#characters[token]! <= most);
  }

  holding(byte: string): Int32Array {
    return this.#mask(byte, (token) => this.bytes[token]!.includes(byte));
  }

  #mask(key: string | number, has: (token: number) => boolean): Int32Array {
    if (this.#masks.has(key)) return this.#masks.get(key)!;
    const mask = new Int32Array(Math.ceil(this.bytes.length / 32));
    for (let token = 0; token < this.bytes.length; token++) if (has(token)) mask[token >> 5]! |= 1 << token;
    this.#masks.set(key, mask);
    return mask;
  }
}
