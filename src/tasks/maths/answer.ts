/** Reads the numeric answer of a completion, in linear time. It evaluates nothing, and credits at most one number. */
import { withoutThinking } from "../../engine/text/thinking.js";
import { type FoundNumber, findNumbers, plainMath } from "./number.js";

export interface Reading {
  /** The answer that the completion marks as such. Rewards and accuracy use this one. */
  strict: number | null;
  /** The marked answer, or else the last number. Null for a hedge, too. */
  lenient: number | null;
}

/** What stands at a marker. "hedged" offers several answers; "unclear" has numbers, but none is plainly the answer. */
type Statement = number | "hedged" | "unclear";

interface Marker {
  /** Global. A match ends where the statement starts. */
  pattern: RegExp;
  /** Gets the text up to this pattern's next match. Null means that no answer is stated there. */
  read(text: string): Statement | null;
}

const SENTENCE_END = /(?<=[.!?])(?<!\b(?:mrs?|ms|dr|approx|rs)\.) (?!or\b)/i;
/** All that may stand before a number for a clause to start with it. */
const LEAD_IN = /^[^a-z\d]*(?:(?:about|approximately|exactly|therefore|thus|[a-z] ?=)[^a-z\d]*)?$/i;
/** Opens a remark after the answer, as in "15, because 3 × 5 = 15". */
const REMARK =
  /\((?! ?\d+ ?[-+*/×÷][^=()]*\) ?[-+*/×÷=])|—|, (?=[a-z])|\b(?:because|since|which|where|when|if|as|so)\b/i;
