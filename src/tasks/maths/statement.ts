/** Finds the one expression that a sentence or a box gives as its answer. It is read whole, or not at all. */
import Fraction from "fraction.js";
import { isSame } from "./expression/same.js";
import { isExact, isReal, realPart } from "./expression/scalar.js";
import { depthChange, type Token, tidy, tokenize } from "./expression/tokens.js";
import { hasLetter, readValue, spelling, type Value } from "./expression/value.js";
import { isQualified } from "./qualifiers.js";

export interface Answer {
  /** As it is shown. A plain number has one form, such as 1250 or 0.75. */
  text: string;
  /** As it was written, with its unit but without its styling. */
  written: string;
  /** Null for words, and for notation that is not worked out. */
  value: Value | null;
  /** Its tokens. Answers that are spelt alike are the same, with a value or without. */
  spelling: string;
}

/** "hedged" offers several answers, and "unclear" says something that is not plainly one answer. */
export type Statement = Answer | "hedged" | "unclear";

/** More than this is no answer. The limit bounds the time that one statement takes. */
export const MOST_CHARACTERS = 2000;
const MOST_EXPRESSIONS = 10;
/** Larger numbers are runaway digits, and would overflow a sum of errors. */
const LARGEST = 1e100;

const WHOLE_NUMBER = /^\s*(-?\d{1,15})\.?\s*$/;
const HEDGE_WORDS = /[ ,(.]{0,4}\b(?:or|maybe|perhaps|possibly)\b(?: (?:maybe|perhaps|possibly|even)\b){0,2}/gi;
/** All that may stand before an expression for a sentence to start with it. */
const LEAD_IN = new Set(["about", "approximately", "exactly", "therefore", "thus"]);
/** These open a remark after the answer, as in "15, because 3 × 5 = 15". */
const REMARK_WORDS = new Set(["—", "because", "since", "which", "where", "when", "if", "as", "so"]);
/** A unit or a few joining words between two expressions make them one whole, as in "3 boxes and 2 bags" or "3 out of 4". */
const COMPOUND_GAP =
  /^(?:(?!(?:for|in|per|after|from|on|at|with)$)\S+(?: and| to| [,;])?|(?:\S+ )?(?:out of|divided by|multiplied by|.* power(?: of)?|(?:more|less) than))$/;
/** Plain numbers joined like this in a sentence are a range, or a sum that is left undone. */
const UNDONE = /^[\d.]+(?: [-+*] [\d.]+)+$/;

/** A stretch of tokens with no word in it, and its place among all the tokens. */
interface Run {
  tokens: Token[];
  from: number;
  to: number;
}

/** The real number that an answer is, if it is one. */
export function numberOf(answer: Answer | null | undefined): number | null {
  const value = answer?.value?.kind === "relation" ? answer.value.solved?.value : answer?.value;
  const [only, other] = value?.kind === "formula" ? value.values : [];
  const number = only && other === undefined && isReal(only) ? Number(realPart(only).toPrecision(15)) : Number.NaN;
  return Math.abs(number) < LARGEST ? number + 0 : null;
}

export function isSameAnswer(reference: Answer, given: Answer): boolean {
  if (reference.spelling === given.spelling) return true;
  return reference.value !== null && given.value !== null && isSame(reference.value, given.value);
}

/** A number in its one form: in full if its decimals end, and otherwise as a fraction. */
function plainForm(value: Value | null): string | undefined {
  if (value?.kind === "relation" && value.solved?.value.kind === "formula") return plainForm(value.solved.value);
  if (value?.kind !== "formula" || value.operands || value.unit?.family.startsWith("base")) return undefined;
  const [only, other] = value.values;
  if (!only || other !== undefined || !isExact(only)) return undefined;
  return 10n ** 30n % only.d === 0n ? only.toString(30) : only.toFraction();
}

function answerOf(tokens: readonly Token[], text: string, value = readValue(tokens)): Answer {
  const written = text.slice(tokens[0]?.start, tokens.at(-1)?.end).replace(/ +/g, " ");
  return { text: plainForm(value) ?? written, written, value, spelling: spelling(tokens) };
}

function trimmed(tokens: readonly Token[]): [from: number, to: number] {
  let [from, to] = [0, tokens.length];
  while (from < to && ":,.;—=≈*_)'".includes(tokens[from]!.text)) from++;
  let depth = tokens.slice(from).reduce((total, token) => total + depthChange(token), 0);
  for (; to > from; to--) {
    const last = tokens[to - 1]!;
    if (!":,.;—*_?('".includes(last.text) && !(last.text === ")" && depth < 0)) break;
    depth -= depthChange(last);
  }
  return [from, to];
}

function runsOf(tokens: readonly Token[]): Run[] {
  const runs: Run[] = [];
  for (let start = 0, end = 0; end <= tokens.length; end++) {
    if (end < tokens.length && tokens[end]!.kind !== "word") continue;
    const [from, to] = trimmed(tokens.slice(start, end)).map((at) => start + at) as [number, number];
    if (from < to) runs.push({ tokens: tokens.slice(from, to), from, to });
    start = end + 1;
  }
  return runs;
}

/** Whether the bracket at `at` holds a remark, as in "15 (3 boxes of 5)", and not a factor, as in "8 (x + 1)". */
function opensRemark(tokens: readonly Token[], at: number, isBoxed: boolean): boolean {
  const [before, bracket] = [tokens[at - 1]!, tokens[at]!];
  if (bracket.text !== "(" || (before.kind === "sign" && depthChange(before) >= 0)) return false;
  if (before.kind === "word" || before.kind === "unit") return true;
  const close = tokens.findIndex(({ text }, i) => i > at && text === ")");
  const inside = tokens.slice(at, close < 0 ? undefined : close);
  if (inside.some(({ kind, text }) => kind === "word" || kind === "unit" || "=≈".includes(text))) return true;
  const goesOn = close > 0 && ![".", ",", undefined].includes(tokens[close + 1]?.text);
  return !isBoxed && before.kind !== "name" && before.end < bracket.start && !hasLetter(inside) && !goesOn;
}

const hasNumber = ({ tokens }: Run) => tokens.some(({ kind }) => kind === "number" || kind === "name");
const startsWith = (tokens: readonly Token[], { from }: Run) =>
  tokens.slice(0, from).every(({ kind, text }) => kind === "sign" || LEAD_IN.has(text));

/** The tokens up to any remark. In prose the answer may come last, as in "If she buys 3, she pays 12". */
function claimOf(tokens: readonly Token[], isBoxed: boolean): readonly Token[] {
  const first = runsOf(tokens).find(hasNumber);
  if (!first) return tokens;
  const isFirst = startsWith(tokens, first);
  const remark = tokens.findIndex(({ text }, at) => {
    if (at <= first.from) return false;
    const isPause = REMARK_WORDS.has(text) || (text === "," && tokens[at + 1]?.kind === "word");
    return (isFirst && isPause) || opensRemark(tokens, at, isBoxed);
  });
  return remark < 0 ? tokens : tokens.slice(0, remark);
}

/** The expressions that may be the answer. After "20% of 50 =" or "3 boxes + 2 =", only what follows is. */
function candidatesOf(tokens: readonly Token[]): { runs: Run[]; isFirst: boolean } {
  const all = runsOf(tokens);
  const numbered = all.filter(hasNumber);
  const runs = numbered.length > 0 ? numbered : all.filter((run) => hasLetter(run.tokens));
  const equals = tokens.findLastIndex(({ text }) => text === "=");
  const at = runs.findIndex(({ to }) => to > equals);
  const run = runs[at];
  if (!run || equals < 0 || run.from === 0 || tokens.some(({ kind, text }) => kind === "word" && text === "or"))
    return { runs, isFirst: runs[0] !== undefined && startsWith(tokens, runs[0]) };
  const side = run.tokens.findIndex(({ text }) => text === "=") + 1;
  const skip = hasLetter(run.tokens.slice(0, side)) ? 0 : side;
  return {
    runs: [{ ...run, tokens: run.tokens.slice(skip), from: run.from + skip }, ...runs.slice(at + 1)],
    isFirst: true,
  };
}

/** The expression that a claim gives: its only one, the one it starts with, or its only one in bold. */
function chooseRun(tokens: readonly Token[], text: string): Run | "hedged" | "unclear" {
  const { runs, isFirst } = candidatesOf(tokens);
  const [first, second] = runs;
  if (!first || runs.length > MOST_EXPRESSIONS) return "unclear";
  if (!second) return first;
  const gap = spelling(tokens.slice(first.to, second.from));
  if (!COMPOUND_GAP.test(gap) && runs.every((run) => spelling(run.tokens) === spelling(first.tokens))) return first;
  if (/^(?:and|to)$/.test(gap) || tokens.slice(first.to, runs.at(-1)!.from).some((token) => token.text === "or"))
    return "hedged";
  if (isFirst) return COMPOUND_GAP.test(gap) ? "unclear" : first;
  const [bold, other] = runs.filter((run) => text.endsWith("**", run.tokens[0]!.start));
  return bold && !other ? bold : "unclear";
}

/** "3/4 or 0.75" is one answer. */
function withoutRepeats(answer: Answer): Answer {
  if (answer.value?.kind !== "list" || answer.value.form === "set") return answer;
  const [first, ...others] = answer.value.items as [Value, ...Value[]];
  const isOne = others.every((other) => isSame(first, other) && isSame(other, first));
  return isOne ? { ...answer, value: first, text: plainForm(first) ?? answer.text } : answer;
}

export interface Context {
  /** Whether the text is all that a box holds, or a reference answer, and so is meant as maths. */
  isBoxed?: boolean;
  /** The reference answer. It says whether words can be the answer, and whether a list is one or is a hedge. */
  reference?: Answer | null;
}

/** Whether a reference asks for several things, so that a list is no hedge. */
const wantsSeveral = (reference?: Answer | null): boolean =>
  Boolean(reference) && numberOf(reference) === null && reference!.value?.kind !== "formula";

/** What a sentence or a box gives as the answer. Null if it says nothing. */
export function readStatement(written: string, { isBoxed = false, reference }: Context = {}): Statement | null {
  const digits = WHOLE_NUMBER.exec(written)?.[1];
  if (digits !== undefined) {
    const value: Value = { kind: "formula", values: [new Fraction(Number(digits))] };
    return { text: String(Number(digits)), written: digits, value, spelling: digits };
  }
  if (written.length > MOST_CHARACTERS) return "unclear";
  const text = tidy(written).replace(HEDGE_WORDS, " or");
  const tokens = tokenize(text);
  const all = tokens.slice(...trimmed(tokens));
  // A lone N is copied from a prompt.
  if (all.length === 0 || (spelling(all) === "N" && reference?.spelling !== "N")) return null;
  if (spelling(all) === reference?.spelling) return reference;

  const claim = claimOf(tokens, isBoxed);
  const run = chooseRun(claim, text);
  if (run === "hedged") return run;
  const isRead =
    run !== "unclear" &&
    !isQualified(tokens, run.from, run.to, isBoxed) &&
    (isBoxed || !UNDONE.test(spelling(run.tokens)));
  const answer = isRead ? withoutRepeats(answerOf(run.tokens, text)) : undefined;
  const isAmongWords = isRead && !hasNumber(run) && run.tokens.length < all.length;
  if (!answer?.value || (isAmongWords && (!reference?.value || numberOf(reference) !== null)))
    return isBoxed || reference?.value === null ? answerOf(all, text, null) : "unclear";
  const isGuesses = answer.value.kind === "list" && answer.value.form !== "set";
  return isGuesses && !wantsSeveral(reference) ? "hedged" : answer;
}

/** Stands for the reference while that is itself being read, so that an answer of any kind is found. */
export const ANY_ANSWER: Answer = { text: "", written: "", value: { kind: "union", items: [] }, spelling: "" };

/** A reference answer. Null if it is empty or too long. */
export function readReference(written: string): Answer | null {
  const statement = readStatement(written, { isBoxed: true, reference: ANY_ANSWER });
  return typeof statement === "string" ? null : statement;
}
