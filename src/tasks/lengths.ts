/** Finds the longest of many texts in tokens, and those over a limit, while encoding few of them. */
import type { ChatFormat } from "../engine/text/chat-format.js";

const ASCII = /^\p{ASCII}*$/u;

const isVisible = (code: number) => code > 32 && (code < 127 || /\S/.test(String.fromCharCode(code)));

/** Each ends before a space that leads from one word to the next. No token of a BPE vocabulary reaches across that. */
function* piecesOf(text: string): Generator<string> {
  let start = 0;
  for (let at = text.indexOf(" ", 1); at > 0; at = text.indexOf(" ", at + 1)) {
    if (!isVisible(text.charCodeAt(at - 1)) || !isVisible(text.charCodeAt(at + 1))) continue;
    yield text.slice(start, at);
    start = at;
  }
  yield text.slice(start);
}

/** How many of the later items' texts are held at a time, and how many pieces' counts. */
const AT_ONCE = 512;
const MOST_PIECES = 100_000;
/** Past this many items, some room is given away, so that the bound also rules out those that nearly tie with the longest. */
const MOST_EXACT = 10_000;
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
    for (let start = 0, end = MOST_EXACT; start < items.length; start = end, end += AT_ONCE) {
      if (start === MOST_EXACT && longest > 0) longest = Math.min(limit, Math.ceil(longest * SLACK));
      const entries = items.slice(start, end).map((item) => {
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

  /** Whether the bound shows that `texts` have at most `most` tokens. It looks at pieces only until it does. */
  #isWithin(texts: readonly string[], most: number): boolean {
    let bound = texts.reduce((size, text) => size + text.length, 0);
    // Other characters may be several tokens, so their pieces are always counted.
    for (const text of texts)
      if (!ASCII.test(text))
        for (const piece of piecesOf(text)) if (!ASCII.test(piece)) bound += this.#count(piece) - piece.length;
    const uncounted: string[] = [];
    for (const text of texts) {
      const isAscii = ASCII.test(text);
      for (const piece of piecesOf(text)) {
        if (bound <= most) return true;
        if (!isAscii && !ASCII.test(piece)) continue;
        const count = this.#pieces.get(piece);
        if (count === undefined) uncounted.push(piece);
        else bound -= piece.length - count;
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
