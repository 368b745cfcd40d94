/** Whether two values are the same answer. */
import Fraction from "fraction.js";
import { type Formula, orNull } from "./formula.js";
import { divide, isEqual, isReal, multiply, realPart, type Scalar } from "./scalar.js";
import type { List, Relation, Value } from "./value.js";

const ONE = new Fraction(1);
const PERCENT = new Fraction(1, 100);
const ZERO = new Fraction(0);

/** The values of two formulas at the points where both have one. Too few of those prove nothing, and give none. */
function pairs({ values: a }: Formula, { values: b }: Formula): [Scalar, Scalar][] {
  const points = Math.max(a.length, b.length);
  const both = Array.from({ length: points }, (_, i) => [a[i % a.length], b[i % b.length]]).filter(
    (pair): pair is [Scalar, Scalar] => pair.every(Boolean),
  );
  return both.length >= Math.min(points, 2) ? both : [];
}

/** Whether `a` times `aSize` is `b` times `bSize`. */
function agree(a: Formula, b: Formula, aSize: Scalar = ONE, bSize: Scalar = ONE): boolean {
  const sized = (value: Scalar, size: Scalar) => (size === ONE ? value : multiply(value, size));
  const all = pairs(a, b);
  return all.length > 0 && all.every(([x, y]) => orNull(() => isEqual(sized(x, aSize), sized(y, bSize))));
}

/** A unit that only one side has is taken as understood, so 25% is 25, and 0.25 too. */
function sameFormula(reference: Formula, given: Formula): boolean {
  const [a, b] = [reference.unit, given.unit];
  if (a && b) return a.family === b.family && agree(reference, given, a.size, b.size);
  if (b?.family.startsWith("base")) return false;
  const share = ({ unit }: Formula) => (unit?.family === "%" ? PERCENT : ONE);
  return agree(reference, given) || agree(reference, given, share(reference), share(given));
}

const hasVariable = (value: Value): boolean =>
  value.kind === "formula" ? value.values.length > 1 : "items" in value && value.items.some(hasVariable);

/** Relations are the same if one is a multiple of the other. One that solves for a number has to be solved too. */
function sameRelation(reference: Relation, given: Relation): boolean {
  if (reference.solved && reference.solved.name === given.solved?.name)
    return isSame(reference.solved.value, given.solved.value);
  const [a, b] = [reference.balance, given.balance];
  if (!a || a.sign !== b?.sign || (reference.solved && !hasVariable(reference.solved.value))) return false;
  const pair = pairs(a.difference, b.difference).find((both) => !both.some((value) => isEqual(value, ZERO)));
  const ratio = pair && orNull(() => divide(...pair));
  if (!ratio || ("<≤".includes(a.sign) && !(isReal(ratio) && realPart(ratio) > 0))) return false;
  return agree(a.difference, b.difference, ONE, ratio);
}

const inOrder = (a: readonly Value[], b: readonly Value[]) =>
  a.length === b.length && a.every((item, i) => isSame(item, b[i]!));

function inAnyOrder(a: readonly Value[], b: readonly Value[]): boolean {
  const left = [...b];
  return (
    a.length === b.length &&
    a.every((item) => {
      const at = left.findIndex((other) => isSame(item, other));
      return at >= 0 && left.splice(at, 1);
    })
  );
}

/** The coordinates that "1, 2" or "y = 2 and x = 1" gives. */
function coordinates({ items, form }: List): Value[] {
  const names = items.flatMap((item) => (item.kind === "relation" && item.solved ? item.solved.name : []));
  if (names.length === 0) return form === "sequence" ? items : [];
  if (new Set(names).size < items.length) return [];
  const order = /^(?:[xyz]+|[a-d]+)$/.test(names.join("")) ? names.toSorted() : names;
  return order.map((name) => items[names.indexOf(name)]!);
}

const isVector = ({ columns, items }: Extract<Value, { kind: "matrix" }>) => columns === 1 || columns === items.length;

/** Whether `given` answers as `reference` does. Where the two are written differently, the order matters. */
export function isSame(reference: Value, given: Value): boolean {
  if (given.kind === "relation") {
    if (reference.kind === "relation") return sameRelation(reference, given);
    return given.solved !== undefined && isSame(reference, given.solved.value);
  }
  switch (reference.kind) {
    case "formula":
      return given.kind === "formula" && sameFormula(reference, given);
    case "infinity":
      return given.kind === "infinity" && given.sign === reference.sign;
    case "relation":
      return reference.solved !== undefined && isSame(reference.solved.value, given);
    case "list":
      return inAnyOrder(reference.items, given.kind === "list" ? given.items : [given]);
    case "union":
      return given.kind === "union" && inAnyOrder(reference.items, given.items);
    case "matrix":
      if (given.kind === "matrix") return given.columns === reference.columns && inOrder(reference.items, given.items);
      return given.kind === "tuple" && isVector(reference) && /\(\)|\[\]/.test(given.brackets)
        ? inOrder(reference.items, given.items)
        : false;
    case "tuple":
      if (given.kind === "tuple") return given.brackets === reference.brackets && inOrder(reference.items, given.items);
      if (reference.brackets !== "()") return false;
      if (given.kind === "list") return inOrder(reference.items, coordinates(given));
      return given.kind === "matrix" && isVector(given) && inOrder(reference.items, given.items);
  }
}
