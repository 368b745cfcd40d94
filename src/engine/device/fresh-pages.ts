import type { Device } from "./device.js";
import { Mirror } from "./memory.js";

/** A huge page. Linux starts a buffer on one if the buffer's size is a multiple of it. */
export const PAGE_BYTES = 2 ** 21;

/**
 * Returns a function that takes the host's pages for ranges of a buffer, on all threads at once. It may write anything
 * there. Left to the op that first writes to a page, one thread would take it while the others wait.
 */
export function pageTaker(device: Device, buffer: number, bytes: number) {
  const pages = Math.floor(bytes / PAGE_BYTES);
  if (!device.info.isHostMemory || pages === 0) return undefined;
  const column = { rows: pages, cols: 1, extent: 0 };
  const io = new Mirror(device, { slots: { dtype: "i32", ...column }, rows: { dtype: "f32", ...column } });
  const store = { buffer, offset: 0, dtype: "f32", rows: pages, cols: PAGE_BYTES / 4 } as const;
  const { slots, rows } = io.tensors;
  const program = device.compile([{ op: "stash", store, slots, parts: [{ rows }] }], "memory");
  return (ranges: readonly { start: number; end: number }[]): Promise<unknown> => {
    let count = 0;
    for (const { start, end } of ranges) {
      for (let page = Math.ceil(start / PAGE_BYTES); page < Math.min(pages, end / PAGE_BYTES); page++)
        io.host.slots[count++] = page;
    }
    return Promise.all([io.upload(), device.run(program, { extents: [count] })]);
  };
}
