/** Finds the longest of many texts in tokens, and those over a limit, while encoding few of them. */
import type { ChatFormat } from "../engine/text/chat-format.js";

/** Ends before a space that leads from one word to the next. No token of a BPE vocabulary reaches across that. */
const PIECE_END = /(?<=\S)(?= \S)/;
const ASCII = /^\p{ASCII}*$/u;
/** How many items' texts are held at a time, and how many pieces' counts. */
const AT_ONCE = 512;
const MOST_PIECES = 100_000;
/** Past this many items, some room is given away, so that the bound also rules out those that nearly tie with the longest. */
const MOST_EXACT = 40 * AT_ONCE;
const SLACK = 1.25;

export interface Measurable<T> {
  /** The texts that are encoded, each on its own. */
  texts(item: T): string[];
  /** At most their tokens in all, and one end token. */
  tokens(item: T): number;
}

export interface Measured<T> {
  /** The most tokens of an item within the limit, or 0. Of very many items, up to a quarter more. */
  longest: number;
  /** The items over the limit, in their own order. */
  over: T[];
}

/**
 * A text has no more tokens than its pieces have apart, and a piece in ASCII no more than it has characters. The pieces
 * of the longest texts are counted exactly, and those are the common ones, so the bound rules out most other texts.
 */
export class Lengths {
  readonly #pieces = new Map<string, number>();

  constructor(readonly chat: Pick<ChatFormat, "encodeReply">) {}

  measure<T>(items: readonly T[], limit: number, { texts, tokens }: Measurable<T>): Measured<T> {
    const over: T[] = [];
    let longest = 0;
    for (let start = 0; start < items.length; start += AT_ONCE) {
      if (start === MOST_EXACT && longest > 0) longest = Math.min(limit, Math.ceil(longest * SLACK));
      const entries = items.slice(start, start + AT_ONCE).map((item) => {
        const parts = texts(item);
        return { item, parts, size: parts.reduce((size, part) => size + part.length, 0), isOver: false };
      });
      for (const entry of entries.toSorted((a, b) => b.size - a.size)) {
        // An end token, and a space that the tokenizer may put before each text.
        if (this.#isWithin(entry.parts, longest - 1 - entry.parts.length)) continue;
        const length = tokens(entry.item);
        if (length > limit) entry.isOver = true;
        else longest = Math.max(longest, length);
      }
      over.push(...entries.filter(({ isOver }) => isOver).map(({ item }) => item));
    }
    return { longest, over };
  }

  /** Whether the bound shows that `texts` have at most `most` tokens. It counts new pieces only until it does. */
  #isWithin(texts: readonly string[], most: number): boolean {
    const uncounted: string[] = [];
    let bound = 0;
    for (const text of texts) {
      for (const piece of text.split(PIECE_END)) {
        const count = this.#pieces.get(piece) ?? (ASCII.test(piece) ? undefined : this.#count(piece));
        if (count === undefined) uncounted.push(piece);
        bound += count ?? piece.length;
      }
    }
    for (const piece of uncounted) if (bound > most) bound -= piece.length - this.#count(piece);
    return bound <= most;
  }

  #count(piece: string): number {
    const count = this.#pieces.get(piece) ?? this.chat.encodeReply(piece).length - 1;
    if (this.#pieces.size < MOST_PIECES) this.#pieces.set(piece, count);
    return count;
  }
}
