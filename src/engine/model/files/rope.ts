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
