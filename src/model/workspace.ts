import type { Device } from "../device/device.js";

/** One buffer that is the KV cache while sampling and the activations while training, as the two never overlap. */
export class Workspace {
  readonly buffer: number;
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    readonly device: Device,
    bytes: number,
  ) {
    this.buffer = device.allocate(bytes);
  }

  /** Runs `work` once earlier work is done. It must expect anything in the buffer. */
  use<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }

  /** Gives its memory back until the next use. */
  discard(): Promise<void> {
    return this.use(async () => this.device.discard(this.buffer));
  }
}
