/** RoPE's settings in `config.json`, and the frequencies that follow from them. */
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import type { Rope } from "../types.js";
import { parseWith, unsupported } from "./json.js";

const positive = z.number().positive();

const ropeSchema = z.looseObject({
  rope_type: z.string().optional(),
  type: z.string().optional(),
  rope_theta: positive.optional(),
  partial_rotary_factor: z.number().nullish(),
});

const llama3Schema = z.object({
  factor: positive,
  low_freq_factor: positive,
  high_freq_factor: positive,
  original_max_position_embeddings: z.int().min(1),
});

export const ropeKeys = z.object({
  rope_theta: positive.nullish(),
  rope_scaling: ropeSchema.nullish(),
  rope_parameters: ropeSchema.nullish(),
  partial_rotary_factor: z.number().nullish(),
});

/** The RoPE settings under their `transformers` 4 keys, which version 5 reads too. */
export function portableRope(json: unknown, where: string) {
  const config = parseWith(ropeKeys, json, where);
  const key = config.rope_scaling ? "rope_scaling" : "rope_parameters";
  const rope = config[key] ?? {};
  const share = rope.partial_rotary_factor ?? config.partial_rotary_factor ?? 1;
  if (share !== 1) throw unsupported(where, `partial_rotary_factor ${share}`, "Use a model that rotates whole heads.");
  const rope_theta = rope.rope_theta ?? config.rope_theta ?? 10_000;
  const rope_type = rope.rope_type ?? rope.type ?? "default";
  if (rope_type === "default") return { rope_theta, rope_scaling: null };
  if (rope_type !== "llama3") {
    throw unsupported(where, `RoPE type "${rope_type}" (${key})`, 'Use a model with "default" or "llama3" RoPE.');
  }
  const scaling = parseWith(llama3Schema, rope, `${where}, ${key}`);
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    throw new InputError(`${where}, ${key}: high_freq_factor must be above low_freq_factor. Fix or replace the file.`);
  }
  return { rope_theta, rope_scaling: { rope_type, ...scaling } };
}

export function readRope(config: { where: string }, headDim: number): Rope {
  const { rope_theta: theta, rope_scaling: scaling } = portableRope(config, config.where);
  const frequencies = [...ropeFrequencies(headDim, theta, scaling ?? undefined)];
  return { type: scaling?.rope_type ?? "default", theta, frequencies, factor: 1 };
}

const { fround } = Math;

/** Llama 3's scaling, by the names in `config.json`. */
export interface Llama3Scaling {
  factor: number;
  low_freq_factor: number;
  high_freq_factor: number;
  original_max_position_embeddings: number;
}

/** Radians per position for each pair of a head. Every step rounds to fp32 where `transformers` does. */
export function ropeFrequencies(headDim: number, theta: number, scaling?: Llama3Scaling): Float32Array {
  return Float32Array.from({ length: headDim / 2 }, (_, pair) => {
    const frequency = fround(1 / fround(fround(theta) ** fround((2 * pair) / headDim)));
    return scaling ? scaleForLlama3(frequency, scaling) : frequency;
  });
}

/** Slows long waves by `factor`, keeps short ones, and blends the two in between. */
function scaleForLlama3(frequency: number, scaling: Llama3Scaling): number {
  const { factor, low_freq_factor: low, high_freq_factor: high, original_max_position_embeddings: context } = scaling;
  // PyTorch divides a number by a tensor by multiplying it with the reciprocal.
  const wavelength = fround(fround(1 / frequency) * fround(2 * Math.PI));
  if (wavelength < context / high) return frequency;
  if (wavelength > context / low) return frequency / fround(factor);
  const turns = fround(fround(1 / wavelength) * context);
  const kept = fround(fround(turns - fround(low)) / fround(high - low));
  return fround(fround(fround(1 - kept) * frequency) / fround(factor)) + fround(kept * frequency);
}
