/** Lets a client tell whether two servers that give one name would give the same replies. */
import { createHash } from "node:crypto";
import { join } from "node:path";
import type { OpenModel } from "../chat/open.js";
import { FILES } from "../engine/model/files/names.js";
import { bytesOf } from "../engine/model/files/values.js";
import { hashFiles } from "../support/files.js";

/** Training changes every row of the matrices that it touches, so the first of each stands for gigabytes. */
export async function fingerprintOf({ files, prompt, precision }: OpenModel, adapter?: string): Promise<string> {
  const hash = createHash("sha256").update(JSON.stringify([prompt, precision, files!.givenTemplate?.source]));
  if (adapter !== undefined) hash.update(await hashFiles([join(adapter, FILES.adapterWeights)]));
  if ("graph" in files!) return hash.update(await hashFiles([files.graph, `${files.graph}_data`])).digest("hex");
  for (const { name, shape } of files!.tensors.layouts)
    if (shape.length === 2) hash.update(bytesOf(await files!.tensors.read(name, { first: 0, count: 1 })));
  return hash.digest("hex");
}
