/** What the benchmark makes once and keeps: models, converted copies, and the peers' best settings. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readJsonFile, replaceFolder } from "#dist/support/files.js";
import { devCache } from "../test/live/setup.js";

/** The folder that `fill` has written for `key`, a JSON value that holds all that its content depends on. */
export async function cachedFolder(kind, key, fill) {
  const digest = createHash("sha256").update(JSON.stringify(key)).digest("hex");
  const dir = devCache("bench", `${kind}-${digest.slice(0, 16)}`);
  if (!existsSync(dir)) await replaceFolder(dir, fill);
  return dir;
}

export async function cachedValue(kind, key, find) {
  const file = (dir) => join(dir, "value.json");
  const dir = await cachedFolder(kind, key, async (empty) => writeFile(file(empty), JSON.stringify(await find())));
  return readJsonFile(file(dir));
}
