/** LoRA adapters in PEFT's format. */
import { existsSync } from "node:fs";
import { cp, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import { jsonText, replaceFolder } from "../../../support/files.js";
import { QUANTISATIONS } from "../../device/tensor.js";
import { adaptedProjections, targetsOf } from "../parts.js";
import { type AdapterWeights, type Architecture, type LoraShape, PROJECTIONS } from "../types.js";
import { parseWith, readJsonWith, unsupported } from "./json.js";
import { FILES } from "./names.js";
import { readSafetensorsHeader, readTensor, type TensorEntry, writeSafetensors } from "./safetensors.js";
import type { TrainedPrompt } from "./trained-prompt.js";
import { widen } from "./values.js";
import { requireShapes } from "./weights.js";

const ADVICE = `Use a plain LoRA adapter on any of ${PROJECTIONS.join(", ")}, in every layer.`;

const configSchema = z.looseObject({
  r: z.int().positive(),
  lora_alpha: z.number().positive().default(8),
  use_rslora: z.boolean().default(false),
  target_modules: z.union([z.string(), z.array(z.string())]).nullish(),
  /** Our own key, which PEFT passes over with a warning. */
  base_precision: z.enum(QUANTISATIONS).optional(),
});
type Config = z.infer<typeof configSchema>;

/** Settings that are read, or that do not change what a trained adapter computes. Any other must be off. */
const UNDERSTOOD = new Set([
  ...Object.keys(configSchema.shape),
  ...["peft_type", "bias", "init_lora_weights", "exclude_modules", "layers_to_transform", "layers_pattern"],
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
function adapterLayouts(architecture: Architecture, lora: Omit<LoraShape, "alpha">) {
  return adaptedProjections(architecture, lora).flatMap(({ name: module, rows, cols }) =>
    (["a", "b"] as const).map((half) => {
      const shape = half === "a" ? [lora.rank, cols] : [rows, lora.rank];
      return { name: tensorName(module, half), dtype: "f32" as const, shape, module, half };
    }),
  );
}

/** The targets, by the tensors that were saved: `target_modules` may be a pattern, and other keys narrow it. */
function savedTargets(entries: readonly TensorEntry[], known: readonly string[], path: string): LoraShape["targets"] {
  const targets = entries.map(({ name }) => {
    const module = /\.(\w+)\.lora_[AB]\.weight$/.exec(name)?.[1];
    const target = known.find((projection) => projection === module);
    if (!target) throw unsupported(path, `tensor ${name}`, ADVICE);
    return target;
  });
  if (targets.length === 0) throw new InputError(`${path} has no tensors. Save the adapter again.`);
  return known.filter((projection) => targets.includes(projection));
}

/** Throws if a list in `target_modules` and the tensors disagree, since PEFT would then run another adapter. */
function requireListed(listed: Config["target_modules"], targets: readonly string[], where: string): void {
  if (!Array.isArray(listed)) return;
  const named = listed.map((module) => module.split(".").at(-1));
  const odd = PROJECTIONS.find((projection) => named.includes(projection) !== targets.includes(projection));
  if (odd) throw new InputError(`${where}: target_modules and the tensors disagree on ${odd}. Save the adapter again.`);
}

async function readMatrix(entry: TensorEntry): Promise<Float32Array> {
  const values = widen(await readTensor(entry));
  if (values.every(Number.isFinite)) return values;
  throw new InputError(`${entry.path}: tensor ${entry.name} holds NaN or infinity. Use an earlier checkpoint.`);
}

/** Reads an adapter for `architecture`. One that does not fit, or is not plain LoRA or rsLoRA, is an InputError. */
export async function readPeftAdapter(dir: string, architecture: Architecture): Promise<AdapterWeights> {
  const configPath = join(dir, FILES.adapterConfig);
  const path = join(dir, FILES.adapterWeights);
  const config = await readConfig(configPath);
  if (!existsSync(path) && existsSync(join(dir, "adapter_model.bin"))) {
    throw unsupported(dir, "the format of adapter_model.bin", "Save the adapter as safetensors with save_pretrained.");
  }
  const saved = await readSafetensorsHeader(path);
  const rank = config.r;
  const targets = savedTargets(saved, targetsOf(architecture), path);
  requireListed(config.target_modules, targets, configPath);
  const layouts = adapterLayouts(architecture, { rank, targets });
  const narrowing = ["layers_to_transform", "exclude_modules"].find((key) => config[key] != null);
  if (narrowing && saved.length < layouts.length)
    throw unsupported(configPath, `leaving layers out (${narrowing})`, ADVICE);
  const entries = new Map(saved.map((entry) => [entry.name, entry]));
  const shapes = new Map(layouts.map(({ name, shape }) => [name, shape]));
  requireShapes(entries, shapes, { where: path, basis: `rank ${rank} on this base model` });

  const matrices: AdapterWeights["matrices"] = new Map();
  for (const module of new Set(layouts.map((layout) => layout.module))) {
    const read = (half: "a" | "b") => readMatrix(entries.get(tensorName(module, half))!);
    matrices.set(module, { a: await read("a"), b: await read("b") });
  }
  // rsLoRA scales by alpha / √rank.
  const alpha = config.lora_alpha * (config.use_rslora ? Math.sqrt(rank) : 1);
  return { rank, alpha, targets, matrices, ...(config.base_precision && { trainedOn: config.base_precision }) };
}

export interface PeftOptions {
  architecture: Architecture;
  /** The hub name or folder from which PEFT loads the base model. */
  baseModel: string;
  /** Goes with the adapter, so that it is asked as it was trained wherever it is copied. */
  prompt?: TrainedPrompt;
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
    target_modules: targetsOf(options.architecture).filter((projection) => weights.targets.includes(projection)),
    lora_dropout: 0,
    bias: "none",
    inference_mode: true,
  };
  const prompt = options.prompt && { [FILES.trainedPrompt]: jsonText(options.prompt) };
  const texts = { ...options.extraFiles, ...prompt, [FILES.adapterConfig]: jsonText(config) };
  await replaceFolder(dir, async (temporary) => {
    for (const [name, text] of Object.entries(texts)) await writeFile(join(temporary, name), text);
    const layouts = adapterLayouts(options.architecture, weights);
    await writeSafetensors(join(temporary, FILES.adapterWeights), layouts, ({ module, half, dtype }) => {
      const matrices = weights.matrices.get(module);
      if (!matrices) throw new Error(`The adapter has no matrices for ${module}`);
      return [{ dtype, data: matrices[half] }];
    });
    const others = { recursive: true, force: false, preserveTimestamps: true, verbatimSymlinks: true };
    if (existsSync(dir)) await cp(await realpath(dir), temporary, others);
  });
}
