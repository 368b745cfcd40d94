import type { Device } from "../device/device.js";
import type { Op } from "../device/ops.js";
import type { Adapter } from "./adapter.js";

/** A program for each adapter (or for none), compiled when it is first asked for. */
export function programPerAdapter<A extends Adapter | undefined>(
  device: Device,
  phase: string,
  opsFor: (adapter: A) => Op[],
) {
  const programs = new Map<A, number>();
  return (adapter: A): number => {
    if (!programs.has(adapter)) programs.set(adapter, device.compile(opsFor(adapter), phase));
    return programs.get(adapter)!;
  };
}
