import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readSafetensorsHeader, readTensor, writeSafetensors } from "#dist/engine/model/files/safetensors.js";
import { adaptedProjections } from "#dist/engine/model/parts.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { randomStream } from "#dist/support/random.js";
import { readJson, scratchFolder } from "../../../helpers/scratch.js";
import { writeTinyChatModel } from "../../../helpers/tiny-chat-model.js";

export const tinyFolder = (options) => writeTinyChatModel(scratchFolder(), options);

/** Sets keys of a JSON file. `undefined` removes one. */
export function patchJson(dir, file, changes) {
  writeFileSync(join(dir, file), JSON.stringify({ ...readJson(dir, file), ...changes }));
}

/** A safetensors file as a list of `{ name, dtype, shape, data }`. */
export async function loadTensors(path) {
  const entries = await readSafetensorsHeader(path);
  return Promise.all(
    entries.map(async (entry) => ({ name: entry.name, shape: entry.shape, ...(await readTensor(entry)) })),
  );
}

export const saveTensors = (path, tensors) => writeSafetensors(path, tensors, (tensor) => [tensor]);

export async function editTensors(path, edit) {
  await saveTensors(path, edit(await loadTensors(path)));
}

/** Splits a folder's weights over two files with an index. */
export async function shard(dir) {
  const tensors = await loadTensors(join(dir, "model.safetensors"));
  rmSync(join(dir, "model.safetensors"));
  const weight_map = {};
  for (const part of [0, 1]) {
    const file = `model-0000${part + 1}-of-00002.safetensors`;
    const share = tensors.filter((_, i) => i % 2 === part);
    for (const { name } of share) weight_map[name] = file;
    await saveTensors(join(dir, file), share);
  }
  writeFileSync(join(dir, "model.safetensors.index.json"), JSON.stringify({ weight_map }));
  return dir;
}

/** An adapter whose values are uniform in ±`reach`. */
export function seededAdapter(architecture, { rank = 3, alpha = 6, targets = [...PROJECTIONS], reach = 0.2 } = {}) {
  const random = randomStream(["adapter"]);
  const values = (length) => Float32Array.from({ length }, () => reach * (2 * random() - 1));
  const matrices = new Map();
  for (const { name, rows, cols } of adaptedProjections(architecture, { targets }))
    matrices.set(name, { a: values(rank * cols), b: values(rows * rank) });
  return { rank, alpha, targets, matrices };
}
