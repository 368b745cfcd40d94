import type { Device } from "../device/device.js";

/** One buffer that is the KV cache while sampling and the activations while training, as the two never overlap. */
export class Workspace {
  readonly buffer: number;
  #last: Promise<unknown> = Promise.resolve();
  #lastUser: object | undefined;

  constructor(
    readonly device: Device,
    bytes: number,
  ) {
    this.buffer = device.allocate(bytes);
  }

  /**
   * Runs `work` once earlier work is done. It must expect anything in the buffer, unless `isIntact` says that the turn
   * before was also `user`'s. Whatever changes an adapter takes a turn too, so that no KV cache outlasts its weights.
   */
  use<T>(work: (isIntact: boolean) => Promise<T>, user: object = {}): Promise<T> {
    const isIntact = this.#lastUser === user;
    this.#lastUser = user;
    const result = this.#last.then(() => work(isIntact));
    this.#last = result.catch(() => {});
    return result;
  }

  /** Gives its memory back until the next use. */
  discard(): Promise<void> {
    return this.use(async () => this.device.discard(this.buffer));
  }
}
