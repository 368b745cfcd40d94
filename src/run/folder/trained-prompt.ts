/** Finds the prompt settings that a model was trained with. */
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { promptSettings } from "../../data/prompt.js";
import { isExport } from "../../engine/model/files/text-files.js";
import type { PromptDefaults } from "../../engine/text/template.js";
import { readJsonFile } from "../../support/files.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { systemOf } from "../commands/export.js";
import { readRunResults } from "../commands/report.js";

/** The run that a stage's adapter or a checkpoint is in, or that a link to one leads into. */
function runOf(adapter: string): string | undefined {
  const places = existsSync(adapter) ? [realpathSync(adapter), adapter] : [];
  const folders = places.flatMap((place) => ["..", "../../.."].map((up) => join(place, up)));
  return folders.find((dir) =>
    ["results.json", "config.json", "log.jsonl"].every((name) => existsSync(join(dir, name))),
  );
}

/** Those of the adapter's run, if it is in one. Otherwise they are the `exported` ones, which came with the files. */
export async function trainedPrompt(
  exported: PromptDefaults,
  adapter: string | undefined,
  observer: Observer,
): Promise<PromptDefaults> {
  const run = adapter === undefined || (await isExport(adapter)) ? undefined : runOf(adapter);
  if (run === undefined) return exported;
  const path = join(run, "config.json");
  const stored = await readJsonFile(path);
  const { thinking } = validated(z.object({ prompt: promptSettings }), stored, path).prompt;
  return { system: await systemOf(run, await readRunResults(run, "serve"), stored, observer), thinking };
}
