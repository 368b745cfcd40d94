/**
 * Infers whether a completion works with the question's quantities: with all that are needed, and with no others.
 *
 * A quantity is never seen as ignored if the question only implies it, like the days of a week, or if the completion
 * uses its value for something else.
 */
import type { Quantity } from "./quantities.js";
import { constantsFor } from "./units.js";

/** A text and its quantities. */
export interface Counted {
  text: string;
  quantities: Quantity[];
}

/** Which values a completion makes use of, and the first operand that comes from nowhere. */
interface Trace {
  used: Set<number>;
  invented: Quantity | undefined;
}

/** The most numbers that are tried as the makings of a step done in the head. It keeps the time linear. */
const MOST_SOURCES = 8;

const isWorkedWith = ({ role }: Quantity) => role === "operand" || role === "term";

/** Two of `sources` that give `value` in one step. */
function makingsOf(value: number, sources: readonly Quantity[]): [Quantity, Quantity] | undefined {
  const gives = (x: number, y: number) =>
    [x + y, x - y, x * y, x / y].some((result) => Math.abs(result - value) < 1e-9 * Math.abs(value));
  for (const a of sources) {
    const b = sources.find((b) => b !== a && a.forms.some((x) => b.forms.some((y) => gives(x, y))));
    if (b) return [a, b];
  }
  return undefined;
}

/**
 * Follows a completion's numbers in order. One that is not known yet may have been worked out in the head, from others
 * on its line or the line before. If the reference has it too, or there is no reference, the question's count as well.
 */
function trace(completion: Counted, question: Counted, reference: Counted | undefined): Trace {
  const known = new Set(question.quantities.flatMap(({ forms }) => forms));
  const constants = constantsFor(`${question.text}\n${completion.text}`);
  const inReference = new Set(reference?.quantities.map(({ value }) => value));
  const used = new Set<number>();
  let invented: Quantity | undefined;
  let latest: Quantity[] = [];
  let end = 0;
  for (const quantity of completion.quantities) {
    if (completion.text.slice(end, quantity.start).includes("\n")) latest = latest.slice(-1);
    end = quantity.end;
    const { value, forms, role } = quantity;
    if (isWorkedWith(quantity)) for (const form of forms) used.add(form);
    let isExplained = role === "result" || role === "term" || forms.some((form) => known.has(form));
    if (!isExplained && !constants.has(value)) {
      const isPlausible = !reference || inReference.has(value);
      const makings =
        makingsOf(value, latest) ??
        (isPlausible ? makingsOf(value, [...latest, ...question.quantities.slice(0, MOST_SOURCES)]) : undefined);
      for (const making of makings ?? []) for (const form of making.forms) used.add(form);
      isExplained = makings !== undefined || inReference.has(value);
      if (!isExplained && role === "operand") invented ??= quantity;
    }
    if (isExplained) for (const form of forms) known.add(form);
    latest = [...latest.filter((other) => other.value !== value).slice(1 - MOST_SOURCES), quantity];
  }
  return { used, invented };
}

/** Doubling is often written as "5 + 5". */
function doubles({ quantities }: Counted): boolean {
  return quantities.some(({ value, role }, i) => {
    const next = quantities[i + 1];
    return role === "operand" && next?.role === "operand" && next.value === value;
  });
}

export interface Misreading {
  /** The first quantity of the question that the reference calculates with and the completion does not. */
  ignored: Quantity | undefined;
  /** The first number that the completion calculates with, and that is neither given, a constant, nor worked out. */
  invented: Quantity | undefined;
}

export function misreadingOf(completion: Counted, question: Counted, reference: Counted | undefined): Misreading {
  const { used, invented } = trace(completion, question, reference);
  const needed = new Set(reference?.quantities.filter(isWorkedWith).map(({ value }) => value));
  // Where nothing is written as arithmetic, a mention is all that can be asked for.
  if (!completion.quantities.some(isWorkedWith)) {
    for (const form of completion.quantities.flatMap(({ forms }) => forms)) used.add(form);
  }
  const isDoubled = doubles(completion);
  const ignored = question.quantities.find(
    ({ value, forms, text }) =>
      value !== 1 &&
      forms.some((form) => needed.has(form)) &&
      !forms.some((form) => used.has(form)) &&
      !(isDoubled && /^(?:two|twice|double)/i.test(text)),
  );
  return { ignored, invented };
}
