import { openForSampling } from "../../chat/local-model.js";
import { isLocalJudge } from "../../scoring/judges/settings.js";
import { isJudged } from "../../scoring/settings.js";
import type { Observer } from "../../support/observer.js";
import { openBaseModel } from "../base-model.js";
import type { ConfigInput } from "../config/config.js";
import { parseConfig } from "../config/file.js";
import { pairsOf } from "../pairs.js";
import { dataOf } from "../task.js";

/** Downloads the model, the judges, the teacher and the data that a config needs, for a node with no network. */
export async function fetchInputs(
  input: ConfigInput,
  { observer = {} }: { observer?: Observer } = {},
): Promise<{ modelDir: string }> {
  const config = parseConfig(input);
  await pairsOf(config, await dataOf(config, observer), observer);
  for (const { judge } of config.rewards.filter(isJudged))
    if (isLocalJudge(judge)) await openForSampling({ model: judge.model! }, observer);
  const { teacher } = config;
  if (teacher && !teacher.endpoint) await openForSampling({ model: teacher.model! }, observer);
  const { dir } = await openBaseModel(config, observer);
  return { modelDir: dir };
}
