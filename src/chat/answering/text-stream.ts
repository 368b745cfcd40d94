/** Turns tokens into text as they come. What it has given out is never taken back, and is never half a character. */
import type { TopLogProbs } from "../../engine/sampling/choice.js";

export interface ScoredToken {
  id: number;
  logProb: number;
  top?: TopLogProbs;
  /** Where its text starts in the reply, in UTF-16 units. */
  offset: number;
}

/** More of a reply, and the tokens that start in it. */
export interface Piece {
  text: string;
  tokens: ScoredToken[];
}

/** The length of the longest end of `text` that one of `marks` starts with. */
export function openEnd(text: string, marks: readonly string[]): number {
  const longest = Math.min(text.length, Math.max(0, ...marks.map((mark) => mark.length)));
  for (let size = longest; size > 0; size--) {
    const end = text.slice(-size);
    if (marks.some((mark) => mark.startsWith(end))) return size;
  }
  return 0;
}

export class TextStream {
  /** Whether a stop string has come. Neither it nor what follows is given out, and no more may be pushed. */
  isStopped = false;
  /** The tokens that were read last, since a token's text can depend on them, and then those still unread. */
  #window: number[];
  #read: number;
  /** What has been read and not given out, as a stop string may start in it. */
  #held = "";
  #given = 0;
  readonly #tokens: ScoredToken[] = [];

  /** `before` are tokens that the reply goes on from, if it is no text of its own. */
  constructor(
    private readonly decode: (ids: readonly number[]) => string,
    private readonly stops: readonly string[],
    before: readonly number[] = [],
  ) {
    this.#window = [...before];
    this.#read = before.length;
  }

  push(id: number, logProb: number, top?: TopLogProbs): void {
    this.#tokens.push({ id, logProb, top, offset: this.#given + this.#held.length });
    this.#window.push(id);
    const fresh = this.#unread();
    // The next token may complete a character that is broken so far.
    if (fresh !== "" && !fresh.endsWith("\uFFFD")) this.#append(fresh);
  }

  /** What is certain by now, and has not been given out. */
  take(): Piece {
    return this.#give(this.#held.length - (this.isStopped ? 0 : openEnd(this.#held, this.stops)));
  }

  /** All the rest. */
  end(): Piece {
    if (!this.isStopped) this.#append(this.#unread());
    const { text, tokens } = this.#give(this.#held.length);
    return { text, tokens: this.isStopped ? tokens : [...tokens, ...this.#tokens] };
  }

  #unread(): string {
    // A prompt of token ids may itself end within a character.
    const known = this.decode(this.#window.slice(0, this.#read));
    const whole = this.decode(this.#window);
    return whole.slice(whole.startsWith(known) ? known.length : known.length - 1);
  }

  #append(fresh: string): void {
    this.#window = this.#window.slice(this.#read);
    this.#read = this.#window.length;
    this.#held += fresh;
    const found = this.stops.map((stop) => this.#held.indexOf(stop)).filter((at) => at >= 0);
    this.isStopped = found.length > 0;
    if (this.isStopped) this.#held = this.#held.slice(0, Math.min(...found));
  }

  #give(size: number): Piece {
    const text = this.#held.slice(0, size);
    this.#held = this.#held.slice(size);
    this.#given += size;
    const later = this.#tokens.findIndex(({ offset }) => offset >= this.#given);
    return { text, tokens: this.#tokens.splice(0, later < 0 ? this.#tokens.length : later) };
  }
}
