/** Reads which option a reply chooses. One that offers several chooses none. */
import { withoutThinking } from "../../engine/text/thinking.js";
import { LETTERS, plain } from "./options.js";

/** Only so much is read after a marker, and only the last markers, which bounds the time of a reply. */
const MOST_CHARACTERS = 2000;
const MOST_MARKERS = 20;

/** A later pattern counts only if no earlier one marks an option. */
const MARKERS = [
  /final answer(?: is)?[ :：]*|<answer>|\\boxed ?\{|####(?= ?\(?[A-Z]\)?$)/gim,
  /\b(?:answer|(?:correct|right|best) (?:option|choice))(?: is\b[ :]*| ?[:：])/gi,
];
/** A capital letter on its own. "A" and "I" before a word are words, unless that word follows a letter as well. */
const LETTER =
  /(?<![\p{L}\p{N}'’°]|\p{L}\.)(?:(?![AI] (?!or\b|and\b|is\b|because\b)[\p{L}\d(])[A-Z](?![\p{L}\p{N}'’]|\.\p{L}\.)|(?<=^|\(|\b(?:or|and|maybe|option) |[,/] ?)[a-z](?=[.):,/]|$| or\b| and\b))/gu;
const REMARK = /\b(?:because|since|as|which|not|rather than)\b|[.!] (?=\p{L}{2}|[AI] (?!and|or)[a-z(])/iu;
const SECOND_THOUGHT = /\b(?:or|maybe|perhaps|possibly|could|might|also|alternatively)\b[^.\n]{0,200}/gi;
const DENIAL = /\b(?:not|never|neither|except|but|wrong|incorrect|false|none)\b|n['’]t\b/i;

const escaped = (text: string) =>
  text.replace(/[^\p{L}\p{N} ]/gu, (sign) => `\\u{${sign.codePointAt(0)!.toString(16)}}`);

/** A text with each option's own words replaced by its letter. Longer options go first, as they may hold shorter ones. */
function inLetters(text: string, options: readonly string[]): string {
  const names = options.map(plain);
  const spelt = names.filter((name) => !/^[a-z]?$/.test(name)).sort((a, b) => b.length - a.length);
  if (spelt.length === 0) return text;
  const pattern = `(?<![\\p{L}\\p{N}-]|\\d[.,/])(?:${spelt.map(escaped).join("|")})(?![\\p{L}\\p{N}]|[.,/]\\d)`;
  return text.replace(new RegExp(pattern, "giu"), (name, at: number) => {
    // Of options that read alike, the letter before the text tells which is meant.
    const before = LETTERS.indexOf(/\b([A-Z])[.):] $/.exec(text.slice(Math.max(0, at - 4), at))?.[1] ?? "?");
    return `(${LETTERS[names[before] === plain(name) ? before : names.indexOf(plain(name))] ?? "?"})`;
  });
}

export interface Choice {
  /** The option that the reply starts with or marks as its answer. */
  strict: number | null;
  /** That one, or else the only option that the reply names at all. */
  lenient: number | null;
}

export function readChoice(completion: string, options: readonly string[]): Choice {
  const tidy = withoutThinking(completion)
    .normalize()
    .replace(/[^\S\n]+/g, " ");
  const text = inLetters(tidy, options)
    .replace(/\\text[a-z]{0,4}\{|[*_`$"]/g, "")
    .trim();
  const named = (part: string) =>
    Array.from(part.matchAll(LETTER), ([letter]) => LETTERS.indexOf(letter.toUpperCase())).filter(
      (at) => at < options.length,
    );
  const only = (all: number[]) => (new Set(all).size === 1 ? all[0]! : null);

  /** The options that the text from `start` on puts forward: in its first claim, in a list, or as second thoughts. */
  function offered(start: number): number[] {
    const rest = text.slice(start, start + MOST_CHARACTERS).trimStart();
    const [line = "", ...below] = rest.split("\n").filter((each) => each.trim() !== "");
    const claim = line.split(/<\//, 1)[0]!.replace(/\}.*/, (end) => (/^\}\W*$/.test(end) ? "" : end));
    const first = claim.search(LETTER);
    if (first < 0) return [];
    const end = claim.slice(first).search(REMARK);
    const said = (end < 0 ? claim : claim.slice(0, first + end)).trim();
    if (DENIAL.test(said) || /^\W*is (?:not|wrong)/.test(claim.slice(first + 1))) return [-1, -2];
    const listed = below.filter((each) => /^[- ]*(?:\(?[A-Z][.):]? ?){1,2}$/.test(each.trim()));
    return [said, ...listed, ...(rest.match(SECOND_THOUGHT) ?? [])].flatMap(named);
  }

  const marked = MARKERS.map((marker) =>
    [...text.matchAll(marker)].slice(-MOST_MARKERS).flatMap((match) => offered(match.index + match[0].length)),
  );
  const startsWithOption =
    /^(?:option |choice )?[([]?[A-Z](?:[.):,\]]|$| because\b| is\b| -|(?<!A) \(| \(\(?A\))/im.exec(text)?.index === 0;
  const given = marked.find((all) => all.length > 0) ?? (startsWithOption ? offered(0) : []);
  if (given.length > 0) return { strict: only(given), lenient: only(given) };
  return { strict: null, lenient: DENIAL.test(text) ? null : only(named(text)) };
}
