/**
 * Decodes a batch in which some row has a `Choice`. The host sees each token before the next is drawn, and works out that
 * row's penalties and mask while the device runs the model. A row with no `Choice` gets the bytes that it gets anywhere.
 */
import type { Device, RunOptions } from "../device/device.js";
import { Mirror } from "../device/memory.js";
import type { Op, Sample } from "../device/ops.js";
import { EXTENT } from "../model/activations.js";
import type { Adapter } from "../model/adapter.js";
import { programPerAdapter } from "../model/programs.js";
import { type Choice, MOST_TOP_LOG_PROBS } from "./choice.js";

function steeringShapes({ logits: { rows, cols: vocab } }: Sample, edits: number, masks: number) {
  const perRow = <T extends "i32" | "f32">(dtype: T, cols: number) => ({ dtype, rows, cols, extent: EXTENT.sequences });
  const top = Math.min(MOST_TOP_LOG_PROBS, vocab);
  return {
    edits: { dtype: "f32", rows: edits, cols: 4 } as const,
    masks: { dtype: "i32", rows: masks, cols: Math.ceil(vocab / 32) } as const,
    rules: perRow("i32", 5),
    shares: perRow("f32", 2),
    topTokens: perRow("i32", top),
    topLogProbs: perRow("f32", top),
  };
}

type Choices = readonly (Choice | undefined)[];

/** The decoder's copy of the `sample` op's outputs. */
interface Draws {
  host: Record<"counts" | "sampled", Int32Array>;
  download(first: "counts"): Promise<void>;
}

export class Steerer {
  readonly #forward: (adapter: Adapter | undefined) => number;
  /** It is allocated at the first steered step, and grows with the edits and masks of a batch. */
  #sampling: { io: Mirror<ReturnType<typeof steeringShapes>>; program: number } | undefined;

  /** `logitsOps` are those of a decode step that come before `sample`. */
  constructor(
    private readonly device: Device,
    logitsOps: (adapter: Adapter | undefined) => Op[],
    private readonly sample: Sample,
    private readonly draws: Draws,
  ) {
    this.#forward = programPerAdapter(device, "decode", logitsOps);
  }

  /** Does what `repeat` plain steps do, and downloads their draws. It stops early rather than wait for a slow mask. */
  async run(adapter: Adapter | undefined, choices: Choices, { extents, repeat = 1 }: RunOptions): Promise<void> {
    const { device, draws } = this;
    for (let step = 0; step < repeat; step++) {
      const draw = async () => {
        await Promise.all(choices.map((choice) => choice?.pending));
        const wantsTop = choices.some((choice) => choice?.top);
        await Promise.all([
          ...this.#upload(choices),
          device.run(this.#sampling!.program, { extents }),
          draws.download("counts"),
          wantsTop && this.#sampling!.io.download("topTokens"),
        ]);
      };
      const results = await Promise.allSettled([device.run(this.#forward(adapter), { extents }), draw()]);
      for (const result of results) if (result.status === "rejected") throw result.reason;
      this.#advance(choices, step);
      if (choices.some((choice) => choice?.isLate)) return;
    }
  }

  #upload(choices: Choices): Promise<void>[] {
    let [edits, masks] = [0, 0];
    for (const choice of choices) {
      edits += (choice?.edits.length ?? 0) / 4;
      if (choice?.mask) masks++;
    }
    const { host, tensors } = this.#roomFor(edits, masks);
    [edits, masks] = [0, 0];
    choices.forEach((choice, i) => {
      const { topCount = 0, edits: own = [], mask, topK = 0, topP = 1, minP = 0 } = choice ?? {};
      host.rules.set([topCount, edits, own.length / 4, mask ? masks : -1, topK], 5 * i);
      host.shares.set([topP, minP], 2 * i);
      host.edits.set(own, 4 * edits);
      edits += own.length / 4;
      if (mask) host.masks.set(mask, masks++ * tensors.masks.cols);
    });
    const used = { edits, masks, rules: choices.length, shares: choices.length };
    return (Object.keys(used) as (keyof typeof used)[])
      .filter((name) => used[name] > 0)
      .map((name) => this.device.write(tensors[name], host[name].subarray(0, used[name] * tensors[name].cols)));
  }

  #roomFor(edits: number, masks: number) {
    const { edits: lastEdits, masks: lastMasks } = this.#sampling?.io.tensors ?? {};
    if (!lastEdits || !lastMasks || edits > lastEdits.rows || masks > lastMasks.rows) {
      const room = (needed: number, last = 1) => (needed > last ? 2 * needed : last);
      const mostMasks = Math.min(room(masks, lastMasks?.rows), this.sample.logits.rows);
      const io = new Mirror(this.device, steeringShapes(this.sample, room(edits, lastEdits?.rows), mostMasks));
      const last = this.#sampling;
      this.#sampling = { io, program: this.device.compile([{ ...this.sample, steering: io.tensors }], "decode") };
      if (last) this.device.free(last.program);
      last?.io.free();
    }
    return this.#sampling!.io;
  }

  #advance(choices: Choices, step: number): void {
    const { counts, sampled } = this.draws.host;
    const { host, tensors } = this.#sampling!.io;
    choices.forEach((choice, i) => {
      if (!choice || counts[i]! <= step) return;
      const first = i * tensors.topTokens.cols;
      const entry = (_: unknown, k: number) => ({
        token: host.topTokens[first + k]!,
        logProb: host.topLogProbs[first + k]!,
      });
      choice.top?.push(Array.from({ length: choice.topCount }, entry));
      choice.advance(sampled[i * this.sample.sampled.cols + step]!);
    });
  }
}
