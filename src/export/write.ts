/** Writes an export in any format: picks a type that keeps the training, checks the result, and only then shows it. */

import { existsSync, rmSync } from "node:fs";
import { readdir, realpath, stat, writeFile } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import { type Precision, quantisationOf } from "../engine/device/open.js";
import { withDequantised } from "../engine/model/dequantised.js";
import { FILES } from "../engine/model/files/names.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import type { StoredType } from "../engine/model/files/values.js";
import { adaptedProjections, projectionsOf } from "../engine/model/parts.js";
import type { AdapterWeights, LoraShape } from "../engine/model/types.js";
import { InputError } from "../support/errors.js";
import { replaceFolder } from "../support/files.js";
import { isReplaceable } from "../support/own-files.js";
import { modelCard } from "./card.js";
import type { Check, Format, Source } from "./format.js";
import { FORMAT_NAMES, FORMATS, type Variant } from "./formats.js";
import { type Distances, MergedWeights } from "./merged-weights.js";
import type { WeightType } from "./rounding.js";

/** An export must be at least ten times nearer to the adapter model than the base is. */
const MAX_LOST_SHARE = 0.1;

export interface WriteOptions extends Variant, Pick<Source, "model" | "adapter"> {
  /** A new or empty folder, or an earlier export with the same files, which is replaced. */
  out: string;
  /** The run's system prompt and thinking setting, which become the chat template's defaults. */
  system?: string | null;
  thinking: boolean;
  /** The run's `prompt.template`. */
  template?: string;
  /** As in `TrainedPrompt`. */
  continues?: boolean;
  /** The run's. If it quantised the base, the adapter is merged into what those weights stood for. */
  precision?: Precision;
  /** The model card's first paragraphs. */
  about: string;
  /** Told how many of the base's bytes have been merged. If it throws, the export fails. */
  onProgress?(done: number, total: number): void;
}

export interface Written {
  dtype: WeightType;
  /** A sentence or two on why the weights have that type, and what rounding does to the training. */
  reason: string;
  /** The export's distance from the adapter model in weight space, as a share of the base's. 0 if there is no update. */
  lostShare: number;
}

/** Throws an InputError unless `model` can be written in this variant. It reads no weights. */
export async function requireExportable(
  model: ModelFiles,
  { format, quantize }: Variant,
  lora?: LoraShape,
): Promise<void> {
  if (quantize && !FORMATS[format].quantizes) {
    const others = FORMAT_NAMES.filter((name) => FORMATS[name].quantizes).join(" or ");
    throw new InputError(`The ${format} format cannot be quantised. Leave quantize out, or export as ${others}.`);
  }
  await (FORMATS[format] as Format).requireSupported?.(model, lora);
}

/** Whether `names` in `dir` are all of an export's files and no others, so that replacing them loses nothing of the user's own. */
async function isEarlierExport(dir: string, names: string[], format: Format, isQuantized: boolean): Promise<boolean> {
  const files = [...format.files(isQuantized), FILES.card];
  const expected = new Set([...files, ...files.map(dirname).filter((folder) => folder !== ".")]);
  if (names.length !== expected.size || !names.every((name) => expected.has(name))) return false;
  return isReplaceable(join(dir, format.mark.file), format.mark.text);
}

async function requireReplaceable({ out, model, format, quantize }: WriteOptions): Promise<void> {
  if (!existsSync(out)) return;
  if (!(await stat(out)).isDirectory()) throw new InputError(`${out} is a file. Export to a new folder.`);
  if (join(await realpath(model.dir), sep).startsWith(join(await realpath(out), sep))) {
    throw new InputError(`${out} holds the base model, which is never overwritten. Export to a new folder.`);
  }
  if ((await realpath(out)) === process.cwd()) {
    throw new InputError(`${out} is the working folder, and an export replaces its folder. Export to a new one.`);
  }
  // Only a folder with a card is walked, as `out` may be a whole home folder.
  const all = await readdir(out, { recursive: existsSync(join(out, FILES.card)) });
  const names = all.filter((name) => !name.endsWith(".DS_Store"));
  if (all.length === 0 || (await isEarlierExport(out, names, FORMATS[format], quantize !== undefined))) return;
  throw new InputError(`${out} holds files that are not an rl-train export in this format. Export to a new folder.`);
}

function requireFit(adapter: AdapterWeights, { architecture, name }: ModelFiles): void {
  for (const { name: module, rows, cols } of adaptedProjections(architecture, adapter)) {
    const { a, b } = adapter.matrices.get(module) ?? {};
    if (a?.length !== adapter.rank * cols || b?.length !== rows * adapter.rank) {
      throw new InputError(`The adapter does not fit ${module} of ${name}. Use the model that it was trained on.`);
    }
    if (!a.every(Number.isFinite) || !b.every(Number.isFinite))
      throw new InputError(`The adapter has NaN or infinity in ${module}. Use an earlier checkpoint.`);
  }
}

