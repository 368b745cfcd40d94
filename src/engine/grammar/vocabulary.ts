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
  readonly #longestFirst: Int32Array;
  readonly #holding = new Map<string, number[]>();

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
    this.#longestFirst = Int32Array.from(this.bytes.keys()).sort(
      (a, b) => this.bytes[b]!.length - this.bytes[a]!.length,
    );
  }

  longerThan(length: number): Int32Array {
    const end = this.#longestFirst.findIndex((token) => this.bytes[token]!.length <= length);
    return this.#longestFirst.subarray(0, end < 0 ? undefined : end);
  }

  holding(byte: string): number[] {
    if (!this.#holding.has(byte))
      this.#holding.set(
        byte,
        [...this.bytes.keys()].filter((token) => this.bytes[token]!.includes(byte)),
      );
    return this.#holding.get(byte)!;
  }
}
