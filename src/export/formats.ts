/** The table of formats, and the config's section. */
import { z } from "zod";
import type { Format } from "./format.js";
import { gguf } from "./formats/gguf.js";
import { ggufLora } from "./formats/gguf-lora.js";
import { hf } from "./formats/hf.js";
import { onnx } from "./formats/onnx.js";
import { peft } from "./formats/peft.js";

export const FORMATS = { peft, hf, gguf, "gguf-lora": ggufLora, onnx } satisfies Record<string, Format>;

export type FormatName = keyof typeof FORMATS;
export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];

export interface Variant {
  format: FormatName;
  quantize?: "int8";
}

/** A variant as the config names it. */
export type VariantName = FormatName | `${FormatName}-int8`;

export const VARIANT_NAMES = FORMAT_NAMES.flatMap((name): VariantName[] =>
  FORMATS[name].quantizes ? [name, `${name}-int8`] : [name],
);

export function variantOf(name: VariantName): Variant {
  const [format, quantize] = name.split(/-(?=int8$)/);
  return { format, quantize } as Variant;
}

/** A variant's folder in a run. */
export function folderOf(name: VariantName): string {
  return name === "hf" ? "export" : `export-${name}`;
}

export const exportSettings = z
  .strictObject({
    formats: z
      .array(z.enum(VARIANT_NAMES))
      .min(1)
      .refine((names) => new Set(names).size === names.length, "names a format twice")
      .default(["hf"])
      .describe("The formats to write. `hf` goes to the run's `export` folder, and any other to `export-NAME`."),
  })
  .prefault({})
  .describe("What the last stage writes.");
