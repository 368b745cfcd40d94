/** RoPE's settings in `config.json`, and the frequencies that follow. Every step rounds to fp32 where `transformers` does. */
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import type { Rope } from "../types.js";
import { parseWith, unsupported } from "./json.js";

const { fround, log } = Math;
const positive = z.number().positive();
const length = z.int().min(1);
const share = positive.max(1);

const settingsSchema = z.looseObject({
  rope_type: z.string().optional(),
  type: z.string().optional(),
  rope_theta: positive.optional(),
  partial_rotary_factor: share.nullish(),
});

export const ropeKeys = z.object({
  rope_theta: positive.nullish(),
  rope_scaling: settingsSchema.nullish(),
  rope_parameters: settingsSchema.nullish(),
  partial_rotary_factor: share.nullish(),
  original_max_position_embeddings: length.nullish(),
});

/** The RoPE settings under their `transformers` 4 keys, which version 5 reads too. */
export function portableRope(json: unknown, where: string) {
  const config = parseWith(ropeKeys, json, where);
  const { rope_type, type, rope_theta, partial_rotary_factor, ...rest } =
    config.rope_scaling ?? config.rope_parameters ?? {};
  const name = rope_type ?? type ?? "default";
  const rotated = partial_rotary_factor ?? config.partial_rotary_factor ?? 1;
  return {
    rope_theta: rope_theta ?? config.rope_theta ?? 10_000,
    rope_scaling: name === "default" ? null : { rope_type: name, ...rest },
    ...(rotated < 1 && { partial_rotary_factor: rotated }),
  };
}

/** For each pair of `size` rotated elements, the positions that it takes to turn by one radian. */
function periodsOf(size: number, theta: number): number[] {
  return Array.from({ length: size / 2 }, (_, pair) => fround(fround(theta) ** fround((2 * pair) / size)));
}

const inverse = (value: number) => fround(1 / fround(value));

/** Radians per position for each pair, with no scaling. */
export function ropeFrequencies(size: number, theta: number): Float32Array {
  return Float32Array.from(periodsOf(size, theta), inverse);
}

/** What a type of RoPE starts from. */
interface Plain {
  periods: number[];
  theta: number;
  maxPositions: number;
  /** Its `partial_rotary_factor`. */
  rotated: number;
  /** The type's own settings. */
  read<Shape extends z.ZodRawShape>(shape: Shape): z.infer<z.ZodObject<Shape>>;
  fault(text: string): InputError;
}
type Scaling = (plain: Plain) => Pick<Rope, "frequencies"> & Partial<Rope>;

const linear: Scaling = ({ periods, read }) => {
  const { factor } = read({ factor: positive });
  return { frequencies: periods.map((period) => inverse(period) / fround(factor)) };
};

/** Only the fastest pairs of a whole head turn. */
const proportional: Scaling = ({ periods, rotated, read }) => {
  const { factor } = read({ factor: positive.default(1) });
  const turning = Math.floor(rotated * periods.length);
  return { frequencies: periods.map((period, pair) => (pair < turning ? inverse(period) / fround(factor) : 0)) };
};

/** Slows long waves by `factor`, keeps short ones, and blends the two in between. */
const llama3: Scaling = ({ periods, read, fault }) => {
  const keys = { factor: positive, low_freq_factor: positive, high_freq_factor: positive };
  const settings = read({ ...keys, original_max_position_embeddings: length });
  const { factor, low_freq_factor: low, high_freq_factor: high, original_max_position_embeddings: context } = settings;
  if (high <= low) throw fault("high_freq_factor must be above low_freq_factor");
  const scaled = (frequency: number) => {
    // PyTorch divides a number by a tensor by multiplying it with the reciprocal.
    const wavelength = fround(inverse(frequency) * fround(2 * Math.PI));
    if (wavelength < context / high) return frequency;
    if (wavelength > context / low) return frequency / fround(factor);
    const turns = fround(inverse(wavelength) * context);
    const kept = fround(fround(turns - fround(low)) / fround(high - low));
    return fround(fround(fround(1 - kept) * frequency) / fround(factor)) + fround(kept * frequency);
  };
  return { frequencies: periods.map(inverse).map(scaled) };
};

const stretchKeys = {
  factor: positive.nullish(),
  attention_factor: positive.nullish(),
  original_max_position_embeddings: length.min(2),
};

