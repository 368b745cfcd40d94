/**
 * Rules for the values that fit a JSON Schema. The library's own translation passes over keywords, and lets strings hold
 * what JSON forbids. These rules take only values that fit, though not all of them: an object has its declared keys in
 * their order, and no others.
 */
import { patternsOf } from "./formats.js";
import {
  Document,
  given,
  type Keywords,
  keysOf,
  keywordsFor,
  propertyOf,
  type Type,
  typeOf,
  typesOf,
  valuesOf,
} from "./keywords.js";
import { anyNumber, numberWithin } from "./numbers.js";
import { either, literal, NOTHING, type Rules, Unsupported } from "./rules.js";
import { type Quoting, stringRule } from "./strings.js";

/** How a value is written. */
export interface Style {
  quoting: Quoting;
  /** A pattern that its strings must match, if it is one. */
  pattern?: string;
  /** Whether its JSON may have line ends and indentation. */
  indents: boolean;
  /** Whether a value of another schema may begin here in the same way. */
  isContested?: boolean;
}

/** How an object's entries are written, and what stands between two. */
export interface Entries {
  between: string;
  isSorted?: boolean;
  /** Undefined if no value fits `schemas`. A `key` that is absent may be any. */
  entry(key: string | undefined, schemas: unknown[]): string | undefined;
}

/** Where a number's format sets its range. */
const NUMBER_FORMATS: Record<string, Keywords> = {
  int32: { minimum: -(2 ** 31), maximum: 2 ** 31 - 1, type: "integer" },
  int64: { type: "integer" },
};

export const jsonQuoting = (forbidden: readonly string[] = []): Quoting => ({
  open: '"',
  close: '"',
  escapes: true,
  forbidden,
});

/** Each pair of choices is compared, and unions that apply to one value multiply. */
const MOST_CHOICES = { each: 256, together: 2000 };

const STRING = { type: "string" };

const isEmpty = (all: Keywords[]) => typesOf(all).length === 0 || valuesOf(all)?.length === 0;

const defined = (choices: (string | undefined)[]) => choices.filter((choice) => choice !== undefined);

export class Values {
  readonly #document: Document;
  readonly #name: string;
  #choices = 0;

  /** `name` tells this schema's rules from those of the others in the grammar. */
  constructor(
    private readonly rules: Rules,
    root: unknown,
    name: string,
  ) {
    this.#document = new Document(root);
    this.#name = name;
  }

