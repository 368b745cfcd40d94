/**
 * A GPU with no kernels, in place of `src/engine/device/backends.ts`. Its programs only take time, and it counts the time
 * in which its queue is empty.
 */
import { openSync, readSync } from "node:fs";
import { CUDA_TRAITS } from "#dist/engine/device/traits.js";
import { EXTENT } from "#dist/engine/model/activations.js";

/** Weights and activations are not kept. */
const MOST_KEPT_BYTES = 2 ** 22;

/** A copy to or from the card is taken to cost 10 µs, and to move 10 GB/s. */
const [COPY_MS, COPY_BYTES_A_MS] = [0.01, 1e7];

const schedstat = openSync("/proc/thread-self/schedstat");
const line = Buffer.alloc(96);
let ownMs = 0;

const queuedMs = () => line.toString("latin1", 0, readSync(schedstat, line, 0, line.length, 0)).split(" ")[1] / 1e6;

/** Milliseconds, without those that the stub took, and those in which this thread waited for a core. */
function now() {
  const [before, time, after] = [queuedMs(), performance.now(), queuedMs()];
  return before === after ? time - after - ownMs : now();
}

function offTheClock(work) {
  const start = now();
  const result = work();
  const spent = now() - start;
  ownMs += spent;
  return result;
}

/**
 * The benchmark sets these before a device is opened.
 * - `msOf(phase, tokens)`: how long a program takes.
 * - `handOverMs`: how long it takes to wake the device's thread, or the main one.
 * - `nextReply()`: the tokens of the next request that is seen.
 * - `onRun(phase, waitedMs)`: a program starts, and the device has waited this long since the one before.
 */
export const stub = {};

class StubDevice {
  info = { ...CUDA_TRAITS, description: "a stub", threads: 1, freeBytes: 78 * 2 ** 30 };
  #handles = new Map();
  #replies = new Map();
  #queue = [];
  #freeAt = now();
  #waitedMs = 0;

  allocate = (bytes) => this.#add(bytes <= MOST_KEPT_BYTES ? new Uint8Array(bytes) : undefined);
  compile = (ops, phase = "other") => this.#add({ phase, sample: ops.find(({ op }) => op === "sample") });
  discard = () => {};
  free = () => {};
  close = () => this.#enqueue(0);

  write = ({ buffer, offset }, data) => {
    this.#handles.get(buffer)?.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), offset);
    return this.#copy(data.byteLength);
  };

  read = ({ buffer, offset }, bytes) => {
    const copy = this.#handles.get(buffer)?.buffer.slice(offset, offset + bytes) ?? new ArrayBuffer(bytes);
    return this.#copy(bytes, copy);
  };

  run = (program, { extents = [], repeat = 1 } = {}) => {
    const { phase, sample } = this.#handles.get(program);
    const tokens = extents[EXTENT.tokens] ?? 0;
    const done = this.#enqueue(repeat * stub.msOf(phase, tokens));
    stub.onRun(phase, this.#waitedMs);
    this.#waitedMs = 0;
    if (sample) offTheClock(() => this.#sample(sample, tokens, repeat));
    return done;
  };

  #add(value) {
    return this.#handles.set(this.#handles.size + 1, value).size;
  }

  /** No kernel runs meanwhile, so it counts as waiting. */
  #copy(bytes, value) {
    const ms = COPY_MS + bytes / COPY_BYTES_A_MS;
    this.#waitedMs += ms;
    return this.#enqueue(ms, value);
  }

  #enqueue(ms, value) {
    const start = Math.max(this.#freeAt, now() + stub.handOverMs);
    this.#waitedMs += start - this.#freeAt;
    this.#freeAt = start + ms;
    if (this.#queue.length === 0) setImmediate(this.#poll);
    return new Promise((resolve) => this.#queue.push({ at: this.#freeAt + stub.handOverMs, resolve, value }));
  }

  /** A timer is too coarse. */
  #poll = () => {
    const time = now();
    while (this.#queue[0]?.at <= time) {
      const { resolve, value } = this.#queue.shift();
      resolve(value);
    }
    if (this.#queue.length > 0) setImmediate(this.#poll);
  };

  /** The `sample` op's bookkeeping, with each request's tokens from `nextReply`. */
  #sample(op, rows, steps) {
    const view = ({ buffer, offset, rows, cols }) =>
      new Int32Array(this.#handles.get(buffer).buffer, offset, rows * cols);
    const names = ["keys", "positions", "lastPositions", "counts", "sampled", "stopTokens"];
    const [keys, positions, lastPositions, counts, sampled, stopTokens] = names.map((name) => view(op[name]));
    for (let row = 0; row < rows; row++) {
      if (positions[row] === -1) continue;
      const key = `${keys[2 * row]} ${keys[2 * row + 1]}`;
      if (!this.#replies.has(key)) this.#replies.set(key, { first: positions[row], tokens: stub.nextReply() });
      const { first, tokens } = this.#replies.get(key);
      for (let step = 0; step < steps && positions[row] !== -1; step++) {
        const isLast = positions[row] - first === tokens.length - 1;
        sampled[row * steps + counts[row]++] = isLast ? stopTokens[0] : tokens[positions[row] - first];
        positions[row] = isLast || positions[row] === lastPositions[row] ? -1 : positions[row] + 1;
      }
    }
  }
}

export const cpuBackends = async () => ["cpu-portable"];
export const openBackend = async () => new StubDevice();
