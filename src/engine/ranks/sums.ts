/** Sums a tensor over all ranks: through MPI on CPUs, and through NCCL between GPUs. */
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError, messageOf } from "../../support/errors.js";
import { builtLibrary, type OnBuild } from "../device/build.js";
import type { Device } from "../device/device.js";
import { readFloats } from "../device/memory.js";
import { byteSize, type Tensor } from "../device/tensor.js";
import { INSTALL_NCCL, ncclLibraries } from "../device/toolchain.js";
import { gpuOrdinal, ownSeat } from "./seats.js";
import type { World } from "./world.js";

export interface Sums {
  /** What carries them, for people. */
  readonly name: string;
  /** Rank 0 makes an invitation, and every rank joins with it. */
  invite(): Uint8Array;
  join(invitation: Uint8Array): Promise<void>;
  /** Replaces fp32 values by their sums. Every rank must call it, with no work of its device under way on them. */
  sum(tensor: Tensor): Promise<void>;
  /** Gives up any sum that is under way. It comes before the device's own `close`. */
  close(): Promise<void>;
}

interface Nccl {
  load(path: string): number;
  uniqueId(): Uint8Array;
  communicator(ordinal: number): {
    join(id: Uint8Array, rank: number, size: number): Promise<void>;
    sum(address: unknown, count: number): Promise<void>;
    close(): Promise<void>;
  };
}

/** NCCL can be stuck for good in connecting to a rank that has died. */
const CLOSE_MS = 5000;

/** One that was built for a newer C++ runtime than Node's, as conda's may be, does not load. Then the next is tried. */
function loadFirst(nccl: Nccl): number {
  let failure: unknown;
  for (const library of ncclLibraries()) {
    try {
      return nccl.load(library);
    } catch (error) {
      failure ??= error;
    }
  }
  throw new Error(`It did not load: ${messageOf(failure)}. Install NVIDIA's own build with: ${INSTALL_NCCL}`);
}

export async function loadNccl(onBuild?: OnBuild): Promise<{ nccl: Nccl; name: string }> {
  try {
    const nccl: Nccl = createRequire(import.meta.url)(await builtLibrary("nccl", onBuild));
    const version = loadFirst(nccl);
    return { nccl, name: `NCCL ${Math.floor(version / 10_000)}.${Math.floor(version / 100) % 100}.${version % 100}` };
  } catch (error) {
    throw new InputError(`Several GPUs need NCCL to train together. ${messageOf(error)}`);
  }
}

async function openSums(world: World, device: Device, onBuild?: OnBuild): Promise<Sums> {
  if (device.info.isHostMemory) {
    return {
      name: "MPI",
      invite: () => new Uint8Array(),
      join: async () => {},
      // On a copy, so that a sum that is given up writes to no freed buffer.
      async sum(tensor) {
        const values = await readFloats(device, tensor);
        await world.sum(values);
        await device.write(tensor, values);
      },
      close: async () => {},
    };
  }
  const { nccl, name } = await loadNccl(onBuild);
  const communicator = nccl.communicator(gpuOrdinal(ownSeat()));
  return {
    name,
    invite: () => nccl.uniqueId(),
    join: (id) =>
      communicator.join(id, world.rank, world.size).catch((error) => {
        if (!/Duplicate GPU|Multiple Ranks/i.test(messageOf(error))) throw error;
        throw new InputError(`Two ranks have the same GPU. Start one rank for each GPU. ${messageOf(error)}`);
      }),
    sum: (tensor) => communicator.sum(device.address(tensor, byteSize(tensor)), tensor.rows * tensor.cols),
    // It fails only on a GPU that has failed already, whose first error says more.
    close: () => Promise.race([communicator.close().catch(() => {}), sleep(CLOSE_MS, undefined, { ref: false })]),
  };
}

/** Lends `work` the sums of a device that stays open meanwhile. */
export async function withSums<T>(
  world: World,
  device: Device,
  onBuild: OnBuild | undefined,
  work: (sums: Sums) => Promise<T>,
): Promise<T> {
  const sums = await openSums(world, device, onBuild);
  try {
    return await work(sums);
  } finally {
    await sums.close();
  }
}
