/**
 * Holds a string to its `minLength` and `maxLength`. A grammar would need a state for each character, and so seconds to
 * compile. It has a mark after the opening quote instead, which no token can pass, and which tells the matcher to count.
 */
import { type Spellings, STEERING } from "./vocabulary.js";

interface Limits {
  min: number;
  max: number;
  close: string;
  escapes: boolean;
}

export function lengthMark(limits: Limits): string {
  return STEERING.length + JSON.stringify({ ...limits, max: Math.min(limits.max, 2 ** 30) }) + STEERING.length;
}

interface Count {
  /** The characters so far, with those that may be the start of the closing quote. */
  characters: number;
  /** How much of the closing quote the text ends with. */
  closing: number;
  /** An escape that is not whole yet. */
  escape: string;
}

const WHOLE_ESCAPE = /^\\(?:[^u]|u(?!d[89ab]).{4}|u.{10})$/i;

export class LengthLimit {
  #count: Count = { characters: 0, closing: 0, escape: "" };

  /** The limit whose mark `forced` begins with, and that mark. */
  static at(forced: string): { limit: LengthLimit; mark: string } | undefined {
    const [before, json] = forced.split(STEERING.length);
    if (before !== "" || !json) return undefined;
    return { limit: new LengthLimit(JSON.parse(json)), mark: STEERING.length + json + STEERING.length };
  }

  private constructor(private readonly limits: Limits) {}

  /** Takes a token's bytes, and returns whether the string goes on. */
  take(bytes: string): boolean {
    const count = this.#after(bytes);
    if (typeof count === "object") this.#count = count;
    return typeof count === "object";
  }

  /** Takes the tokens that would break the limit out of `mask`. It reads only those with a quote or an escape. */
  restrict(mask: Int32Array, spellings: Spellings): void {
    const { min, max, close } = this.limits;
    const { characters, closing, escape: begun } = this.#count;
    const fitting = spellings.within(max - characters);
    const [a, b, c] = [close[0]!, close[closing]!, "\\"].map((byte) => spellings.holding(byte));
    for (let word = 0; word < mask.length; word++) {
      const unclear = begun ? -1 : a![word]! | b![word]! | c![word]!;
      const sure = fitting[word]! & (characters - closing < min ? ~unclear : -1);
      let unread = mask[word]! & unclear & ~sure;
      mask[word]! &= sure;
      for (; unread !== 0; unread &= unread - 1) {
        const bit = unread & -unread;
        if (this.#after(spellings.bytes[32 * word + 31 - Math.clz32(bit)]!)) mask[word]! |= bit;
      }
    }
  }

  /** The count after `bytes`, or true if they close the string in time, or false if they break the limit. */
  #after(bytes: string): Count | boolean {
    const { min, max, close, escapes } = this.limits;
    let { characters, closing, escape: begun } = this.#count;
    const mayClose = () => characters - closing >= min && characters - closing <= max;
    for (let i = 0; i < bytes.length; i++) {
      const byte = bytes[i]!;
      if (begun !== "") {
        begun = WHOLE_ESCAPE.test(begun + byte) ? "" : begun + byte;
        continue;
      }
      if ((byte.charCodeAt(0) & 0xc0) !== 0x80) characters++;
      closing = byte === close[closing] ? closing + 1 : byte === close[0] ? 1 : 0;
      if (closing === close.length) return mayClose();
      if (escapes && byte === "\\") begun = byte;
    }
    return (characters <= max || mayClose()) && { characters, closing, escape: begun };
  }
}
