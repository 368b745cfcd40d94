/** The quick start's one-step word problems. They are the same in every run. */

import type { Row, SourceRow, Split } from "../../data/problem.js";
import { shuffled } from "../../support/random.js";

type Operator = "+" | "-" | "*" | "/";
type Wording = (words: { name: string; things: string; a: number; b: number }) => string;

const TEMPLATES: readonly (readonly [Operator, Wording])[] = [
  [
    "+",
    ({ name, things, a, b }) =>
      `${name} has ${a} ${things} and buys ${b} more. How many ${things} does ${name} have now?`,
  ],
  [
    "+",
    ({ name, things, a, b }) =>
      `${name} counts ${a} red ${things} and ${b} blue ${things}. How many ${things} are there in all?`,
  ],
  [
    "+",
    ({ name, things, a, b }) =>
      `${name} finds ${a} ${things} on Monday and ${b} on Tuesday. How many ${things} is that altogether?`,
  ],
  [
    "-",
    ({ name, things, a, b }) => `${name} has ${a} ${things} and gives ${b} to a friend. How many ${things} are left?`,
  ],
  [
    "-",
    ({ name, things, a, b }) =>
      `There are ${a} ${things} on a table, and ${name} takes ${b}. How many ${things} remain?`,
  ],
  [
    "-",
    ({ name, things, a, b }) =>
      `${name} has ${a} ${things}. A friend has ${b} fewer. How many ${things} does the friend have?`,
  ],
  [
    "*",
    ({ name, things, a, b }) =>
      `${name} has ${a} boxes with ${b} ${things} in each. How many ${things} does ${name} have?`,
  ],
  [
    "*",
    ({ name, things, a, b }) => `${name} buys ${a} ${things} for ${b} dollars each. How many dollars does ${name} pay?`,
  ],
  [
    "/",
    ({ name, things, a, b }) =>
      `${name} shares ${a} ${things} equally among ${b} friends. How many ${things} does each friend get?`,
  ],
  ["/", ({ name, things, a, b }) => `${name} packs ${a} ${things} into bags of ${b}. How many bags does ${name} fill?`],
];

const NAMES = ["Anna", "Ben", "Carlos", "Dana", "Emma", "Hugo", "Kim", "Leo", "Maya", "Omar", "Sara", "Tom"];
const THINGS = ["apples", "balloons", "books", "buttons", "cards", "cups", "marbles", "pencils", "stamps", "stickers"];

/**
 * From two numbers of 2 to `largest`, each operation makes `[a, b, result]`. Subtraction stays within 10: a small model
 * cannot borrow, so it would earn nothing by choosing the right operation.
 */
const OPERATIONS: Readonly<
  Record<Operator, { largest: number; make(x: number, y: number): [number, number, number] }>
> = {
  "+": { largest: 9, make: (x, y) => [x, y, x + y] },
  "-": { largest: 5, make: (x, y) => [x + y, y, x] },
  "*": { largest: 9, make: (x, y) => [x, y, x * y] },
  "/": { largest: 9, make: (x, y) => [x * y, y, x] },
};

const PER_TEMPLATE: Readonly<Record<Split, number>> = { train: 150, test: 40 };

/** A fifth of each template's number pairs is kept for the test split, so no test problem is a renamed training one. */
function templateRows([operator, wording]: (typeof TEMPLATES)[number], template: number, split: Split): Row[] {
  const { largest, make } = OPERATIONS[operator];
  const small = Array.from({ length: largest - 1 }, (_, i) => i + 2);
  const all = shuffled(
    small.flatMap((x) => small.map((y) => make(x, y))),
    ["arithmetic", template],
  );
  const sums = all.filter((_, i) => (i % 5 === 0) === (split === "test"));
  const casts = NAMES.flatMap((name) => THINGS.map((things) => ({ name, things })));
  const castsOf = (sum: number) => shuffled(casts, ["arithmetic", template, split, sum]);
  return Array.from({ length: PER_TEMPLATE[split] }, (_, i) => {
    const [a, b, result] = sums[i % sums.length]!;
    const cast = castsOf(i % sums.length)[Math.floor(i / sums.length)]!;
    return { question: wording({ ...cast, a, b }), answer: `${a} ${operator} ${b} = ${result}\n#### ${result}` };
  });
}

/** The templates take turns, so the first rows of a split are a fair sample of it. */
export function arithmeticRows(split: Split): SourceRow[] {
  const rows = TEMPLATES.map((template, index) => templateRows(template, index, split));
  return Array.from({ length: PER_TEMPLATE[split] * rows.length }, (_, i) => ({
    row: rows[i % rows.length]![Math.floor(i / rows.length)]!,
    origin: `arithmetic ${split} row ${i + 1}`,
  }));
}