/** Slows the pairs that turn only a few times in the original context, and sharpens attention. */
const yarn: Scaling = ({ periods, theta, maxPositions, read }) => {
  const optional = z.number().min(0).nullish();
  const own = { mscale: optional, mscale_all_dim: optional, beta_fast: optional, beta_slow: optional };
  const settings = read({ ...stretchKeys, ...own, truncate: z.boolean().default(true) });
  const { original_max_position_embeddings: context, mscale, mscale_all_dim: whole, truncate } = settings;
  const stretch = settings.factor ?? maxPositions / context;
  const pairTurning = (turns: number) => (periods.length * log(context / (turns * 2 * Math.PI))) / log(theta);
  const [fast, slow] = [pairTurning(settings.beta_fast || 32), pairTurning(settings.beta_slow || 1)];
  const first = Math.max(truncate ? Math.floor(fast) : fast, 0);
  const last = Math.min(truncate ? Math.ceil(slow) : slow, 2 * periods.length - 1);
  const frequencies = periods.map((period, pair) => {
    const ramp = fround(fround(pair - fround(first)) / fround(last - first || 0.001));
    const kept = fround(1 - Math.min(Math.max(ramp, 0), 1));
    return fround(inverse(fround(stretch) * period) * fround(1 - kept)) + fround(inverse(period) * kept);
  });
  const sharpness = (rate: number) => (stretch <= 1 ? 1 : 0.1 * rate * log(stretch) + 1);
  const factor = settings.attention_factor ?? (mscale && whole ? sharpness(mscale) / sharpness(whole) : sharpness(1));
  return { frequencies, factor, maxPositions: Math.max(maxPositions, Math.floor(context * stretch)) };
};

/**
 * `transformers` takes the long factors for all of a sequence once it passes the original length. A reply that crossed
 * that length would be sampled under one model and trained under another, so sequences end there.
 */
const longrope: Scaling = ({ periods, maxPositions, read }) => {
  const factors = z.array(positive).length(periods.length);
  const settings = read({ ...stretchKeys, short_factor: factors, long_factor: factors });
  const { original_max_position_embeddings: context, short_factor: short, long_factor: long } = settings;
  const stretch = settings.factor ?? maxPositions / context;
  const switches = short.some((each, pair) => each !== long[pair]);
  return {
    frequencies: periods.map((period, pair) => inverse(fround(short[pair]!) * period)),
    factor: settings.attention_factor ?? (stretch <= 1 ? 1 : Math.sqrt(1 + log(stretch) / log(context))),
    maxPositions: switches ? Math.min(context, maxPositions) : maxPositions,
  };
};

const SCALINGS: Record<string, Scaling> = {
  default: ({ periods }) => ({ frequencies: periods.map(inverse) }),
  linear,
  llama3,
  yarn,
  longrope,
  proportional,
};

type RopeConfig = z.infer<typeof ropeKeys> & { max_position_embeddings: number; where: string };

/** `mayBePartial` is for a family that rotates only the first `partial_rotary_factor` of each head. */
export function readRope(config: RopeConfig, headDim: number, { mayBePartial = false } = {}): Rope {
  const { where, max_position_embeddings: maxPositions } = config;
  const { rope_theta: theta, rope_scaling: scaling, partial_rotary_factor: rotated = 1 } = portableRope(config, where);
  const type = scaling?.rope_type ?? "default";
  const key = config.rope_scaling ? "rope_scaling" : "rope_parameters";
  if (!Object.hasOwn(SCALINGS, type))
    throw unsupported(where, `RoPE type "${type}" (${key})`, `Use one of ${Object.keys(SCALINGS).join(", ")}.`);
  const size = type === "proportional" ? headDim : Math.floor(headDim * rotated);
  if (size < headDim && (!mayBePartial || size === 0 || size % 16 !== 0)) {
    const advice = `Use a model that rotates ${mayBePartial ? "a multiple of 16 elements of each head" : "whole heads"}.`;
    throw unsupported(where, `partial_rotary_factor ${rotated}`, advice);
  }
  const original = config.original_max_position_embeddings;
  const settings = {
    original_max_position_embeddings: maxPositions,
    ...scaling,
    ...(original && { original_max_position_embeddings: original }),
  };
  const scaled = SCALINGS[type]!({
    periods: periodsOf(size, theta),
    theta,
    maxPositions,
    rotated,
    read: (shape) => parseWith(z.object(shape), settings, `${where}, ${key}`),
    fault: (text) => new InputError(`${where}, ${key}: ${text}. Fix or replace the file.`),
  });
  return { type, theta, factor: 1, maxPositions, ...scaled, frequencies: scaled.frequencies.map(fround) };
}

/** For a layer with no RoPE: its pairs never turn. */
export function withoutTurning(rope: Rope): Rope {
  return { ...rope, type: "none", factor: 1, frequencies: rope.frequencies.map(() => 0) };
}
