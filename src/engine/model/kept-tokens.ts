/** Which tokens have their activations kept, and where, on integers only. A token is found by the tokens before it. */
import type { MicroBatch } from "./micro-batches.js";

export const NOWHERE = -1;

/** A token at the end of one list of tokens. */
export interface KeptToken {
  readonly id: number;
  readonly parent: KeptToken | undefined;
  /** The row of the stores that holds what the layers computed from it. */
  slot: number;
  /** The row that holds what the output head gave for it, as a prediction. */
  head: number;
}

/** Above every token id, so that a parent and a token make one number. */
const TOKEN_LIMIT = 2 ** 24;

export class KeptTokens {
  readonly root: KeptToken = { id: 0, parent: undefined, slot: NOWHERE, head: NOWHERE };
  readonly #children = new Map<number, KeptToken>();
  /** The tokens that each sequence has slots for, oldest sequence first. */
  readonly #held: KeptToken[][] = [];
  readonly #ages = new WeakMap<object, number>();
  #slots = 0;
  #isFull = false;
  #heads = 0;

  /** `hasSlot` is asked for each slot in turn, until it refuses one. */
  constructor(readonly limits: { heads: number; hasSlot(slot: number): boolean }) {}

  get hasHeads(): boolean {
    return this.#heads < this.limits.heads;
  }

  find(parent: KeptToken | undefined, token: number): KeptToken | undefined {
    return parent && this.#children.get(parent.id * TOKEN_LIMIT + token);
  }

  add(parent: KeptToken, token: number): KeptToken {
    const found = this.find(parent, token);
    if (found) return found;
    const child = { id: this.#children.size + 1, parent, slot: NOWHERE, head: NOWHERE };
    this.#children.set(parent.id * TOKEN_LIMIT + token, child);
    return child;
  }

  /**
   * Gives `token` a slot on behalf of `sequence`, and returns whether it got a new one. A token is of use only with all
   * those before it, and a whole sequence saves more than several parts. So when no slot is free, the youngest sequence
   * gives up its last.
   */
  claimSlot(token: KeptToken, sequence: object): boolean {
    if (token.slot !== NOWHERE || (token.parent !== this.root && token.parent!.slot === NOWHERE)) return false;
    if (!this.#ages.has(sequence)) this.#ages.set(sequence, this.#held.push([]) - 1);
    const age = this.#ages.get(sequence)!;
    this.#isFull ||= !this.limits.hasSlot(this.#slots);
    if (!this.#isFull) token.slot = this.#slots++;
    else {
      const youngest = this.#held.findLastIndex((held) => held.length > 0);
      if (youngest <= age) return false;
      const taken = this.#held[youngest]!.pop()!;
      [token.slot, taken.slot] = [taken.slot, NOWHERE];
    }
    this.#held[age]!.push(token);
    return true;
  }

  /** Gives `token` a row for the head's results, and returns it. It is `NOWHERE` if the token has one, or none is left. */
  claimHead(token: KeptToken): number {
    if (token.head !== NOWHERE || !this.hasHeads) return NOWHERE;
    token.head = this.#heads++;
    return token.head;
  }

  /** The slot of each of a micro-batch's rows, and the head's row for each of its targets. */
  placesOf({ tokens, segments, targetRows, targets }: MicroBatch): { slots: number[]; heads: number[] } {
    const rows: (KeptToken | undefined)[] = [];
    for (let i = 0; i < segments.length; i += 3) {
      const parent = 3 * segments[i + 2]!;
      let last = parent < 0 ? this.root : rows[segments[parent]! + segments[parent + 1]! - 1];
      while (rows.length < segments[i]! + segments[i + 1]!) {
        last = this.find(last, tokens[rows.length]!);
        rows.push(last);
      }
    }
    return {
      slots: rows.map((row) => row?.slot ?? NOWHERE),
      heads: Array.from(targets, (target, i) => this.find(rows[targetRows[i]!], target)?.head ?? NOWHERE),
    };
  }
}
