import type { Op } from "./ops.js";
import type { Tensor } from "./tensor.js";
import type { DeviceTraits } from "./traits.js";

export interface DeviceInfo extends DeviceTraits {
  /** The processor or card, and the kernels in use. */
  description: string;
  /** The CPU threads that kernels may run on. */
  threads: number;
  /** The memory that was free when the device was opened. */
  freeBytes: number;
  /** Set if `auto` took the CPU on a machine with an NVIDIA driver: the cause and the remedy. */
  warning?: string;
}

/** A GPU's ways to save time, each of which must change no result. */
export const SHORTCUTS = ["early-starts", "graphs", "joined-kernels"] as const;
export type Shortcut = (typeof SHORTCUTS)[number];

/** What the self-test needs of a device whose kernels it must prove. */
export interface Card {
  backend: "cuda" | "cuda-emulated";
  /** The path of the built kernels. */
  library: string;
  /** Tells this card, its driver and its libraries from others. */
  identity: string;
  /** Programs that have yet to run do without these shortcuts, and take the others. */
  turnOff(shortcuts: readonly Shortcut[]): void;
}

export interface RunOptions {
  /** Row counts, for tensors that have an `extent`. */
  extents?: readonly number[];
  /** How many times the program runs, back to back. */
  repeat?: number;
}

/**
 * Buffers and programs on one device. Writes, reads, runs and frees take effect in the order of the calls, on a native
 * thread. A failure rejects that call's promise, names the op, and leaves the device usable. Its `code` is
 * `OUT_OF_MEMORY` if memory ran out, and `NOT_FINITE` if logits were not finite.
 */
export interface Device {
  readonly info: DeviceInfo;
  /** If present, an engine loads only once the card has passed its self-test. */
  readonly card?: Card;
  /** A buffer of zeros, aligned to 256 bytes. */
  allocate(bytes: number): number;
  /** Copies `data` to the start of `to`. The caller may reuse `data` as soon as the call returns. */
  write(to: Pick<Tensor, "buffer" | "offset">, data: ArrayBufferView): Promise<void>;
  read(from: Pick<Tensor, "buffer" | "offset">, bytes: number): Promise<ArrayBuffer>;
  /** Where some bytes lie, for another native library. It is good until their buffer is freed. */
  address(of: Pick<Tensor, "buffer" | "offset">, bytes: number): unknown;
  /** Checks the ops' shapes and bounds, and returns a program. A profile counts its time under `phase`. */
  compile(ops: readonly Op[], phase?: string): number;
  run(program: number, options?: RunOptions): Promise<void>;
  /** Runs a program, and gives the seconds that each op took. A GPU launches them one by one, with no graph. */
  time(program: number, options?: RunOptions): Promise<Float64Array>;
  /** Leaves anything in a buffer, so that its memory can go back to the system until it is next written. */
  discard(buffer: number): void;
  /** Frees a buffer or a program. Running a program whose buffer was freed is an error. */
  free(handle: number): void;
  /** Waits for the work in hand, and frees everything. */
  close(): Promise<void>;
}
