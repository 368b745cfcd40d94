/** Sampling's side of kept activations: the ops that put rows aside, and which slot each row of a run gets. */
import { Mirror } from "../device/memory.js";
import type { Op } from "../device/ops.js";
import type { Tensor } from "../device/tensor.js";
import { EXTENT } from "../model/activations.js";
import type { Adapter } from "../model/adapter.js";
import type { Kept } from "../model/kept.js";
import { type KeptToken, type KeptTokens, NOWHERE } from "../model/kept-tokens.js";
import { forwardOps, type Pass } from "../model/transformer.js";
import type { Fill, Row } from "./scheduler.js";

/** `count` tokens of a row's prompt and reply, from `position` on. */
interface Feed {
  row: Row;
  position: number;
  count: number;
}

function ioShapes({ fillTokens, rows }: { fillTokens: number; rows: number }) {
  const ints = (count: number) => ({ dtype: "i32", rows: count, cols: 1, extent: EXTENT.tokens }) as const;
  return { slots: ints(fillTokens), logitPlaces: ints(rows) };
}

export class Keeper {
  readonly #io: Mirror<ReturnType<typeof ioShapes>>;
  /** How far each row has been followed. */
  readonly #cursors = new WeakMap<Row, { tokens: KeptTokens; last: KeptToken; length: number }>();

  constructor(
    readonly kept: Kept,
    sizes: Parameters<typeof ioShapes>[0],
  ) {
    this.#io = new Mirror(kept.model.device, ioShapes(sizes));
  }

  /** The whole forward pass, even for a prompt, as the backward pass reads every layer. */
  forwardOps(pass: Pass): Op[] {
    const { slots } = this.#io.tensors;
    const afterLayer = (layer: number) => [this.kept.layer("stash", slots, pass.states, layer)];
    return [...forwardOps({ ...pass, forwardOnly: false, afterLayer }), this.kept.ends("stash", slots, pass.states)];
  }

  logitsOp(logits: Tensor): Op {
    return this.kept.logits(this.#io.tensors.logitPlaces, logits);
  }

  /** Readies a run of these fills. */
  fill(adapter: Adapter, fills: readonly Fill[]): Promise<unknown> {
    const feeds = fills.map(({ row, position, tokens }) => ({ row, position, count: tokens.length }));
    return this.#feed(this.kept.open(adapter), feeds);
  }

  /** Any rows of the run beyond those of `feeds` are not kept. */
  #feed(tokens: KeptTokens, feeds: readonly Feed[]): Promise<unknown> {
    const claimed = new Map<KeptToken, number>();
    let index = 0;
    for (const { row, position, count } of feeds) {
      for (let length = position + 1; length <= position + count; length++, index++) {
        const token = this.#follow(tokens, row, length);
        if (tokens.claimSlot(token, row.episode ?? row)) claimed.set(token, index);
      }
    }
    // A later claim may have taken an earlier one's slot.
    this.#io.host.slots.fill(NOWHERE);
    for (const [{ slot }, row] of claimed) this.#io.host.slots[row] = slot;
    return Promise.all([this.kept.backSlots(), this.#io.upload()]);
  }

  /** Readies one decode step. Call `drawn` once each row has its new token. */
  step(adapter: Adapter, rows: readonly (Row & { temperature: number })[]) {
    const tokens = this.kept.open(adapter);
    const places = this.kept.placesFor(rows.map(({ temperature }) => temperature));
    this.#io.host.logitPlaces.fill(NOWHERE).set(places);
    const lengthOf = (row: Row) => row.prompt.length + row.tokens.length;
    const feeds = rows.map((row) => ({ row, position: lengthOf(row) - 1, count: 1 }));
    const drawOf = (row: Row) => ({ token: row.tokens.at(-1)!, kept: this.#follow(tokens, row, lengthOf(row)) });
    return {
      uploaded: this.#feed(tokens, feeds),
      drawn: () => this.kept.drawn(rows.filter((_, i) => places[i] !== NOWHERE).map(drawOf)),
    };
  }

  /** The last of a row's first `length` tokens. */
  #follow(tokens: KeptTokens, row: Row, length: number): KeptToken {
    let cursor = this.#cursors.get(row);
    if (cursor?.tokens !== tokens || cursor.length > length) {
      cursor = { tokens, last: tokens.root, length: 0 };
      this.#cursors.set(row, cursor);
    }
    for (; cursor.length < length; cursor.length++) {
      const token = row.prompt[cursor.length] ?? row.tokens[cursor.length - row.prompt.length]!;
      cursor.last = tokens.add(cursor.last, token);
    }
    return cursor.last;
  }
}
