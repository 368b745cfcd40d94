/** Loads one native back end and presents it as a `Device`. */
import { createRequire } from "node:module";
import { cpus } from "node:os";
import { sum } from "../../support/numbers.js";
import { gpuOrdinal, ownSeat } from "../ranks/seats.js";
import { builtLibrary, type Library, probe } from "./build.js";
import { type Device, SHORTCUTS } from "./device.js";
import { defaultThreads, freeHostBytes } from "./host.js";
import { CUDA_TRAITS, cpuTraits } from "./traits.js";

export type BackendName = Exclude<Library, "cpu-probe" | "mpi" | "nccl">;

export interface BackendOptions {
  threads?: number;
  /** Called before a library is compiled, which takes a while. */
  onBuild?: (library: Library) => void;
}

interface NativeDevice
  extends Pick<Device, "allocate" | "read" | "address" | "compile" | "discard" | "free" | "close"> {
  description: string;
  identity: string;
  freeBytes: number;
  turnOff(bits: number): void;
  write(to: Parameters<Device["write"]>[0], data: Uint8Array): Promise<void>;
  run(program: number, extents: readonly number[], repeat: number): Promise<void>;
  run(program: number, extents: readonly number[], repeat: number, timed: true): Promise<ArrayBuffer>;
}

const require = createRequire(import.meta.url);

/** The CPU back ends that this processor can run, fastest first. */
export async function cpuBackends(): Promise<BackendName[]> {
  const supports = await probe();
  const sets = (["avx512", "avx2"] as const).filter((set) => supports[set]);
  return [...sets.map((set) => `cpu-${set}` as const), "cpu-portable"];
}

export async function openBackend(name: BackendName, options: BackendOptions = {}): Promise<Device> {
  const library = await builtLibrary(name, options.onBuild);
  const seat = ownSeat();
  const threads = options.threads ?? defaultThreads(seat);
  const native: NativeDevice = new (require(library).Device)(threads, gpuOrdinal(seat));
  const onCpu = name !== "cuda" && name !== "cuda-emulated";
  return {
    info: {
      ...(onCpu ? cpuTraits(threads) : CUDA_TRAITS),
      description: onCpu ? `${cpus()[0]?.model.trim() ?? "CPU"} (${native.description})` : native.description,
      threads,
      freeBytes: native.freeBytes < 0 ? freeHostBytes(seat) : native.freeBytes,
    },
    card: onCpu
      ? undefined
      : {
          backend: name,
          library,
          identity: native.identity,
          turnOff: (off) => native.turnOff(sum(SHORTCUTS.map((each, bit) => (off.includes(each) ? 2 ** bit : 0)))),
        },
    allocate: (bytes) => native.allocate(bytes),
    write: (to, data) => native.write(to, new Uint8Array(data.buffer, data.byteOffset, data.byteLength)),
    read: (from, bytes) => native.read(from, bytes),
    address: (of, bytes) => native.address(of, bytes),
    compile: (ops) => native.compile(ops),
    run: (program, { extents = [], repeat = 1 } = {}) => native.run(program, extents, repeat),
    time: async (program, { extents = [], repeat = 1 } = {}) =>
      new Float64Array(await native.run(program, extents, repeat, true)),
    discard: (buffer) => native.discard(buffer),
    free: (handle) => native.free(handle),
    close: () => native.close(),
  };
}
