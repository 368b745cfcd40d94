/** Finds the stretches of arithmetic among words, and works them out in exact fractions. Nothing is run as code. */
import Fraction from "fraction.js";
import type { NumberToken, Operator, Span, Token } from "./tokens.js";

export type Item = NumberToken | Extract<Token, { kind: "operator" }> | (Span & { kind: "open" | "close" });

/** Numbers joined by operators and brackets, without the words between them. */
export interface Expression {
  items: Item[];
  /** The words after each number, by its place in `items`. A currency sign counts as the word `$`. */
  words: Map<number, string[]>;
  /** The words between the last expression, or the start of the clause, and this one. */
  lead: string[];
  /** Whether a variable or unread notation takes part, so that the items are not the whole of it. */
  partial: boolean;
}

/** Units, and words such as "in the box". More of them between two numbers are a sentence, not a sum. */
const MOST_WORDS_AFTER_NUMBER = 12;
/** What may stand between an operator and its number, as in "5 + the 3 apples". */
const FILLERS = new Set(
  "the a an his her their its another additional extra other original initial remaining rs usd".split(" "),
);
/** Words that change a number in a way that is not read. */
const UNREAD_WORDS = new Set(
  "am pm o'clock noon midnight squared cubed mod modulo sqrt root log pi π factorial choose negative".split(" "),
);
/** Words that start a new thought, so that no sum runs across them. */
export const CLAUSE_WORDS = new Set(
  "because so then therefore thus hence or if we which since means gives but".split(" "),
);
/** A minus after one of these is a sign: "the sum of the 3 is -4 + 7". */
const LINKING_VERBS = new Set("is are was were be equals".split(" "));
/** Single letters that are words or units. Any other is a variable. */
const NOT_VARIABLES = new Set("a i g m l".split(" "));

export const isOperator = (item: Item | undefined, ...operators: Operator[]) =>
  item?.kind === "operator" && operators.includes(item.operator);
const isOperand = (item: Item | undefined) => item?.kind === "number" || item?.kind === "close";

function startsOperand(tokens: readonly Token[], at: number): boolean {
  const next = tokens[at]?.kind === "currency" ? tokens[at + 1] : tokens[at];
  return next?.kind === "number" || next?.kind === "open";
}

/** The place of the bracket that closes a remark with no number in it, such as "(the apples)"; otherwise -1. */
function remarkEnd(tokens: readonly Token[], open: number): number {
  let at = open + 1;
  while (tokens[at]?.kind === "word") at++;
  const first = tokens[open + 1];
  return tokens[at]?.kind === "close" && first?.kind === "word" && (at > open + 2 || first.word.length > 1) ? at : -1;
}

function isShare(items: readonly Item[]): boolean {
  const [before, last] = [items.at(-2), items.at(-1)];
  if (last?.kind !== "number") return last?.kind === "close";
  return last.percent || last.decimals !== 0 || isOperator(before, "/");
}

/**
 * The expressions in a stretch of tokens that has no `stop` and no `equals`, in order. The last is the one that ends
 * the stretch, and has no items if none does.
 */
export function expressionsIn(tokens: readonly Token[]): Expression[] {
  const all: Expression[] = [];
  let current: Expression = { items: [], words: new Map(), lead: [], partial: false };
  /** The words since the last item. */
  let words: string[] = [];
  let priced = false;

  function begin(): void {
    if (current.items.length > 0) all.push(current);
    const goesOn = current.items.length === 0 && current.partial && words.length <= 1;
    const partial = goesOn || UNREAD_WORDS.has(words.at(-1) ?? "");
    current = { items: [], words: new Map(), lead: words, partial };
    words = [];
  }
  function push(item: Item): void {
    current.items.push(item);
    words = [];
    if (item.kind !== "number") return;
    current.words.set(current.items.length - 1, priced ? ["$"] : []);
    priced = false;
  }
  const times = ({ start, end }: Span) => push({ kind: "operator", operator: "*", start, end });

  for (let at = 0; at < tokens.length; at++) {
    const token = tokens[at]!;
    const last = current.items.at(-1);
    const next = tokens[at + 1];
    if (token.kind === "currency") {
      priced = true;
    } else if (token.kind === "word") {
      const { word } = token;
      if (last && CLAUSE_WORDS.has(word)) {
        begin();
        words.push(word);
        continue;
      }
      const isProduct = word === "x" || (word === "times" && words.length <= 2);
      const isOf = word === "of" && words.length === 0 && isShare(current.items);
      if ((isProduct || isOf) && isOperand(last) && startsOperand(tokens, at + 1)) {
        times(token);
        continue;
      }
      const isVariable =
        last?.end === token.start
          ? word.length === 1 || word.length > 4
          : word.length === 1 && !NOT_VARIABLES.has(word);
      if (last && (UNREAD_WORDS.has(word) || (isVariable && (words.length === 0 || "nxyz".includes(word)))))
        current.partial = true;
      if (last?.kind === "operator" && !FILLERS.has(word)) current.partial = true;
      if (words.length < MOST_WORDS_AFTER_NUMBER) current.words.get(current.items.length - 1)?.push(word);
      words.push(word);
    } else if (token.kind === "operator") {
      // A slash between words belongs to a unit, and a hyphen joins a word to its number: "$5/hour", "8-hour".
      const joinsWord = next?.kind === "word" && (next.word.length > 1 || words.length > 0) && isOperand(last);
      const isHyphen = token.operator === "-" && next?.start === token.end && tokens[at + 2]?.kind === "word";
      if (joinsWord && (token.operator === "/" || isHyphen)) {
        current.words.get(current.items.length - 1)?.push(next.word);
        words.push(next.word);
        at++;
        continue;
      }
      if (!last || words.length > MOST_WORDS_AFTER_NUMBER || LINKING_VERBS.has(words.at(-1) ?? "")) {
        const isSign = token.operator === "-" && next?.start === token.end && tokens[at - 1]?.end !== token.start;
        const isBullet = at === 0 && token.operator !== "+" && next?.start !== token.end;
        const afterName = words.length > 0 && words.at(-1)!.length === 1;
        begin();
        if (isBullet) continue;
        if (!isSign || afterName) current.partial = true;
      }
      // "(his age - 1)"
      if (last?.kind === "open" && words.length > 0) current.partial = true;
      push(token);
    } else if (token.kind === "unknown") {
      current.partial = true;
      words = [];
    } else if (token.kind === "open" && remarkEnd(tokens, at) > 0) {
      if (last && (!isOperand(last) || last.end === token.start)) current.partial = true;
      at = remarkEnd(tokens, at);
    } else if (token.kind === "close") {
      if (last) push(token as Item);
    } else if (token.kind === "number" || token.kind === "open") {
      if (isOperand(last) && words.length === 0) {
        const touches = last!.end === token.start || (last!.kind === "close" && token.kind === "open");
        if (touches) times(token);
        else current.partial = true;
      } else if (!last || isOperand(last) || words.length > MOST_WORDS_AFTER_NUMBER) {
        begin();
      } else if (last.kind === "open" && words.length > 0) {
        current.items.pop();
        begin();
      }
      // "f(2)", "x2"
      const previous = tokens[at - 1];
      if (current.items.length === 0 && previous?.kind === "word" && previous.end === token.start)
        current.partial = true;
      push(token as Item);
    }
  }
  if (words.length > MOST_WORDS_AFTER_NUMBER) begin();
  all.push(current);
  return all;
}

