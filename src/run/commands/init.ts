import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { withDevice } from "../../chat/setup.js";
import { deviceSettings } from "../../engine/device/open.js";
import { InputError, messageOf } from "../../support/errors.js";
import { errorCode, jsonText, readJsonFile } from "../../support/files.js";
import type { Observer } from "../../support/observer.js";
import { PACKAGE_ROOT } from "../../support/package.js";
import { either } from "../../support/wording.js";

export interface Initialised {
  /** The shipped config that the file is a copy of. */
  recipe: "gsm8k-gpu" | "gsm8k-cpu" | "quick-start";
  device: string;
}

/** The CPU recipe's model and its smallest memory plan fit in this, with room to spare. */
const CPU_RECIPE_BYTES = 4 * 2 ** 30;

/** Writes a config that suits this machine. An existing file is never replaced. */
export async function init(
  file = "config.json",
  { observer = {} }: { observer?: Observer } = {},
): Promise<Initialised> {
  const info = await withDevice(deviceSettings.parse({}), observer, async (device) => device.info);
  const recipe = !info.isHostMemory ? "gsm8k-gpu" : info.freeBytes >= CPU_RECIPE_BYTES ? "gsm8k-cpu" : "quick-start";
  const configs = join(PACKAGE_ROOT, "configs");
  const config = (await readJsonFile(join(configs, `${recipe}.json`))) as object;
  const $schema = relative(dirname(resolve(file)), join(configs, "schema.json"));
  try {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, jsonText({ ...config, $schema }), { flag: "wx" });
  } catch (error) {
    const cause = errorCode(error) === "EEXIST" ? "it exists already" : messageOf(error);
    throw new InputError(`Cannot write ${file}: ${cause}. Name another file${either("", " with --config")}.`);
  }
  return { recipe, device: info.description };
}
