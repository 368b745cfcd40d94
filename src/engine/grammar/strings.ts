/** Rules for strings. They spell out UTF-8, as the library's WebAssembly build takes a character class as bytes. */
import type { CharSet } from "refa";
import { lengthMark } from "./length.js";
import { BEYOND_ASCII, matchingAll, type State } from "./patterns.js";
import { either, literal, type Rules, Unsupported } from "./rules.js";

/** How strings are written. */
export interface Quoting {
  open: string;
  close: string;
  /** Whether they have JSON's escapes. */
  escapes: boolean;
  /** Texts that would end the string, or whatever is around it, too early. */
  forbidden: readonly string[];
}

export interface StringLimits {
  patterns: readonly string[];
  min: number;
  max: number;
}

/** A state that takes this many characters takes much of a vocabulary. */
const WIDE = 26;
const ESCAPED = ['"', "\\", "\n", "\r", "\t"];

const byte = (value: number) => `\\u${value.toString(16).padStart(4, "0")}`;

/** Sequences of byte classes that together are the UTF-8 of the code points from `low` to `high`. */
function inUtf8(low: number, high: number): string[] {
  const splitAfter = (last: number) => [...inUtf8(low, last), ...inUtf8(last + 1, high)];
  for (const last of [0x7f, 0x7ff, 0xffff]) if (low <= last && last < high) return splitAfter(last);
  for (const tail of high > 0x7f ? [0x3f, 0xfff, 0x3ffff] : []) {
    if ((low & ~tail) === (high & ~tail)) break;
    if ((low & tail) !== 0) return splitAfter(low | tail);
    if ((high & tail) !== tail) return splitAfter((high & ~tail) - 1);
  }
  const [from, to] = [low, high].map((point) => [...Buffer.from(String.fromCodePoint(point))]);
  // A class of one byte has it twice, or the library would take it for a character.
  return [from!.map((first, i) => `[${byte(first)}${first === to![i] ? "" : "-"}${byte(to![i]!)}]`).join(" ")];
}

/** What follows `\u` in the escape of a character that is neither ASCII nor a control. */
function unicodeEscape(rules: Rules): string {
  const x = "[0-9a-fA-F]";
  const pair = `[dD] [89abAB] ${x} ${x} "\\\\u" [dD] [c-fC-F] ${x} ${x}`;
  const single = [`"00" [a-fA-F] ${x}`, `("0" [1-9a-fA-F] | [dD] [0-7] | [1-9a-cefA-CEF] ${x}) ${x} ${x}`];
  return rules.named("escape", () => either([...single, pair]));
}

/** The ways to write one of `characters`. */
function spellings(rules: Rules, characters: CharSet, escapes: boolean): string[] {
  const escaped = ESCAPED.filter((each) => escapes && characters.has(each.charCodeAt(0)));
  const plain = escaped.reduce(
    (rest, each) => rest.without({ min: each.charCodeAt(0), max: each.charCodeAt(0) }),
    characters,
  );
  const ascii = plain.intersect({ min: 0, max: 0x7f }).ranges.map(({ min, max }) => `${byte(min)}-${byte(max)}`);
  return [
    ...(ascii.length > 0 ? [`[${ascii.join("")}]`] : []),
    ...plain.without({ min: 0, max: 0x7f }).ranges.flatMap(({ min, max }) => inUtf8(min, max)),
    ...escaped.map((each) => literal(JSON.stringify(each).slice(1, -1))),
    ...(escapes && characters.isSupersetOf(BEYOND_ASCII) ? [`"\\\\u" ${unicodeEscape(rules)}`] : []),
  ];
}

const without = (text: string) =>
  `^(?![^]*${[...text].map((each) => `\\u{${each.codePointAt(0)!.toString(16)}}`).join("")})`;

/** A string from after its opening quote. Each state of the automaton is a rule. */
function content(rules: Rules, patterns: readonly string[], quoting: Quoting): string {
  const key = JSON.stringify([patterns, quoting]);
  const numbers = new Map<State, number>();
  const ruleOf = (state: State): string => {
    if (!numbers.has(state)) numbers.set(state, numbers.size);
    return rules.named(`${key} ${numbers.get(state)}`, () => {
      const size = state.next.reduce((total, [characters]) => total + characters.size, 0);
      if (size >= WIDE && !rules.affordsWideState()) throw new Unsupported("takes too many states");
      const steps = state.next.flatMap(([characters, next]) =>
        spellings(rules, characters, quoting.escapes).map((spelling) => `${spelling} ${ruleOf(next)}`),
      );
      return [...steps, ...(state.mayEnd ? [literal(quoting.close)] : [])].join(" | ");
    });
  };
  return rules.named(key, () => {
    const first = matchingAll([...patterns, ...quoting.forbidden.map(without)]);
    if (!first) throw new Unsupported("leaves no string that fits");
    return ruleOf(first);
  });
}

/**
 * A string with its quotes. Its length is counted outside the grammar where that is exact: if it has no pattern, and no
 * other string may begin in its place. It throws with the end of a sentence about the limits.
 */
export function stringRule(rules: Rules, limits: StringLimits, quoting: Quoting, isContested = false): string {
  const { patterns, min, max } = limits;
  const open = literal(quoting.open);
  if (min > max) throw new Unsupported("leaves no string that fits");
  if (min === 0 && max === Infinity) return `${open} ${content(rules, patterns, quoting)}`;
  if (patterns.length === 0 && !isContested) {
    const mark = lengthMark({ min, max, close: quoting.close.trimEnd(), escapes: quoting.escapes });
    return `${open} ${literal(mark)} ${content(rules, patterns, quoting)}`;
  }
  return `${open} ${content(rules, [...patterns, `^[^]{${min},${max === Infinity ? "" : max}}$`], quoting)}`;
}
