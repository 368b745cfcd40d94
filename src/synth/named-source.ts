import type { Split } from "../data/problem.js";
import type { DataSource, LoadOptions } from "../data/sources.js";
import { InputError, messageOf } from "../support/errors.js";
import { readByDefault, readSource } from "../tasks/load.js";

/**
 * Every row of a source that a command's setting `key` names, each with its flaw if it has one. Messages speak of that
 * key and of `columns`, and not of a config's keys.
 */
export async function readNamedSource(source: DataSource, split: Split, key: string, options: LoadOptions) {
  const own = (text: string) => text.replace(/^data\.(?:train|test)(?= )/, key).replaceAll("data.columns", "columns");
  try {
    const { problems, flawOf } = await readSource(source, split, options);
    return problems.map(readByDefault).map((each) => ({ ...each, origin: own(each.origin), flaw: flawOf(each) }));
  } catch (error) {
    throw error instanceof InputError ? new InputError(own(messageOf(error))) : error;
  }
}