/** One way to understand an expression. */
export interface Reading {
  /** `tight` takes `1/2` without blanks, or after another slash, as one number, and `written` works from left to right. */
  order: "usual" | "tight" | "written";
  /** `25%` as 0.25, as 25, or, after a plus or minus, as that share of what comes before. */
  percent: "share" | "plain" | "change";
}

export const USUAL: Reading = { order: "usual", percent: "share" };

const PRECEDENCE: Record<Operator, number> = { "+": 1, "-": 1, "*": 2, "/": 2, "^": 4 };
const SIGN_PRECEDENCE = 3;
/** Past these an expression is not worked out, which bounds the time of each. */
const MOST_ITEMS = 100;
const LARGEST_TERM = 10n ** 80n;
const LARGEST_EXPONENT = 64n;

function apply(operator: Operator, a: Fraction, b: Fraction): Fraction | null {
  if (operator === "+") return a.add(b);
  if (operator === "-") return a.sub(b);
  if (operator === "*") return a.mul(b);
  if (operator === "/") return b.n === 0n ? null : a.div(b);
  const isSmall = b.d === 1n && b.n <= LARGEST_EXPONENT && a.n < 10n ** 9n && a.d < 10n ** 9n;
  return isSmall && a.n !== 0n ? a.pow(b) : null;
}

/** The exact value. Null if the items are no whole expression, divide by zero, or are past the limits above. */
export function valueOfItems(items: readonly Item[], { order, percent }: Reading = USUAL): Fraction | null {
  if (items.length > MOST_ITEMS) return null;
  let at = 0;

  function operand(): Fraction | null {
    const item = items[at++];
    if (item?.kind === "number") return item.percent && percent !== "plain" ? item.value.div(100) : item.value;
    if (item?.kind === "operator") return item.operator === "-" ? (above(SIGN_PRECEDENCE)?.neg() ?? null) : null;
    if (item?.kind !== "open") return null;
    const value = above(0);
    return items[at++]?.kind === "close" ? value : null;
  }

  /** Reads on while the operators bind more tightly than `least`. */
  function above(least: number): Fraction | null {
    let value = operand();
    for (let item = items[at]; value && item?.kind === "operator"; item = items[at]) {
      const { operator } = item;
      const touches = items[at - 1]!.end + 1 === items[at + 1]?.start;
      const isTight = order === "tight" && operator === "/" && (touches || isOperator(items[at - 2], "/"));
      const precedence = isTight ? SIGN_PRECEDENCE : order === "written" && operator !== "^" ? 1 : PRECEDENCE[operator];
      if (precedence <= least) break;
      const first = items[++at];
      const right = above(precedence);
      if (!right || (operator === "^" && isOperator(items[at], "^"))) return null;
      const isChange = percent === "change" && PRECEDENCE[operator] === 1 && first?.kind === "number" && first.percent;
      value = apply(operator, value, isChange ? value.mul(right) : right);
      if (value && (value.n > LARGEST_TERM || value.d > LARGEST_TERM)) return null;
    }
    return value;
  }

  const value = above(0);
  return at === items.length ? value : null;
}

/** A value for people: in full if its decimals end soon, and otherwise to 10 digits. */
export function formatValue(value: Fraction): string {
  const ends = new Fraction(10n ** 10n).mul(value).d === 1n;
  return ends ? value.toString(10) : String(Number(value.valueOf().toPrecision(10)));
}
