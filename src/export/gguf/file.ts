import { TensorFile } from "../tensor-file.js";
import { ALIGNMENT, ggufHeader, type Metadata } from "./header.js";
import type { PendingTensor } from "./tensors.js";

/** Writes a GGUF file. The function that it returns reads the file again, checks its tensors, and gives its metadata. */
export async function writeGguf(path: string, metadata: Metadata, tensors: readonly PendingTensor[]) {
  const layout = { header: await ggufHeader(metadata, tensors), alignment: ALIGNMENT };
  const file = await TensorFile.write(path, layout, async (file) => {
    for (const { name, parts } of tensors) await file.add(name, parts);
  });
  return async () => {
    const read = await (await import("@huggingface/gguf")).gguf(path, { allowLocalFile: true });
    await file.check(
      read.tensorInfos.map(({ name, offset }) => ({ name, offset: Number(read.tensorDataOffset + offset) })),
    );
    return read.metadata as Record<string, unknown>;
  };
}
