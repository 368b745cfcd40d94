/** Reads a JSON Schema. What a value must fit is a list of schemas, so `$ref` and `allOf` only make the list longer. */
import { unescape as unescapeUri } from "node:querystring";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { Unsupported } from "./rules.js";

const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"] as const;
export type Type = (typeof TYPES)[number];

const count = z.int().nonnegative();
const schema = z.union([z.boolean(), z.looseObject({})]);
const schemas = z.array(schema).min(1);

/** The keywords that are enforced, by the type that they bear on. */
const KEYWORDS = {
  any: {
    type: z.union([z.enum(TYPES), z.array(z.enum(TYPES))]),
    nullable: z.boolean(),
    enum: z.array(z.unknown()),
    const: z.unknown(),
    $ref: z.string(),
    allOf: schemas,
    anyOf: schemas,
    oneOf: schemas,
  },
  object: {
    properties: z.record(z.string(), schema),
    required: z.array(z.string()),
    additionalProperties: schema,
    propertyNames: schema,
  },
  array: {
    items: z.union([schema, z.array(schema)]),
    prefixItems: z.array(schema),
    additionalItems: schema,
    minItems: count,
    maxItems: count,
  },
  string: { pattern: z.string(), format: z.string(), minLength: count, maxLength: count },
  number: { minimum: z.number(), maximum: z.number(), exclusiveMinimum: z.number(), exclusiveMaximum: z.number() },
};
const { any, object, array, string, number } = KEYWORDS;
const keywordsSchema = z.object({ ...any, ...object, ...array, ...string, ...number }).partial();

export type Keywords = z.infer<typeof keywordsSchema>;

/** The other keywords that a validator checks. Any further key, such as `description`, asks nothing of a value. */
const REFUSED = (
  "not if then else contains minContains maxContains uniqueItems unevaluatedItems multipleOf minProperties " +
  "maxProperties patternProperties dependencies dependentRequired dependentSchemas unevaluatedProperties " +
  "$dynamicRef $recursiveRef formatMinimum formatMaximum formatExclusiveMinimum formatExclusiveMaximum"
).split(" ");

export const given = <Key extends keyof Keywords>(all: readonly Keywords[], key: Key) =>
  all.flatMap((each) => (each[key] === undefined ? [] : [each[key] as Exclude<Keywords[Key], undefined>]));

export function typeOf(value: unknown): Type {
  if (typeof value === "number") return Number.isInteger(value) ? "integer" : "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : (typeof value as Type);
}

/** The keywords in `all` that bear on values of `type`. */
export function keywordsFor(all: readonly Keywords[], type: Type): string[] {
  const group = KEYWORDS[(type === "integer" ? "number" : type) as keyof typeof KEYWORDS] ?? {};
  return Object.keys(group).filter((key) => all.some((each) => key in each));
}

/** The types that all allow. "number" comes with "integer". */
export function typesOf(all: readonly Keywords[]): Type[] {
  const allows = (
    { type = TYPES as readonly Type[], nullable }: { type?: Type | readonly Type[]; nullable?: boolean },
    one: Type,
  ) => [type, nullable ? "null" : []].flat().some((each) => each === one || (each === "number" && one === "integer"));
  return TYPES.filter((one) => all.every((each) => allows(each, one)));
}

/** The values that all list, if any of them has a list. */
export function valuesOf(all: readonly Keywords[]): unknown[] | undefined {
  const [first, ...others] = [...given(all, "enum"), ...given(all, "const").map((value) => [value])];
  const types = typesOf(all);
  const isListed = (value: unknown) => others.every((list) => list.some((other) => isDeepStrictEqual(other, value)));
  return first?.filter((value) => types.includes(typeOf(value)) && isListed(value));
}

/** What all ask of the property `key`. */
export function propertyOf(all: readonly Keywords[], key: string): unknown[] {
  return all.flatMap(({ properties = {}, additionalProperties = [] }) =>
    Object.hasOwn(properties, key) ? properties[key]! : additionalProperties,
  );
}

/** The keys that are declared or required, in the order in which they are written. */
export function keysOf(all: readonly Keywords[]): string[] {
  return [...new Set([...given(all, "properties").flatMap(Object.keys), ...given(all, "required").flat()])];
}

const NEVER: Keywords = { type: [] };

export class Document {
  readonly #ids = new Map<object, number>();

  constructor(private readonly root: unknown) {}

  /** Equal for lists of the same schemas. */
  keyOf(all: readonly object[]): string {
    for (const each of all) if (!this.#ids.has(each)) this.#ids.set(each, this.#ids.size);
    return all.map((each) => this.#ids.get(each)).join();
  }

  /** `schemas` and all that their `$ref` and `allOf` bring in, checked. */
  gather(schemas: readonly unknown[], all = new Set<Keywords>()): Keywords[] {
    for (const each of schemas) {
      if (each === false) all.add(NEVER);
      if (typeof each === "boolean" || all.has(each as Keywords)) continue;
      const keywords = this.#checked(each);
      all.add(keywords);
      this.gather([...(keywords.$ref === undefined ? [] : [this.#target(keywords)]), ...(keywords.allOf ?? [])], all);
    }
    return [...all];
  }

  /** An error about `keywords`, with the place of the first of `all` that has one of them. */
  refusal(all: readonly object[], keywords: readonly string[], why: string): Unsupported {
    const owner = all.find((each) => keywords.some((keyword) => keyword in each)) ?? all[0];
    const places: [unknown, string][] = [[this.root, "#"]];
    for (const [value, place] of places) {
      if (value === owner)
        return new Unsupported(`${keywords.map((each) => `"${each}"`).join(" with ")} at ${place} ${why}`);
      if (typeof value === "object")
        for (const [key, inner] of Object.entries(value ?? {})) places.push([inner, `${place}/${key}`]);
    }
    return new Unsupported(`"${keywords[0]}" ${why}`);
  }

  #checked(value: unknown): Keywords {
    const { error } = keywordsSchema.safeParse(value);
    const [keyword] = error?.issues[0]?.path ?? [];
    if (error && !keyword) throw new Unsupported("a schema must be an object");
    const keywords = value as Record<string, unknown>;
    if (keyword) {
      const shown = JSON.stringify(keywords[keyword as string]).slice(0, 60);
      throw this.refusal([keywords], [String(keyword)], `cannot be ${shown}`);
    }
    const refused = REFUSED.find((each) => each in keywords && !(each === "uniqueItems" && !keywords[each]));
    if (refused) throw this.refusal([keywords], [refused], "is not supported");
    return keywords;
  }

  #target(keywords: Keywords): unknown {
    const [start, ...path] = keywords.$ref!.split("/");
    let target = start === "#" ? this.root : undefined;
    for (const step of path) {
      const key = unescapeUri(step).replaceAll("~1", "/").replaceAll("~0", "~");
      target = Object.hasOwn(Object(target), key) ? (target as Record<string, unknown>)[key] : undefined;
    }
    if (target === undefined)
      throw this.refusal([keywords], ["$ref"], 'must point into the same schema, as "#/$defs/name" does');
    return target;
  }
}
