/** Finds where a completion marks its answer, in linear time. At most one answer is credited. */
import { withoutThinking } from "../../engine/text/thinking.js";
import { sum } from "../../support/numbers.js";
import { findNumbers, plainMath } from "./number.js";
import { type Answer, isSameAnswer, MOST_CHARACTERS, readStatement, type Statement } from "./statement.js";

export interface Reading {
  /** The answer that the completion marks as such. Rewards and accuracy use this one. */
  strict: Answer | null;
  /** The marked answer, or else the last number. Null for a hedge, too. */
  lenient: Answer | null;
  /** What the completion says before its marked answer, without its thinking. */
  working: string;
}

type Reference = Answer | null | undefined;

interface Marker {
  /** Global. A match ends where the statement starts. */
  pattern: RegExp;
  /** Gets the text up to this pattern's next match. Null means that no answer is stated there. */
  read(text: string, reference: Reference): Statement | null;
}

const SENTENCE_END = /(?<=[.?]|[a-z]{2}!)(?<!\b(?:mrs?|ms|dr|approx|rs|sq)\.)\s+(?!\s|or\b)/i;
const LIST_ITEM = /^[#* ]*(?:step \d|\d+[.):] \S)/i;
const HAS_CONTENT = /[\p{L}\p{N}∞∅]/u;
const HAS_MATHS = /[\p{N}∞∅π]|\\[a-z]/u;
/** How an answer starts where prose may follow the marker too. */
const STARTS_AS_MATHS =
  /^[\s*_`"']{0,8}(?:(?:about|approximately|exactly|therefore|negative|minus) \**)?(?:[\p{N}\p{Sc}\\([{√π∞±]|[-−+.] ?[\p{N}\p{Sc}\\a-z]|[a-z] ?[-+=^/<>≤≥(]|sqrt)/iu;
const TAKEN_BACK = /^(?:actually|wait|no|nope|wrong)(?:[,.!]|$)/i;
const MOST_BOXES = 10;

/** Reads the first line with any content, which may be below the marker. Of that, the first sentence with a number. */
function readLabelled(text: string, reference: Reference): Statement | null {
  const [line = "", next = ""] = text
    .split(/<\/\w+>|<\|/, 1)[0]!
    .replace(/\\begin\{[a-z]{1,8}\}[\s\S]{0,2000}?(?:\\end\{|$)/, (block) => block.replaceAll("\n", " "))
    .split("\n")
    .filter((part) => HAS_CONTENT.test(part));
  const isBelow = !text.startsWith(line);
  if (isBelow && LIST_ITEM.test(line)) return null;
  const whole = `${isBelow ? line.replace(/^ {0,8}[-•] (?!\\)/, "") : line}${/^\W*or\b/i.test(next) ? ` ${next}` : ""}`;
  const sentences = whole.split(SENTENCE_END);
  const sentence = sentences.find((part) => HAS_MATHS.test(part)) ?? sentences[0]!;
  if (TAKEN_BACK.test(sentences[sentences.indexOf(sentence) + 1] ?? "")) return "hedged";
  // Words are matched whole, so they are taken out of "The curve is an ellipse".
  const claim = reference?.value === null ? sentence.replace(/^[* ]{0,4}the [\w ]{1,40}? is(?: an?)? /i, "") : sentence;
  return readStatement(claim, { reference });
}

/** After "the answer is" or "####", prose and headings are common, so only maths or the reference's own words count. */
function readDirect(text: string, reference: Reference): Statement | null {
  const isMaths = STARTS_AS_MATHS.test(text);
  if (!isMaths && reference?.value !== null) return null;
  const statement = readLabelled(text, reference);
  return isMaths || statement === reference ? statement : null;
}

/** A box that is part of a larger expression, as in "-\boxed{2}" and "\boxed{2}\pi", is not the whole answer. */
const OPERATION_BEFORE_BOX =
  /(?:[-−±√/^\d]|[=$] ?[-−] |\^\{|\\(?:pm|sqrt|ln|log|sin|cos|tan|[dt]?frac) ?[{(]?|\\[dt]?frac\{[^{}]{1,20}\}\{)(?=\\boxed)/g;
const OPERATION_AFTER_BOX =
  /^(?: ?(?:\\(?:pi|sqrt|times|cdot|[dt]?frac)(?![a-z])|[π√×]|\^(?!\{?\\circ)|[-+*/] ?\d)|[a-z](?![a-z])|!\$)/;
const STRUCK_OUT = /(?<!\S)~~[^\s~][^~\n]{0,200}~~|<(s|del)>[^<\n]{1,200}<\/\1>/g;

const BOX = /\\(?:boxed|fbox) ?\{/g;

/** What the box that ends at the start of `text` holds, and what follows it. Undefined if it is never closed. */
function openedBox(text: string): { inside: string; after: string } | undefined {
  let depth = 1;
  for (const { 0: sign, index } of text.slice(0, MOST_CHARACTERS + 1).matchAll(/\\.|[{}]/g)) {
    depth += sign === "{" ? 1 : sign === "}" ? -1 : 0;
    if (depth === 0) return { inside: text.slice(0, index), after: text.slice(index + 1) };
  }
  return undefined;
}

/** Reads a line from its first box on. Boxes that differ are a list, as is a box with "or" and a number after it. */
function readBoxes(text: string, reference: Reference): Statement | null {
  const parts = text.split(BOX).slice(1);
  const boxes = parts.flatMap((part) => openedBox(part) ?? []);
  if (boxes.length > MOST_BOXES || sum(boxes.map(({ inside }) => inside.length)) > MOST_CHARACTERS) return "hedged";
  const after = boxes.at(-1)?.after.slice(0, MOST_CHARACTERS) ?? "";
  if (OPERATION_AFTER_BOX.test(after)) return "unclear";
  if (TAKEN_BACK.test(/^[$\\)*]{0,4}\? (.*)/.exec(after)?.[1] ?? "")) return "hedged";
  const alternative = /^[ ,(*$\\)]{0,8}or\b([^\n]{0,200})/i.exec(after)?.[1]?.split(SENTENCE_END)[0];
  const given = boxes.map(({ inside }) => inside).concat(alternative && HAS_MATHS.test(alternative) ? alternative : []);
  const read = (inside: string) => readStatement(inside, { isBoxed: true, reference });
  const stated = given.flatMap((inside) => {
    const statement = read(inside);
    return statement === null ? [] : { inside, statement };
  });
  const [{ statement: first = null } = {}] = stated;
  const isFirst = ({ statement }: (typeof stated)[number]) =>
    statement === first ||
    (typeof statement === "object" && typeof first === "object" && isSameAnswer(first!, statement));
  if (stated.every(isFirst)) return first;
  const list = read(stated.map(({ inside }) => inside).join(" , "));
  return typeof list === "object" && list?.value?.kind === "list" ? list : "hedged";
}

/** The last marker that states something wins. A later tier counts only if no earlier one has such a marker. */
const TIERS: readonly (readonly Marker[])[] = [
  [
    { pattern: /final answer[*_ ]{0,4}(?:(?:is[*_ ]{0,4})?[:：=]|$)|<(?:final_)?answer>/gim, read: readLabelled },
    {
      pattern: /final answer[*_]{0,2} (?:is\b|[-–—] )?|<solution>(?=\s{0,4}[^\n<]{1,200}\s{0,4}<\/)/gi,
      read: readDirect,
    },
    {
      pattern: /(?<!#)####(?!#)/g,
      read: (text, reference) => (LIST_ITEM.test(text) ? null : readDirect(text, reference)),
    },
    { pattern: new RegExp(`^.*?(?=${BOX.source})`, "gm"), read: readBoxes },
    { pattern: /(?:\bnot|n['’]t)(?: be| equal(?: to)?)? [$\\(]{0,2}(?=\\boxed)/gi, read: () => "unclear" },
    { pattern: OPERATION_BEFORE_BOX, read: () => "unclear" },
  ],
  [
    { pattern: /\banswer[*_ ]{0,4}(?:is[*_ ]{0,4})?[:：=]|^[#* ]{0,8}answer[* ]{0,4}$|^A:/gim, read: readLabelled },
    { pattern: /\banswer is\b/gi, read: readDirect },
  ],
];

interface Marked {
  start: number;
  statement: Statement;
}

function lastMarked(text: string, markers: readonly Marker[], reference: Reference): Marked | undefined {
  let last: Marked | undefined;
  for (const { pattern, read } of markers) {
    let end = text.length;
    for (const match of [...text.matchAll(pattern)].reverse()) {
      const start = match.index + match[0].length;
      if (last && start < last.start) break;
      const statement = read(text.slice(start, end), reference);
      if (statement !== null) {
        last = { start, statement };
        break;
      }
      end = match.index;
    }
  }
  return last;
}

function lastNumber(text: string): Answer | null {
  const plain = plainMath(text);
  const last = findNumbers(plain).at(-1);
  const statement = last && !Number.isNaN(last.value) ? readStatement(plain.slice(last.start, last.end)) : null;
  return typeof statement === "object" ? statement : null;
}

/** The answer of a completion. The reference says only what kind of answer is looked for: one number by default. */
export function readAnswer(completion: string, reference?: Reference): Reading {
  const text = withoutThinking(completion)
    .replace(STRUCK_OUT, "")
    .replace(/\\boxed (\d+)/g, "\\boxed{$1}");
  const marked = TIERS.reduce<Marked | undefined>(
    (found, tier) => found ?? lastMarked(text, tier, reference),
    undefined,
  );
  const strict = typeof marked?.statement === "object" ? marked.statement : null;
  const lenient = strict ?? (marked?.statement === "hedged" ? null : lastNumber(text));
  return { strict, lenient, working: text.slice(0, marked?.start) };
}
