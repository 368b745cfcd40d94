import type { Split } from "../data/problem.js";
import type { DataSource, LoadOptions } from "../data/sources.js";
import { InputError, messageOf } from "../support/errors.js";
import { readByDefault, readSource } from "../tasks/load.js";

/** `text` as it speaks of a command's settings, `key` and `columns`, and not of a config's keys. */
export const inOwnTerms = (text: string, key: string): string =>
  text.replace(/^data\.(?:train|test)(?= )/, key).replaceAll("data.columns", "columns");

export const failureInOwnTerms = (error: unknown, key: string): unknown =>
  error instanceof InputError ? new InputError(inOwnTerms(messageOf(error), key)) : error;

/** Every row of a source that a command's setting `key` names, each with its flaw if it has one. */
export async function readNamedSource(source: DataSource, split: Split, key: string, options: LoadOptions) {
  try {
    const { problems, flawOf } = await readSource(source, split, options);
    return problems
      .map(readByDefault)
      .map((each) => ({ ...each, origin: inOwnTerms(each.origin, key), flaw: flawOf(each) }));
  } catch (error) {
    throw failureInOwnTerms(error, key);
  }
}