function percent(share: number): string {
  return Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "all";
}

/** `refused` is the first type that was tried and lost too much, if there is one. */
function reasonFor(
  { base, dtype, distances }: { base: StoredType; dtype: WeightType; distances: Distances },
  refused: { dtype: WeightType; lostShare: number } | undefined,
): string {
  const share = percent(distances.lostShare);
  if (dtype === "int8") {
    const size =
      distances.base === 0
        ? "there is no update to compare the rounding with"
        : `its rounding errors are ${share} of the update's size`;
    return `int8 was asked for, and ${size}. Evaluate the export before you rely on it.`;
  }
  if (distances.base === 0) return `The base is ${base}, and there is no update to round.`;
  if (!refused)
    return `The base is ${base}, and rounding${dtype === base ? "" : ` to ${dtype}`} loses ${share} of the update.`;
  return `Rounding to ${refused.dtype} would lose ${percent(refused.lostShare)} of the update, over the limit of ${percent(MAX_LOST_SHARE)}.`;
}

/** Writes the first of the format's types that keeps the training, or else its last. */
async function writeDraft(dir: string, source: Source, options: WriteOptions): Promise<Written & { check: Check }> {
  const { model, adapter, quantised } = source;
  const format: Format = FORMATS[options.format];
  const first = `${projectionsOf(model.architecture)[0]!.name}.weight`;
  const base = model.tensors.layouts.find(({ name }) => name === first)!.dtype;
  const types = options.quantize ? [options.quantize] : [...new Set(format.types(base))];
  let refused: Parameters<typeof reasonFor>[1];
  for (;;) {
    const dtype = types.shift()!;
    const weights = new MergedWeights(model.tensors, adapter, options.onProgress);
    const passes = (lostShare: number) => {
      if (types.length === 0 || lostShare <= MAX_LOST_SHARE) return true;
      refused ??= { dtype, lostShare };
      return false;
    };
    // The estimate only spares a write that would be thrown away: a type is kept on the full measure alone.
    if (types.length > 0 && !passes(await weights.estimate(dtype))) continue;
    const check = await format.write({ ...source, dir, dtype, weights });
    const { distances } = weights;
    if (!passes(distances.lostShare)) continue;
    if (!Number.isFinite(distances.merged)) {
      throw new InputError(`Merging the adapter into ${model.name} gives NaN or infinity. Use an earlier checkpoint.`);
    }
    const sentences = [
      format.unmerged?.(source) ?? reasonFor({ base, dtype, distances }, refused),
      quantised &&
        `The run quantised the base to ${quantised}. ` +
          (format.quantisedBase?.[quantised] ??
            "The export starts from those values, so it is the model that was trained."),
    ];
    const reason = sentences.filter(Boolean).join(" ");
    return { dtype, reason, lostShare: distances.base === 0 ? 0 : distances.lostShare, check };
  }
}

/**
 * Writes `model` with `adapter` to a folder, a block of a tensor at a time. The folder appears only after it has been
 * loaded again, and its weights and its default prompt found to be right.
 */
export async function writeExport(options: WriteOptions): Promise<Written> {
  const { model, adapter, out, thinking, about } = options;
  await requireExportable(model, options, adapter);
  await requireReplaceable(options);
  if (adapter) requireFit(adapter, model);
  // A base that is itself an export has been putting its own system prompt in.
  const system = options.system ?? model.defaults.system;
  const quantised = quantisationOf(options.precision ?? "bf16");
  const prompt = {
    system: system ?? options.system,
    template: options.template,
    thinking,
    continues: options.continues,
  };
  const source = { model, adapter, quantised, defaults: { system, thinking }, prompt };
  const question = { role: "user", content: "What is 2 + 3?" } as const;
  const messages = system === undefined ? [question] : [{ role: "system", content: system } as const, question];
  const trainedPrompt = model.chat.renderPrompt(messages, { thinking });

  return replaceFolder(out, async (dir) => {
    // A signal ends the process at once, and would leave gigabytes in a hidden folder.
    const discard = () => rmSync(dir, { recursive: true, force: true });
    process.once("exit", discard);
    try {
      const { check, ...written } = await withDequantised(model, quantised, (base) =>
        writeDraft(dir, { ...source, model: base }, options),
      );
      const weights = `The weights are ${written.dtype}. ${written.reason}`;
      await writeFile(join(dir, FILES.card), modelCard(source, FORMATS[options.format], { about, weights }));
      if ((await check()).render([question], { thinking, open: true }) !== trainedPrompt) {
        throw new Error(`The chat template for ${out} does not render the prompt that the model was trained on.`);
      }
      return written;
    } finally {
      process.off("exit", discard);
    }
  });
}
