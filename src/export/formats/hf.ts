/** The merged model as a Hugging Face folder. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { FILES } from "../../engine/model/files/names.js";
import { openModelFolder } from "../../engine/model/files/open.js";
import { writeSafetensors } from "../../engine/model/files/safetensors.js";
import { bytesOf, type StoredType } from "../../engine/model/files/values.js";
import type { StoredTensors } from "../../engine/model/files/weights.js";
import { fenced } from "../card.js";
import { type Format, misread } from "../format.js";
import { blocksOf } from "../merged-weights.js";
import { modelConfig, TEXT_FILES, TEXT_MARK, writeTextFiles } from "../model-folder.js";

const USAGE = `from transformers import pipeline

chat = pipeline("text-generation", "THIS_FOLDER", dtype="auto")
chat([{"role": "user", "content": "Your question"}])`;

async function checksumOf(tensors: StoredTensors): Promise<number> {
  let checksum = 0;
  for (const tensor of tensors.layouts) {
    for (const rows of blocksOf(tensor)) checksum = crc32(bytesOf(await tensors.read(tensor.name, rows)), checksum);
  }
  return checksum;
}

export const hf: Format<StoredType> = {
  types: (base) => [base, "f32"],
  quantizes: false,
  files: () => [FILES.weights, FILES.config, ...TEXT_FILES],
  mark: TEXT_MARK,
  library: "transformers",
  usage: () => fenced(USAGE, "python"),

  async write(draft) {
    const { dir, dtype, model, weights } = draft;
    // Short of fp32, each tensor keeps its own type.
    const layouts = model.tensors.layouts.map((base) => ({
      ...base,
      dtype: dtype === "f32" ? dtype : base.dtype,
      base,
    }));
    let checksum = 0;
    await writeSafetensors(join(dir, FILES.weights), layouts, async function* (tensor) {
      for await (const values of weights.blocks(tensor.base, tensor.dtype)) {
        checksum = crc32(bytesOf(values), checksum);
        yield values;
      }
    });
    await writeFile(join(dir, FILES.config), await modelConfig(model, dtype));
    await writeTextFiles(dir, draft);
    return async () => {
      const written = await openModelFolder(dir);
      if ((await checksumOf(written.tensors)) !== checksum) throw misread(FILES.weights);
      return written.chat.template;
    };
  },
};
