/** What a grammar thread is asked, and what it answers. A `form` is a `ReplyForm` as JSON text, which also names it. */

export type Job =
  | { kind: "compile"; form: string }
  | { kind: "forget"; form: string }
  /** Takes `tokens` into reply `id`, which begins with `start`, and gives the next mask. */
  | { kind: "mask"; id: number; tokens: number[]; start?: { form: string; opening: string } }
  | { kind: "close"; id: number };

export interface Answer {
  mask?: Int32Array<ArrayBuffer>;
  /** How long the mask took. */
  ms?: number;
  /** Why a schema is not supported, and whose it is. */
  refusal?: string;
  tool?: string;
  /** The library has failed, and cannot be used again. */
  failure?: string;
}
