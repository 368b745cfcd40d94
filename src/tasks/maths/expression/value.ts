/** Reads tokens as one value: a formula, or a tuple, interval, set, matrix or relation of them. */
import { type Formula, orNull, readFormula, Unreadable } from "./formula.js";
import { depthChange, type Token } from "./tokens.js";

/** A point or an interval, which (2, 4) may both be. */
export interface Tuple {
  kind: "tuple";
  brackets: string;
  items: Value[];
}

/** Several answers: "1, 2", "1 or 2", "±1" or a set. */
export interface List {
  kind: "list";
  items: Value[];
  /** `sequence` is for items parted by commas alone, which may be meant in order. */
  form: "set" | "sequence" | "options";
}

export interface Relation {
  kind: "relation";
  /** What it says that one unknown is, or lies in. */
  solved?: { name: string; value: Value };
  /** The relation as "`difference` `sign` 0". */
  balance?: { sign: string; difference: Formula };
}

export type Value =
  | Formula
  | Tuple
  | List
  | Relation
  | { kind: "union"; items: Value[] }
  | { kind: "matrix"; columns: number; items: Value[] }
  | { kind: "infinity"; sign: number };

type Tokens = readonly Token[];

/** Longer answers are not worked out, which bounds the time of each. */
const MOST_TOKENS = 400;
const RELATIONS = ["=", "≈", "∈", "≠", "<", "≤", ">", "≥"];
const TURNED: Readonly<Record<string, string>> = { ">": "<", "≥": "≤" };

const infinity = (sign: number): Value => ({ kind: "infinity", sign });
const interval = (open: string, low: Value, high: Value, close: string): Tuple => ({
  kind: "tuple",
  brackets: open + close,
  items: [low, high],
});
const sign = (text: string): Token => ({ kind: "sign", text, start: 0, end: 0 });
export const spelling = (tokens: Tokens) => tokens.map(({ text }) => text).join(" ");
export const hasLetter = (tokens: Tokens) => tokens.some(({ kind }) => kind === "letter");

/** The parts between those of `separators` that stand outside all brackets. */
function split(tokens: Tokens, separators: readonly string[]): { parts: Token[][]; signs: string[] } {
  const parts: Token[][] = [[]];
  const signs: string[] = [];
  let depth = 0;
  for (const token of tokens) {
    depth += depthChange(token);
    if (depth === 0 && separators.includes(token.text)) {
      signs.push(token.text);
      parts.push([]);
    } else parts.at(-1)!.push(token);
  }
  return { parts, signs };
}

/** Whether the first token opens a bracket that the last one closes. */
function isEnclosed(tokens: Tokens): boolean {
  let depth = 0;
  const closed = tokens.findIndex((token) => {
    depth += depthChange(token);
    return depth <= 0;
  });
  return closed > 0 && closed === tokens.length - 1;
}

/** An item with ± is two. */
function members(tokens: Tokens): Value[] {
  if (!tokens.some(({ text }) => text === "±" || text === "∓") || (isEnclosed(tokens) && tokens[0]!.text.endsWith("{")))
    return [readItem(tokens)];
  const choose = (plus: string, minus: string) =>
    readItem(tokens.map((token) => (token.text === plus ? sign("+") : token.text === minus ? sign("-") : token)));
  return [choose("±", "∓"), choose("∓", "±")];
}

const rangeOf = (value: Value) => (value.kind === "relation" ? value.solved?.value : undefined);

function readList(tokens: Tokens): Value {
  const unbroken = tokens.filter(({ text }, i) => text !== "," || !["and", "or"].includes(tokens[i + 1]?.text ?? ""));
  const { parts, signs } = split(unbroken, [",", ";", "and", "or"]);
  const items = parts.flatMap(members);
  if (items.length === 1) return items[0]!;
  const areRanges = parts.every((part) => part.some(({ text }) => "<≤>≥".includes(text))) && items.every(rangeOf);
  if (areRanges && signs.every((each) => each === "or"))
    return { kind: "union", items: items.map((it) => rangeOf(it)!) };
  const isSequence = items.length === parts.length && signs.every((each) => each === ",");
  return { kind: "list", items, form: isSequence ? "sequence" : "options" };
}

/** "x", "AB", "f(x)", "\angle A" or "(x, y)". */
function nameOf(tokens: Tokens): string | undefined {
  const shape = tokens.map(({ kind, text }) => (kind === "letter" ? (/^[A-Z]/.test(text) ? "A" : "a") : text)).join("");
  return /^(?:a|(?:a?\\angle)?A+|[aA](?:\^\{-1\})?\((?:[aA]|-?\d+)\)|\([aA](?:,[aA])+\))$/.test(shape)
    ? spelling(tokens)
    : undefined;
}

function balanceOf(left: Tokens, relation: string, right: Tokens): Relation["balance"] {
  const difference = orNull(() => readFormula([...left, sign("-"), sign("("), ...right, sign(")")]));
  return difference ? { sign: relation, difference } : undefined;
}

