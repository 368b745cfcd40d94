export interface ExactOptions {
  /** True by default. */
  caseSensitive?: boolean;
}

/** One reference, or several of which the best counts. */
export type References = string | readonly string[];

export const listOf = (references: References) => (typeof references === "string" ? [references] : references);

/** Whether a text is a reference. Outer blanks, the kind of line end and how an accent is encoded do not count. */
export function exactMatch(text: string, references: References, { caseSensitive = true }: ExactOptions = {}): boolean {
  const plain = (each: string) =>
    (caseSensitive ? each : each.toLowerCase()).trim().replaceAll("\r\n", "\n").normalize();
  const given = plain(text);
  return listOf(references).some((reference) => plain(reference) === given);
}