const HEDGE_WORD = /\b(?:or|maybe|perhaps|possibly)\b/i;
/** What stands between the numbers of a list or a range. */
const LIST_GAP = /^ ?(?:[,;|]|(?:, )?and|to) ?$/i;
/** No more than an operator or a unit between two numbers makes them one whole, as in "2 hours 30 minutes". */
const COMPOUND_GAP = /^[^a-z]*(?:(?!(?:for|in|per|after|over|from|on|at|with)\b)[a-z]+(?:[^a-z]+(?:and[^a-z]+)?)?)?$/i;
/** Before and after a number, these change what it says: "not 5", "√4", "2π". */
const QUALIFIER = /(?:\bnot|\bthan|sqrt|[√<>≠^])[ {(*]*$/i;
const UNFINISHED = /^(?:[xy]\b| ?(?:[+^×÷π]|\\(?:pi|sqrt)))/;
const LIST_ITEM = /^[#* ]*(?:step \d|\d+[.):] \S)/i;

function differ(numbers: readonly FoundNumber[]): boolean {
  return numbers.some(({ value }) => value !== numbers[0]!.value);
}

/** The first number of a text, or of its last side if it is an equation. None, if there is none. */
function lastSideNumber(text: string): FoundNumber[] {
  return findNumbers(text.slice(text.lastIndexOf("=") + 1)).slice(0, 1);
}

/** The number that a clause gives: the one it starts with, its only one, or its only one in bold. */
function readClause(clause: string): Statement {
  const numbers = findNumbers(clause);
  const [first, second] = numbers;
  if (!first) return "unclear";
  let candidates = numbers;
  if (second && differ(numbers)) {
    const gap = clause.slice(first.end, second.start);
    if (LIST_GAP.test(gap)) return "hedged";
    if (!LEAD_IN.test(clause.slice(0, first.start))) {
      candidates = numbers.filter(({ start }) => clause.endsWith("**", start));
    } else if (!COMPOUND_GAP.test(gap)) {
      candidates = [first];
    }
  } else if (second && !/[a-z]/i.test(clause.slice(first.end, second.start))) {
    return "unclear";
  }
  const [chosen] = candidates;
  if (!chosen || differ(candidates) || Number.isNaN(chosen.value)) return "unclear";
  const before = clause.slice(Math.max(0, chosen.start - 12), chosen.start);
  return QUALIFIER.test(before) || UNFINISHED.test(clause.slice(chosen.end)) ? "unclear" : chosen.value;
}

/** Reads a line's first sentence with a number, up to any remark. An equation states its last side. */
function readLine(line: string): Statement | null {
  const sentence = line.split(SENTENCE_END).find((part) => /\d/.test(part)) ?? "";
  const [first] = findNumbers(sentence);
  if (!first) return null;
  // In prose the answer may come last, as in "If she buys 3, she pays 12", so there only a bracket opens a remark.
  const remark = sentence.slice(first.end).search(LEAD_IN.test(sentence.slice(0, first.start)) ? REMARK : /\(/);
  const claim = remark < 0 ? sentence : sentence.slice(0, first.end + remark);
  // A remark that starts with "or" is no remark: "5 (or 6)".
  const options = sentence.split(HEDGE_WORD);
  const hedgesAtOnce = !/\w/.test(sentence.slice(claim.length, options[0]!.length));
  if (hedgesAtOnce && differ(options.flatMap(lastSideNumber))) return "hedged";
  return readClause(claim.slice(claim.lastIndexOf("=") + 1));
}

/** Reads the first line with any content, which may be below the marker. */
function readLabelled(text: string): Statement | null {
  const [line = "", next = ""] = text.split("\n").filter((part) => /[\p{L}\d]/u.test(part));
  if (LIST_ITEM.test(line) && !text.startsWith(line)) return null;
  const statement = readLine(line);
  const hedged = /^\W*or\b/i.test(next) && differ([line, next].flatMap(lastSideNumber));
  return statement !== null && hedged ? "hedged" : statement;
}

/** After "the answer is" or "####", prose and headings are common, so only a number or an equation counts. */
function readDirect(text: string): Statement | null {
  return /^[\s*_`"']*(?:(?:about|approximately|exactly|therefore|[a-z] ?=) ?\**)?-?\.?\d/i.test(text)
    ? readLabelled(text)
    : null;
}

const BOX = /\\(?:boxed|fbox) ?\{/g;

/** Reads a line from its first box on. Boxes that differ are a hedge. */
function readBoxes(text: string): Statement | null {
  const boxes = text
    .split("\n", 1)[0]!
    .split(BOX)
    .map((part) => part.split("}", 2));
  const values = boxes.flatMap(([inside, after]) => (after === undefined ? [] : (readLine(inside!) ?? [])));
  const [value = null] = values;
  const after = boxes.at(-1)![1] ?? "";
  const alternative = /^[ ,(*]*or\b/i.test(after) ? lastSideNumber(after).map((number) => number.value) : [];
  return [...values, ...alternative].some((other) => other !== value) && value !== null ? "hedged" : value;
}

/** The last marker that states something wins. A later tier counts only if no earlier one has such a marker. */
const TIERS: readonly (readonly Marker[])[] = [
  [
    { pattern: /final answer[*_ ]{0,4}(?:(?:is[*_ ]{0,4})?[:：=]|$)|<answer>/gim, read: readLabelled },
    { pattern: /final answer[*_]{0,2} (?:is\b|[-–—] )?/gi, read: readDirect },
    { pattern: /(?<!#)####(?!#)/g, read: (text) => (LIST_ITEM.test(text) ? null : readDirect(text)) },
    { pattern: new RegExp(`^.*?${BOX.source}`, "gm"), read: readBoxes },
  ],
  [
    { pattern: /\banswer[*_ ]{0,4}(?:is[*_ ]{0,4})?[:：=]|^[#* ]{0,8}answer[* ]{0,4}$|^A:/gim, read: readLabelled },
    { pattern: /\banswer is\b/gi, read: readDirect },
  ],
];

function lastStatement(text: string, markers: readonly Marker[]): Statement | null {
  let last: { start: number; statement: Statement } | undefined;
  for (const { pattern, read } of markers) {
    let end = text.length;
    for (const match of [...text.matchAll(pattern)].reverse()) {
      const start = match.index + match[0].length;
      if (last && start <= last.start) break;
      const statement = read(text.slice(start, end));
      if (statement !== null) last = { start, statement };
      end = match.index;
    }
  }
  return last?.statement ?? null;
}

export function readAnswer(completion: string): Reading {
  const text = plainMath(withoutThinking(completion));
  const statement = TIERS.reduce<Statement | null>((found, markers) => found ?? lastStatement(text, markers), null);
  if (typeof statement === "number") return { strict: statement, lenient: statement };
  const last = statement === "hedged" ? undefined : findNumbers(text).at(-1);
  return { strict: null, lenient: last && !Number.isNaN(last.value) ? last.value : null };
}
