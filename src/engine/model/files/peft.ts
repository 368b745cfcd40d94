/** LoRA adapters in PEFT's format. */
import { existsSync } from "node:fs";
import { cp, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import { jsonText, replaceFolder } from "../../../support/files.js";
import { QUANTISATIONS } from "../../device/tensor.js";
import { adaptedProjections, projectionsOf, targetOf, targetsOf } from "../parts.js";
import type { AdapterWeights, Architecture, LoraShape } from "../types.js";
import { parseWith, readJsonWith, unsupported } from "./json.js";
import { moduleName, textName } from "./multimodal.js";
import { FILES } from "./names.js";
import { choiceKeys, choicesOf, targetingOf } from "./peft-targets.js";
import { readSafetensorsHeader, readTensor, type TensorEntry, writeSafetensors } from "./safetensors.js";
import type { TrainedPrompt } from "./trained-prompt.js";
import { widen } from "./values.js";
import { requireShapes } from "./weights.js";

const ADVICE = "Use a plain LoRA adapter on the projections inside the model's layers.";

const configSchema = z.looseObject({
  ...choiceKeys.shape,
  /** Our own key, which PEFT passes over with a warning. */
  base_precision: z.enum(QUANTISATIONS).optional(),
});
type Config = z.infer<typeof configSchema>;

/** Settings that are read, or that do not change what a trained adapter computes. Any other must be off. */
const UNDERSTOOD = new Set([
  ...Object.keys(configSchema.shape),
  ...["peft_type", "bias", "init_lora_weights", "layers_pattern"],
  ...["task_type", "base_model_name_or_path", "revision", "auto_mapping", "peft_version", "inference_mode"],
  ...["lora_dropout", "megatron_core", "qalora_group_size", "eva_config", "ensure_weight_tying", "runtime_config"],
]);

/** The initialisations that leave the base weights alone. PiSSA, OLoRA, LoftQ and others rewrite them. */
const PLAIN_INITS: unknown[] = [true, false, "gaussian", "eva", "orthogonal"];

function isOff(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}

async function readConfig(path: string): Promise<Config> {
  const config = await readJsonWith(z.looseObject({ peft_type: z.string() }), path);
  const refuse = (key: string) => unsupported(path, `${key} ${JSON.stringify(config[key])}`, ADVICE);
  if (config.peft_type !== "LORA") throw refuse("peft_type");
  if (config.bias !== undefined && config.bias !== "none") throw refuse("bias");
  if (!PLAIN_INITS.includes(config.init_lora_weights ?? true)) throw refuse("init_lora_weights");
  const other = Object.keys(config).find((key) => !UNDERSTOOD.has(key) && !isOff(config[key]));
  if (other) throw refuse(other);
  return parseWith(configSchema, config, path);
}

function tensorName(module: string, half: "a" | "b"): string {
  return `base_model.model.${module}.lora_${half.toUpperCase()}.weight`;
}

/** The adapter's tensors, layer by layer. */
function adapterLayouts(architecture: Architecture, lora: LoraShape, isShared = false) {
  return adaptedProjections(architecture, lora).flatMap(({ name: module, rows, cols }) =>
    (["a", "b"] as const).flatMap((half) => {
      const shape = half === "a" ? [lora.rank, cols] : [rows, lora.rank];
      const names = new Set([
        moduleName(module, architecture),
        ...(isShared && architecture.loadsAlone ? [module] : []),
      ]);
      return [...names].map((name) => ({ name: tensorName(name, half), dtype: "f32" as const, shape, module, half }));
    }),
  );
}

/** The tensors that act on text, by the names that they would have for a text model, and each module's name in the file. */
function textTensors(saved: readonly TensorEntry[], architecture: Architecture, path: string) {
  const targets = targetsOf(architecture);
  const [entries, storedNames] = [new Map<string, TensorEntry>(), new Map<string, string>()];
  for (const entry of saved) {
    const [, stored, half] = /^base_model\.model\.(.+)\.lora_([AB])\.weight$/.exec(entry.name) ?? [];
    const module = stored && textName(stored, architecture);
    if (stored && !module) continue;
    if (!module || !targets.includes(targetOf(module))) throw unsupported(path, `tensor ${entry.name}`, ADVICE);
    entries.set(tensorName(module, half === "A" ? "a" : "b"), entry);
    storedNames.set(module, stored!);
  }
  if (entries.size === 0) throw new InputError(`${path} has no tensors for the text model. Save the adapter again.`);
  return { entries, storedNames };
}

/** `values` as rows of `from` values, each filled with zeros up to `to`. */
function padded(values: Float32Array, from: number, to: number): Float32Array {
  if (from === to) return values;
  const result = new Float32Array((values.length / from) * to);
  for (let row = 0; row * from < values.length; row++)
    result.set(values.subarray(row * from, (row + 1) * from), row * to);
  return result;
}

async function readMatrix(entry: TensorEntry): Promise<Float32Array> {
  const values = widen(await readTensor(entry));
  if (values.every(Number.isFinite)) return values;
  throw new InputError(`${entry.path}: tensor ${entry.name} holds NaN or infinity. Use an earlier checkpoint.`);
}

/**
 * Reads an adapter for `architecture`. One that does not fit, or is not plain LoRA or rsLoRA, is an InputError. Where
 * modules differ in rank or scale, it is the same function with one of each: zeros fill the ranks, and B takes the scale.
 */
export async function readPeftAdapter(dir: string, architecture: Architecture): Promise<AdapterWeights> {
  const configPath = join(dir, FILES.adapterConfig);
  const path = join(dir, FILES.adapterWeights);
  const config = await readConfig(configPath);
  if (!existsSync(path) && existsSync(join(dir, "adapter_model.bin"))) {
    throw unsupported(dir, "the format of adapter_model.bin", "Save the adapter as safetensors with save_pretrained.");
  }
  const { entries, storedNames } = textTensors(await readSafetensorsHeader(path), architecture, path);
  const projections = projectionsOf(architecture);
  const choices = choicesOf(config, projections, storedNames, configPath);
  const stray = projections.find(({ name }) => storedNames.has(name) && !choices.some((each) => each.name === name));
  if (stray) {
    const fault = `target_modules and the tensors disagree on ${targetOf(stray.name)} (${stray.name})`;
    throw new InputError(`${configPath}: ${fault}. Save the adapter again.`);
  }
  const shapes = choices.flatMap(({ name, rank, rows, cols }): [string, number[]][] => [
    [tensorName(name, "a"), [rank, cols]],
    [tensorName(name, "b"), [rows, rank]],
  ]);
  requireShapes(entries, new Map(shapes), { where: path, basis: `rank ${config.r} on this base model` });

  const { rank, alpha } = choices.reduce((widest, each) => (each.rank > widest.rank ? each : widest));
  const matrices: AdapterWeights["matrices"] = new Map();
  for (const own of choices) {
    const read = (half: "a" | "b") => readMatrix(entries.get(tensorName(own.name, half))!);
    const [a, b, ratio] = [await read("a"), await read("b"), own.alpha / own.rank / (alpha / rank)];
    const scaled = ratio === 1 ? b : b.map((value) => value * ratio);
    matrices.set(own.name, { a: padded(a, a.length, rank * own.cols), b: padded(scaled, own.rank, rank) });
  }
  const targets = targetsOf(architecture).filter((target) => choices.some(({ name }) => targetOf(name) === target));
  const excluded = adaptedProjections(architecture, { targets }).flatMap(({ name }) =>
    matrices.has(name) ? [] : name,
  );
  const trainedOn = config.base_precision;
  return { rank, alpha, targets, matrices, ...(excluded.length > 0 && { excluded }), ...(trainedOn && { trainedOn }) };
}

export interface PeftOptions {
  architecture: Architecture;
  /** The hub name or folder from which PEFT loads the base model. */
  baseModel: string;
  /** Goes with the adapter, so that it is asked as it was trained wherever it is copied. */
  prompt?: TrainedPrompt;
  /**
   * Set if other programs will load it. Where `transformers` has two classes for the base, PEFT passes over tensors that
   * are named for the other, so each is then saved under both names.
   */
  isShared?: boolean;
  /** More text files for the folder, by name. */
  extraFiles?: Record<string, string>;
}

/** Puts the adapter in `dir`, atomically and in fp32, and keeps any other files there. The same weights give the same bytes. */
export async function writePeftAdapter(dir: string, weights: AdapterWeights, options: PeftOptions): Promise<void> {
  const config = {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    base_model_name_or_path: options.baseModel,
    base_precision: weights.trainedOn,
    r: weights.rank,
    lora_alpha: weights.alpha,
    ...targetingOf(options.architecture, weights),
    lora_dropout: 0,
    bias: "none",
    inference_mode: true,
  };
  const prompt = options.prompt && { [FILES.trainedPrompt]: jsonText(options.prompt) };
  const texts = { ...options.extraFiles, ...prompt, [FILES.adapterConfig]: jsonText(config) };
  await replaceFolder(dir, async (temporary) => {
    for (const [name, text] of Object.entries(texts)) await writeFile(join(temporary, name), text);
    const layouts = adapterLayouts(options.architecture, weights, options.isShared);
    await writeSafetensors(join(temporary, FILES.adapterWeights), layouts, ({ module, half, dtype }) => {
      const matrices = weights.matrices.get(module);
      if (!matrices) throw new Error(`The adapter has no matrices for ${module}`);
      return [{ dtype, data: matrices[half] }];
    });
    const others = { recursive: true, force: false, preserveTimestamps: true, verbatimSymlinks: true };
    if (existsSync(dir)) await cp(await realpath(dir), temporary, others);
  });
}