  /** A value that fits all of `schemas`, or undefined if their types or lists of values leave none. */
  value(schemas: readonly unknown[], style: Style, chosen: readonly object[] = []): string | undefined {
    const all = this.#document.gather(schemas);
    if (isEmpty(all)) return undefined;
    const place = all.length > 0 ? `${this.#name} ${this.#document.keyOf(all)} ${this.#document.keyOf(chosen)}` : "any";
    return this.rules.named(`${place} ${JSON.stringify(style)}`, () => {
      const keyword = (["anyOf", "oneOf"] as const).find((key) =>
        given(all, key).some((list) => !chosen.includes(list)),
      );
      if (keyword) return this.#union(all, keyword, style, chosen);
      const values = valuesOf(all);
      if (values) return this.#listed(all, values, style);
      // A schema with no type means the one that its keywords are about.
      const allowed = typesOf(all).filter((type, _, types) => type !== "integer" || !types.includes("number"));
      const meant = given(all, "type").length > 0 ? [] : allowed.filter((type) => keywordsFor(all, type).length > 0);
      return either((meant.length > 0 ? meant : allowed).map((type) => this.#ofType(all, type, style)));
    });
  }

  /** The entries of an object that fits `schemas`, with nothing around them. */
  entries(schemas: readonly unknown[], form: Entries): string {
    const all = this.#document.gather(schemas);
    const keyword = ["anyOf", "oneOf", "enum", "const"].find((key) => all.some((each) => key in each));
    if (keyword) throw this.#document.refusal(all, [keyword], "is not supported at the top of this model's tool calls");
    return this.#entries(all, form);
  }

  #union(all: Keywords[], keyword: "anyOf" | "oneOf", style: Style, chosen: readonly object[]): string {
    const list = given(all, keyword).find((each) => !chosen.includes(each))!;
    this.#choices += list.length;
    if (list.length > MOST_CHOICES.each || this.#choices > MOST_CHOICES.together) {
      const most = `${MOST_CHOICES.each} choices, and a schema to ${MOST_CHOICES.together} in all their combinations`;
      throw this.#document.refusal(all, [keyword], `is limited to ${most}`);
    }
    const branches = list.map((branch) => this.#document.gather([...all, branch]));
    const areApart = (byFirstKey: boolean) =>
      branches.every((a, i) => branches.slice(0, i).every((b) => this.#areApart(a, b, byFirstKey)));
    if (keyword === "oneOf" && !areApart(false)) {
      throw this.#document.refusal(all, [keyword], 'needs choices that differ in type or in a constant. Use "anyOf"');
    }
    const inner = { ...style, isContested: style.isContested || !areApart(true) };
    const choices = defined(branches.map((branch) => this.value(branch, inner, [...chosen, list])));
    if (choices.length === 0) throw this.#document.refusal(all, [keyword], "leaves no value that fits");
    return either(choices);
  }

  /** Whether it is plain that no value fits both. With `byFirstKey`, an object must show by its first entry which it fits. */
  #areApart(a: Keywords[], b: Keywords[], byFirstKey: boolean): boolean {
    if (isEmpty([...a, ...b])) return true;
    if (typesOf([...a, ...b]).some((type) => type !== "object")) return false;
    const keysIn = (all: Keywords[]) =>
      keysOf(all).filter((key, i) => (i === 0 || !byFirstKey) && given(all, "required").flat().includes(key));
    const valuesAt = (key: string) => this.#document.gather(propertyOf([...a, ...b], key));
    const [inA, inB] = [keysIn(a), keysIn(b)];
    if (byFirstKey) return inA.length > 0 && inB.length > 0 && (inA[0] !== inB[0] || isEmpty(valuesAt(inA[0]!)));
    return [...inA, ...inB].some((key) => isEmpty(valuesAt(key)));
  }

  #listed(all: Keywords[], values: unknown[], { quoting, pattern }: Style): string {
    const list = given(all, "enum").length > 0 ? "enum" : "const";
    const written = values.map((value) => {
      const [other] = keywordsFor(all, typeOf(value));
      if (other) throw this.#document.refusal(all, [list, other], "is not supported");
      const isRaw = typeof value === "string" && !quoting.escapes;
      const text = isRaw ? value : JSON.stringify(value);
      if (
        quoting.forbidden.some((mark) => text.includes(mark)) ||
        (isRaw && pattern && !new RegExp(pattern, "u").test(text))
      ) {
        throw this.#document.refusal(all, [list], "has a value that this model's tool calls cannot hold");
      }
      return isRaw ? quoting.open + text + quoting.close : text + this.#ending(quoting);
    });
    return either(written.map(literal));
  }

  /** Where strings have no opening quote, what closes them closes any value. */
  #ending({ open, close }: Quoting): string {
    return open === "" ? close : "";
  }

  #ofType(all: Keywords[], type: Type, style: Style): string {
    if (type === "string") return this.#string(all, style);
    const inner = {
      quoting: jsonQuoting(style.quoting.forbidden),
      indents: style.indents,
      isContested: style.isContested,
    };
    const rule = {
      object: () => this.#object(all, inner),
      array: () => this.#array(all, inner),
      number: () => this.#number(all, false),
      integer: () => this.#number(all, true),
      boolean: () => '("true" | "false")',
      null: () => '"null"',
    }[type]();
    return `${rule} ${literal(this.#ending(style.quoting))}`;
  }

