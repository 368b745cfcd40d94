/** Finds the stretches of arithmetic among words. */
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

export interface Equation {
  /** The expression before `left` in its clause, if any. */
  before: Expression | undefined;
  left: Expression;
  right: Expression;
  approximate: boolean;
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

/** Gathers the expressions of one stretch of tokens. */
class Gatherer {
  readonly #all: Expression[] = [];
  #current: Expression = { items: [], words: new Map(), lead: [], partial: false };
  /** The words since the last item. */
  #words: string[] = [];
  #priced = false;
  #at = 0;

  constructor(private readonly tokens: readonly Token[]) {}

  gather(): Expression[] {
    for (; this.#at < this.tokens.length; this.#at++) {
      const token = this.tokens[this.#at]!;
      if (token.kind === "word") this.#word(token);
      else if (token.kind === "operator") this.#operator(token);
      else if (token.kind === "number") this.#operand(token);
      else if (token.kind === "open") this.#open({ ...token, kind: "open" });
      else if (token.kind === "close" && this.#last) this.#push({ ...token, kind: "close" });
      else if (token.kind === "currency") this.#priced = true;
      else if (token.kind === "unknown") {
        this.#current.partial = true;
        this.#words = [];
      }
    }
    if (this.#isFar) this.#begin();
    return [...this.#all, this.#current];
  }

  get #last(): Item | undefined {
    return this.#current.items.at(-1);
  }

  get #isFar(): boolean {
    return this.#words.length > MOST_WORDS_AFTER_NUMBER;
  }

  #begin(): void {
    const { items, partial: wasPartial } = this.#current;
    const lead = this.#words;
    if (items.length > 0) this.#all.push(this.#current);
    const partial = (items.length === 0 && wasPartial && lead.length <= 1) || UNREAD_WORDS.has(lead.at(-1) ?? "");
    this.#current = { items: [], words: new Map(), lead, partial };
    this.#words = [];
  }

  #push(item: Item): void {
    const place = this.#current.items.push(item) - 1;
    this.#words = [];
    if (item.kind !== "number") return;
    this.#current.words.set(place, this.#priced ? ["$"] : []);
    this.#priced = false;
  }

  #multiply({ start, end }: Span): void {
    this.#push({ kind: "operator", operator: "*", start, end });
  }

  #keep(word: string): void {
    const { items, words } = this.#current;
    if (this.#words.length < MOST_WORDS_AFTER_NUMBER) words.get(items.length - 1)?.push(word);
    this.#words.push(word);
  }

  #word(token: Extract<Token, { kind: "word" }>): void {
    const { word } = token;
    const last = this.#last;
    const gap = this.#words.length;
    const multiplies =
      word === "x" || (word === "times" && gap <= 2) || (word === "of" && gap === 0 && isShare(this.#current.items));
    if (multiplies && isOperand(last) && startsOperand(this.tokens, this.#at + 1)) {
      this.#multiply(token);
      return;
    }
    if (last && CLAUSE_WORDS.has(word)) {
      this.#begin();
    } else if (last) {
      // A short word on a number is a unit, as in "5kg", and a long one names a variable.
      const isName =
        last.end === token.start ? word.length === 1 || word.length > 4 : word.length === 1 && !NOT_VARIABLES.has(word);
      const isVariable = isName && (gap === 0 || "nxyz".includes(word));
      const standsForNumber = last.kind === "operator" && !FILLERS.has(word);
      if (isVariable || standsForNumber || UNREAD_WORDS.has(word)) this.#current.partial = true;
    }
    this.#keep(word);
  }

  #operator(token: Extract<Token, { kind: "operator" }>): void {
    const [previous, next, afterNext] = [-1, 1, 2].map((step) => this.tokens[this.#at + step]);
    const last = this.#last;
    const lastWord = this.#words.at(-1);
    const touchesNext = next?.start === token.end;
    // A slash before a word belongs to a unit, and a hyphen joins a word to its number: "$5/hour", "8-hour day".
    const joins = token.operator === "/" || (token.operator === "-" && touchesNext && afterNext?.kind === "word");
    if (joins && next?.kind === "word" && (next.word.length > 1 || lastWord) && isOperand(last)) {
      this.#keep(next.word);
      this.#at++;
      return;
    }
    if (!last || this.#isFar || LINKING_VERBS.has(lastWord ?? "")) {
      this.#begin();
      const isBullet = !previous && token.operator !== "+" && !touchesNext;
      if (isBullet) return;
      const isSign = token.operator === "-" && touchesNext && previous?.end !== token.start && lastWord?.length !== 1;
      if (!isSign) this.#current.partial = true;
    } else if (last.kind === "open" && lastWord) {
      // "(his age - 1)"
      this.#current.partial = true;
    }
    this.#push(token);
  }

  #open(bracket: Item): void {
    const end = remarkEnd(this.tokens, this.#at);
    if (end < 0) {
      this.#operand(bracket);
      return;
    }
    // In "2(cost)" and "2 * (cost)" the words stand for a number.
    const last = this.#last;
    if (last && (!isOperand(last) || last.end === bracket.start)) this.#current.partial = true;
    this.#at = end;
  }

  #operand(item: Item): void {
    const last = this.#last;
    if (last && isOperand(last) && this.#words.length === 0) {
      if (last.end === item.start || (last.kind === "close" && item.kind === "open")) this.#multiply(item);
      else this.#current.partial = true;
    } else if (!last || isOperand(last) || this.#isFar) {
      this.#begin();
    } else if (last.kind === "open" && this.#words.length > 0) {
      // The bracket opens a remark with a sum of its own.
      this.#current.items.pop();
      this.#begin();
    }
    // "f(2)", "x2"
    const previous = this.tokens[this.#at - 1];
    if (!this.#last && previous?.kind === "word" && previous.end === item.start) this.#current.partial = true;
    this.#push(item);
  }
}

/**
 * The expressions in a stretch of tokens that has no `stop` and no `equals`, in order. The last is the one that ends
 * the stretch, and has no items if none does.
 */
export function expressionsIn(tokens: readonly Token[]): Expression[] {
  return new Gatherer(tokens).gather();
}
