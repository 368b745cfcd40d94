import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { InputError, oneLine } from "../../../support/errors.js";
import { tensorShapes } from "../parts.js";
import { type Architecture, EMBEDDING, HEAD, type TensorSource } from "../types.js";
import { readJsonWith, unsupported } from "./json.js";
import { textName } from "./multimodal.js";
import { FILES } from "./names.js";
import { readSafetensorsHeader, readTensor, type TensorEntry, type TensorLayout } from "./safetensors.js";
import { widen } from "./values.js";

export { tensorShapes };

export interface StoredTensors extends TensorSource {
  /** The model's tensors, in the order of `tensorShapes`. */
  layouts: readonly TensorLayout[];
  /** All that the files hold, under the names that they have there. `textName` tells which are the model's. */
  stored: readonly TensorEntry[];
}

/** Throws unless `entries` are exactly the tensors of `shapes`, which were worked out from `basis`. */
export function requireShapes(
  entries: ReadonlyMap<string, TensorEntry>,
  shapes: ReadonlyMap<string, readonly number[]>,
  { where, basis }: { where: string; basis: string },
): void {
  const mismatch = (fault: string) => new InputError(oneLine(`${fault}. Use files that belong together.`));
  for (const [name, shape] of shapes) {
    const entry = entries.get(name);
    if (!entry) throw mismatch(`${where}: tensor ${name} is missing, though ${basis} calls for it`);
    const [actual, expected] = [entry.shape.join(", "), shape.join(", ")];
    if (actual !== expected) {
      throw mismatch(`${entry.path}: tensor ${name} has shape [${actual}], but ${basis} calls for [${expected}]`);
    }
  }
  for (const [key, { name, path }] of entries) {
    if (!shapes.has(key)) throw mismatch(`${path}: tensor ${name} is unexpected, as ${basis} has no place for it`);
  }
}

/** Which of a folder's files leads to the weights: the single file, or else the index of the shards. */
export function weightsEntryFile(names: readonly string[], where: string): string {
  const found = [FILES.weights, FILES.weightIndex].find((name) => names.includes(name));
  if (found) return found;
  const other = names.find((name) => /^pytorch_model.*\.bin$|\.(gguf|pth|onnx)$/.test(name));
  if (other) throw unsupported(where, `the format of ${other}`, "Save the model as safetensors with save_pretrained.");
  throw new InputError(`${where} has no ${FILES.weights} or ${FILES.weightIndex}. Give a model with its weights.`);
}

/** The shards that the index in `dir` lists. */
export async function shardNames(dir: string): Promise<string[]> {
  const shard = z.string().regex(/^[^/\\]+\.safetensors$/, "expected a safetensors file in the same folder");
  const index = await readJsonWith(z.object({ weight_map: z.record(z.string(), shard) }), join(dir, FILES.weightIndex));
  return [...new Set(Object.values(index.weight_map))];
}

async function readEntries(dir: string): Promise<Map<string, TensorEntry>> {
  const single = weightsEntryFile(await readdir(dir), dir) === FILES.weights;
  const entries = new Map<string, TensorEntry>();
  for (const file of single ? [FILES.weights] : await shardNames(dir)) {
    for (const entry of await readSafetensorsHeader(join(dir, file))) {
      const twin = entries.get(entry.name);
      if (twin) throw new InputError(`Tensor ${entry.name} is in both ${twin.path} and ${file}. Save the model again.`);
      // Old checkpoints store RoPE's frequencies, which transformers also works out afresh.
      if (!entry.name.endsWith(".rotary_emb.inv_freq")) entries.set(entry.name, entry);
    }
  }
  return entries;
}

/** Some tied models store the head as well. A few rows show whether it really is a copy. */
async function requireCopy(head: TensorEntry, embedding: TensorEntry): Promise<void> {
  const height = embedding.shape[0]!;
  for (const first of [0, height >> 1, height - 1]) {
    const row = async (entry: TensorEntry) => widen(await readTensor(entry, { first, count: 1 })).join();
    if (head.shape.join() !== embedding.shape.join() || (await row(head)) !== (await row(embedding))) {
      const advice = `Set tie_word_embeddings to false in ${FILES.config}.`;
      throw new InputError(`${head.path}: ${HEAD} differs from the embedding that it is tied to. ${advice}`);
    }
  }
}

/** Checks the weights in `dir` against the architecture. No file stays open. */
export async function openTensors(dir: string, architecture: Architecture): Promise<StoredTensors> {
  const stored = [...(await readEntries(dir)).values()];
  const entries = new Map<string, TensorEntry>();
  for (const entry of stored) {
    const name = textName(entry.name, architecture);
    if (name && entries.has(name))
      throw new InputError(`${dir} has tensor ${name} under two names. Save the model again.`);
    if (name) entries.set(name, entry);
  }
  const spareHead = architecture.tiedEmbeddings ? entries.get(HEAD) : undefined;
  if (spareHead) entries.delete(HEAD);
  const shapes = tensorShapes(architecture);
  requireShapes(entries, shapes, { where: dir, basis: FILES.config });
  if (spareHead) await requireCopy(spareHead, entries.get(EMBEDDING)!);
  return {
    layouts: [...shapes].map(([name, shape]) => ({ name, shape, dtype: entries.get(name)!.dtype })),
    stored,
    async read(name, rows) {
      const entry = entries.get(name === HEAD && architecture.tiedEmbeddings ? EMBEDDING : name);
      if (!entry) throw new Error(`The model in ${dir} has no tensor ${name}`);
      return readTensor(entry, rows);
    },
  };
}
