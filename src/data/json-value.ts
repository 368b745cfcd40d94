/** The value of a JSON text, or undefined if it is not JSON. */
export function parseJson(text: string): { value: unknown } | undefined {
  try {
    return { value: JSON.parse(text) };
  } catch {
    return undefined;
  }
}

/** Rows from code may hold BigInts, which JSON lacks. */
export function plainJson(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value ?? null, (_, item) => (typeof item === "bigint" ? Number(item) : item)));
}

/** A JSON value without the keys whose value is null, at any depth. Those named in `kept` stay. */
export function withoutPadding(value: unknown, kept: readonly string[] = []): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => withoutPadding(item, kept));
  const entries = Object.entries(value).filter(([key, item]) => item !== null || kept.includes(key));
  return Object.fromEntries(entries.map(([key, item]) => [key, withoutPadding(item, kept)]));
}