  #string(all: Keywords[], { quoting, pattern, isContested }: Style): string {
    const own = given(all, "pattern");
    const formats = given(all, "format").flatMap((format) => {
      // zod gives the formats of its own making a pattern that says it all.
      const patterns = patternsOf(format) ?? (own.length > 0 ? [] : undefined);
      if (!patterns) throw this.#document.refusal(all, ["format"], `cannot be ${JSON.stringify(format.slice(0, 60))}`);
      return patterns;
    });
    const patterns = [...own, ...formats, ...(pattern ? [pattern] : [])];
    const limits = {
      patterns,
      min: Math.max(0, ...given(all, "minLength")),
      max: Math.min(...given(all, "maxLength")),
    };
    try {
      return stringRule(this.rules, limits, quoting, isContested);
    } catch (error) {
      const keywords = keywordsFor(all, "string");
      if (!(error instanceof Unsupported)) throw error;
      throw this.#document.refusal(all, keywords.length > 0 ? keywords : ["type"], error.message);
    }
  }

  #number(own: Keywords[], isWhole: boolean): string {
    const all = [
      ...own,
      ...given(own, "format").flatMap((name) => (Object.hasOwn(NUMBER_FORMATS, name) ? NUMBER_FORMATS[name]! : [])),
    ];
    const bounds = (key: "minimum" | "maximum", other: "exclusiveMinimum" | "exclusiveMaximum") => [
      ...given(all, key).map((value) => ({ value, isExclusive: false })),
      ...given(all, other).map((value) => ({ value, isExclusive: true })),
    ];
    const [lower, upper] = [bounds("minimum", "exclusiveMinimum"), bounds("maximum", "exclusiveMaximum")];
    const whole = isWhole || !typesOf(all).includes("number");
    if (!whole && lower.length + upper.length === 0) return anyNumber(this.rules);
    const rule = numberWithin(this.rules, lower, upper, whole);
    if (!rule) throw this.#document.refusal(all, keywordsFor(all, "number"), "leaves no number that fits");
    return rule;
  }

  #blank({ indents }: Style): string {
    return this.rules.named(`blank ${indents}`, () => `${NOTHING} | " "${indents ? ' | "\\n" [ \\t]{0,40}' : ""}`);
  }

  #array(all: Keywords[], style: Style): string {
    const shapes = all.map(({ items, prefixItems, additionalItems }) =>
      Array.isArray(items) ? { first: items, rest: additionalItems } : { first: prefixItems ?? [], rest: items },
    );
    const itemAt = (i: number) =>
      this.value(
        shapes.flatMap(({ first, rest }) => first[i] ?? rest ?? []),
        style,
      );
    const [min, blank] = [Math.max(0, ...given(all, "minItems")), this.#blank(style)];
    const [max, listed] = [
      Math.min(...given(all, "maxItems")),
      Math.max(1, ...shapes.map(({ first }) => first.length)),
    ];
    const from = (i: number): string => {
      const item = i < max ? itemAt(i) : undefined;
      if (!item && i < min) throw this.#document.refusal(all, ["minItems"], "leaves no array that fits");
      if (!item) return NOTHING;
      const next = `${i > 0 ? '"," ' : ""}${blank} ${item}`;
      if (i < listed) return `(${next} ${from(i + 1)})${i < min ? "" : "?"}`;
      return `(${next}){${Math.max(0, min - i)},${max < 2 ** 30 ? max - i : ""}}`;
    };
    if (min > Math.min(max, 2 ** 20)) throw this.#document.refusal(all, ["minItems"], "leaves no array that fits");
    return `"[" ${from(0)} ${blank} "]"`;
  }

  #object(all: Keywords[], style: Style): string {
    const blank = this.#blank(style);
    const entry: Entries["entry"] = (key, schemas) => {
      const names = [STRING, ...given(all, "propertyNames")];
      const name = key === undefined ? this.value(names, style) : literal(JSON.stringify(key));
      const value = name && this.value(schemas, style);
      return value && `${name} ":" " "? ${value}`;
    };
    return `"{" ${blank} ${this.#entries(all, { between: `"," ${blank}`, entry })} ${blank} "}"`;
  }

  #entries(all: Keywords[], { between, isSorted, entry }: Entries): string {
    const [keys, required] = [keysOf(all), new Set(given(all, "required").flat())];
    if (
      keys.length === 0 &&
      (given(all, "properties").length === 0 || given(all, "additionalProperties").some(Boolean))
    ) {
      const any = entry(undefined, given(all, "additionalProperties"));
      return any ? `(${any} (${between} ${any})*)?` : NOTHING;
    }
    const names = this.#document.gather(given(all, "propertyNames"));
    if (keywordsFor(names, "string").length > 0 || names.some((each) => each.anyOf ?? each.oneOf)) {
      throw this.#document.refusal(all, ["propertyNames"], 'beside named properties must be an "enum"');
    }
    if (isSorted) keys.sort((a, b) => (a.toLowerCase() < b.toLowerCase() ? -1 : 1));
    // From the last key back: the entries from each key on, of which there is one at least, and whether there may be none.
    let [rest, mayEnd]: [string | undefined, boolean] = [undefined, true];
    for (const key of keys.toReversed()) {
      const rule = valuesOf([...names, { const: key }])!.length > 0 && entry(key, propertyOf(all, key));
      if (!rule && required.has(key))
        throw this.#document.refusal(all, ["required"], `has "${key}", which no value fits`);
      if (!rule) continue;
      const more: string = rest
        ? ` (${between} ${rest})${mayEnd ? "?" : ""}${required.has(key) ? "" : ` | ${rest}`}`
        : "";
      rest = this.rules.named(rule + more, () => rule + more);
      mayEnd &&= !required.has(key);
    }
    return rest ? `(${rest})${mayEnd ? "?" : ""}` : NOTHING;
  }
}
