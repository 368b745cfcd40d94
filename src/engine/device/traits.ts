/** What each kind of device can do, and the sizes that suit it. Code above a `Device` asks these, and never its kind. */

export interface DeviceTraits {
  /** A name, to tell kinds apart and to key what belongs to one. */
  kind: "cpu" | "cuda";
  /** Its buffers lie in the host's memory, which counts them as used only once they are written to. */
  isHostMemory: boolean;
  /** A token's result has the same bytes in any batch. */
  isBatchInvariant: boolean;
  /** A quantised weight must be expanded before a product reads it. */
  expandsWeights: boolean;
  /** A program runs faster at row counts that it has run at before, so it pays to round them up to a few. */
  replaysPrograms: boolean;
  /** Cheap ops are bound by memory, so it pays to keep their results for the backward pass where there is room. */
  isMemoryBound: boolean;
  /** Whether GRPO by default trains on what sampling computed. Where launches bound decoding, storing it may cost more. */
  keepsSampled: boolean;
  /** The most replies at once, the decode steps in one run, and the most tokens or rows in each kind of pass. */
  sizes: { rows: number; steps: number; fillTokens: number; passTokens: number; headRows: number };
  /** What the back end takes for itself, with sequences of up to `positions` tokens. */
  scratchBytes(positions: number, headDim: number): number;
}

/** The sizes are whole tiles, and small, to save memory. Each thread's scratch holds its view of one sequence. */
export function cpuTraits(threads: number): DeviceTraits {
  return {
    kind: "cpu",
    isHostMemory: true,
    isBatchInvariant: true,
    expandsWeights: false,
    replaysPrograms: false,
    isMemoryBound: false,
    keepsSampled: true,
    sizes: { rows: 72, steps: 1, fillTokens: 384, passTokens: 384, headRows: 96 },
    scratchBytes: (positions, headDim) => 2 ** 24 + threads * (2 ** 20 + 4 * positions * (5 * headDim + 128)),
  };
}

/** The scratch is that of the libraries and the graphs. */
export const CUDA_TRAITS: DeviceTraits = {
  kind: "cuda",
  isHostMemory: false,
  isBatchInvariant: false,
  expandsWeights: true,
  replaysPrograms: true,
  isMemoryBound: true,
  keepsSampled: false,
  sizes: { rows: 512, steps: 8, fillTokens: 8192, passTokens: 16384, headRows: 2048 },
  scratchBytes: () => 2 ** 29,
};
