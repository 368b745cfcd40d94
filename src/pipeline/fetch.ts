import type { ConfigInput } from "./config.js";
import { parseConfig } from "./config-file.js";
import type { Observer } from "./observer.js";
import { openModelFiles } from "./setup.js";
import { dataOf } from "./task.js";

/** Downloads the model and the data that a config needs, for a node with no network. */
export async function fetchInputs(
  input: ConfigInput,
  { observer = {} }: { observer?: Observer } = {},
): Promise<{ modelDir: string }> {
  const config = parseConfig(input);
  await dataOf(config, observer);
  const { dir } = await openModelFiles(config.model.base_model, observer);
  return { modelDir: dir };
}