/** A chain such as "x = 30 + 12 = 42" says what its last exact side says. */
function readEquation(sides: Token[][], signs: string[]): Value {
  const first = sides[0]!;
  const name = nameOf(first);
  const exact = signs.indexOf("≈", name ? 1 : 0);
  const last = sides.at(exact)!;
  if (!hasLetter(first)) {
    if (nameOf(last) && sides.length === 2) return readEquation([last, first], signs);
    const areTwoNumbers = first.length === 1 && last.length === 1 && Number(first[0]!.text) !== Number(last[0]!.text);
    if (areTwoNumbers) throw new Unreadable();
    if (!hasLetter(last) || sides.length > 2) return readItem(last);
  }
  const solved = name === undefined ? undefined : { name, value: readItem(last) };
  return { kind: "relation", solved, balance: balanceOf(first, "=", last) };
}

/** "x > 2" and "2 < x ≤ 4" are intervals too. */
function readInequality(sides: Token[][], signs: string[]): Value {
  if (signs.every((each) => each in TURNED))
    return readInequality(sides.toReversed(), signs.map((each) => TURNED[each]!).reverse());
  if (signs.length > 2 || signs.some((each) => each !== "<" && each !== "≤")) throw new Unreadable();
  const balance = signs.length === 1 ? balanceOf(sides[0]!, signs[0]!, sides[1]!) : undefined;
  const at = signs.length === 2 || !hasLetter(sides[0]!) ? 1 : 0;
  const name = nameOf(sides[at]!);
  if (name === undefined) return { kind: "relation", balance };
  const [low, high] = [sides[at - 1], sides[at + 1]];
  const value = interval(
    signs[at - 1] === "≤" ? "[" : "(",
    low ? readItem(low) : infinity(-1),
    high ? readItem(high) : infinity(1),
    signs[at] === "≤" ? "]" : ")",
  );
  return { kind: "relation", solved: { name, value }, balance };
}

function readRelation(sides: Token[][], signs: string[]): Value {
  const [left = [], right = []] = sides;
  if (sides.some((side) => side.length === 0)) throw new Unreadable();
  if (signs.every((each) => each === "=" || each === "≈")) return readEquation(sides, signs);
  if (signs.join() === "≠") return { kind: "relation", balance: balanceOf(left, "≠", right) };
  if (signs.join() !== "∈") return readInequality(sides, signs);
  const name = nameOf(left);
  return { kind: "relation", solved: name === undefined ? undefined : { name, value: readItem(right) } };
}

/** An interval without some of its inner points, which are given in rising order, is a union. */
function readDifference([whole = [], points = [], more]: Token[][]): Value {
  const [from, taken] = [readItem(whole), readItem(points)];
  if (more || from.kind !== "tuple" || from.items.length !== 2 || taken.kind !== "list") throw new Unreadable();
  const ends = [from.items[0]!, ...taken.items, from.items[1]!];
  const items = ends
    .slice(1)
    .map((high, i) =>
      interval(i === 0 ? from.brackets[0]! : "(", ends[i]!, high, i === ends.length - 2 ? from.brackets[1]! : ")"),
    );
  return { kind: "union", items };
}

function readMatrix(inside: Tokens): Value {
  const rows = split(inside, ["\\\\"])
    .parts.filter((row) => row.length > 0)
    .map((row) => split(row, ["&"]).parts);
  const columns = rows[0]?.length;
  if (columns === undefined || rows.some((row) => row.length !== columns)) throw new Unreadable();
  return { kind: "matrix", columns, items: rows.flat().map(readItem) };
}

function readEnclosed(tokens: Tokens): Value {
  const brackets = tokens[0]!.text + tokens.at(-1)!.text;
  const inside = tokens.slice(1, -1);
  if (brackets === "\\begin{matrix}\\end{matrix}") return readMatrix(inside);
  const { parts } = split(inside, [","]);
  if (brackets === "\\{\\}" || (brackets === "{}" && parts.length > 1))
    return { kind: "list", form: "set", items: inside.length === 0 ? [] : parts.flatMap(members) };
  if (parts.length === 1 && ["()", "[]", "{}"].includes(brackets)) return readList(inside);
  if (parts.length === 1 || !/^(?:[([][)\]]|⟨⟩)$/.test(brackets)) throw new Unreadable();
  const items = parts.map(readItem);
  if (brackets !== "[]" || !items.every((row): row is Tuple => row.kind === "tuple" && row.brackets === "[]"))
    return { kind: "tuple", brackets: brackets === "⟨⟩" ? "()" : brackets, items };
  const columns = items[0]!.items.length;
  if (items.some((row) => row.items.length !== columns)) throw new Unreadable();
  return { kind: "matrix", columns, items: items.flatMap((row) => row.items) };
}

function readItem(tokens: Tokens): Value {
  const relation = split(tokens, RELATIONS);
  if (relation.signs.length > 0) return readRelation(relation.parts, relation.signs);
  const union = split(tokens, ["∪"]).parts;
  if (union.length > 1) return { kind: "union", items: union.map(readItem) };
  const difference = split(tokens, ["∖"]).parts;
  if (difference.length > 1) return readDifference(difference);
  if (isEnclosed(tokens)) return readEnclosed(tokens);
  const text = spelling(tokens);
  if (/^(?:[-+] )?∞$/.test(text)) return infinity(text.startsWith("-") ? -1 : 1);
  if (text === "ℝ") return interval("(", infinity(-1), infinity(1), ")");
  return text === "∅" ? { kind: "list", form: "set", items: [] } : readFormula(tokens);
}

/** The value that all of the tokens make. Null if any of them is not understood. */
export function readValue(tokens: Tokens): Value | null {
  return tokens.length > MOST_TOKENS ? null : orNull(() => readList(tokens));
}
