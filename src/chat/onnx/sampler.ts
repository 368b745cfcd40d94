/** Samples from an ONNX graph. Whoever is waiting is batched together, and a finished row leaves at once. */

import { setImmediate } from "node:timers/promises";
import type { DeviceSettings } from "../../engine/device/open.js";
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import type { OnnxFiles } from "../../engine/model/files/onnx.js";
import { checkRequest, type Sampled, type SampleRequest, type TokenSampler } from "../../engine/sampling/sampler.js";
import { InputError } from "../../support/errors.js";
import { largest, sum } from "../../support/numbers.js";
import { randomStream } from "../../support/random.js";
import { Batch } from "./batch.js";
import { openSession, type Session } from "./runtime.js";

const MOST_ROWS = 32;
/** The most that a batch's keys and values may grow to. Each step copies them. */
const CACHE_BYTES = 2 ** 29;

interface Row extends Pick<Sampled, "tokens" | "logProbs"> {
  request: SampleRequest;
  random(): number;
  isOver: boolean;
  resolve(sampled: Sampled): void;
  reject(error: unknown): void;
}

/** A token from the whole distribution, by a uniform `draw`. Temperature 0 takes the likeliest, and scores it at 1. */
export function chooseToken(
  logits: Float32Array,
  temperature: number,
  draw: number,
): { token: number; logProb: number } {
  let best = 0;
  for (let i = 1; i < logits.length; i++) if (logits[i]! > logits[best]!) best = i;
  const scaled = (token: number) => (logits[token]! - logits[best]!) / (temperature || 1);
  let total = 0;
  for (let i = 0; i < logits.length; i++) total += Math.exp(scaled(i));
  if (Number.isNaN(total)) throw new Error("The ONNX model gave logits that are not finite. Export it again.");
  let token = best;
  if (temperature > 0) {
    let reached = 0;
    for (token = 0; token < logits.length - 1; token++) {
      reached += Math.exp(scaled(token));
      if (reached > draw * total) break;
    }
  }
  return { token, logProb: scaled(token) - Math.log(total) };
}

export class OnnxSampler implements TokenSampler {
  readonly maxPositions: number;
  readonly #waiting: Row[] = [];
  /** Those in the batch, in its order. */
  #rows: Row[] = [];
  #draining: Promise<void> | undefined;

  constructor(
    private readonly session: Session,
    private readonly files: Pick<OnnxFiles, "architecture" | "stopTokens" | "takesPadding">,
  ) {
    this.maxPositions = files.architecture.maxPositions;
  }

  async sample(request: SampleRequest): Promise<Sampled> {
    checkRequest(request, this.files.architecture.vocab, this.maxPositions);
    const { signal } = request;
    signal?.throwIfAborted();
    const own = { request: { ...request, prompt: [...request.prompt] }, random: randomStream(request.key) };
    let abort!: () => void;
    return new Promise<Sampled>((resolve, reject) => {
      const row: Row = { ...own, tokens: [], logProbs: [], isOver: false, resolve, reject };
      abort = () => this.#fail(row, signal?.reason);
      signal?.addEventListener("abort", abort);
      this.#waiting.push(row);
      this.#draining ??= this.#drain();
    }).finally(() => signal?.removeEventListener("abort", abort));
  }

  /** Nothing is kept between an episode's turns. */
  release(): void {}

  /** Fails the requests that are left, and closes the graph once its step in hand is done. */
  async close(): Promise<void> {
    for (const row of [...this.#rows, ...this.#waiting]) this.#fail(row, new Error("The ONNX model was closed."));
    await this.#draining;
    await this.session.close();
  }

  #fail(row: Row, reason: unknown): void {
    row.isOver = true;
    row.reject(reason);
  }

  #hasRoom(rows: readonly Row[]): boolean {
    const width = sum(attentionsOf(this.files.architecture).map(({ kvHeads, headDim }) => 2 * kvHeads * headDim));
    const longest = largest(rows.map(({ request }) => request.prompt.length + request.maxNewTokens));
    const bytes = rows.length * longest * width * Float32Array.BYTES_PER_ELEMENT;
    return rows.length === 1 || (this.files.takesPadding && rows.length <= MOST_ROWS && bytes <= CACHE_BYTES);
  }

  #extend(row: Row, logits: Float32Array): void {
    const { request, tokens, logProbs } = row;
    try {
      const { token, logProb } = chooseToken(logits, request.temperature, row.random());
      tokens.push(token);
      logProbs.push(logProb);
      request.onTokens?.([token], [logProb]);
      const hasStopped = this.files.stopTokens.includes(token);
      row.isOver ||= hasStopped || tokens.length === request.maxNewTokens;
      if (row.isOver) row.resolve({ tokens, logProbs, finishReason: hasStopped ? "stop" : "length" });
    } catch (error) {
      this.#fail(row, error);
    }
  }

  /** The next step's batch: the rows of `last` that go on, and as many waiting ones as fit. Undefined if there are none. */
  async #nextBatch(last: Batch | undefined): Promise<Batch | undefined> {
    const places = this.#rows.flatMap((row, index) => (row.isOver ? [] : { batch: last!, index }));
    let hasChanged = places.length < this.#rows.length;
    this.#rows = this.#rows.filter(({ isOver }) => !isOver);
    while (this.#waiting[0] && this.#hasRoom([...this.#rows, this.#waiting[0]])) {
      const row = this.#waiting.shift()!;
      if (row.isOver) continue;
      this.#rows.push(row);
      // A row feeds its prompt's last token itself, which makes its first step like any other.
      const batch = await Batch.of(this.session, this.files.architecture, row.request.prompt.slice(0, -1));
      places.push({ batch, index: 0 });
      hasChanged = true;
    }
    if (places.length === 0) return undefined;
    return hasChanged ? Batch.join(places) : last;
  }

  async #drain(): Promise<void> {
    // Lets callers who ask together all arrive.
    await setImmediate();
    let batch: Batch | undefined;
    while (this.#rows.length + this.#waiting.length > 0) {
      try {
        batch = await this.#nextBatch(batch);
        const inputs = this.#rows.map(({ request, tokens }) => [tokens.at(-1) ?? request.prompt.at(-1)!]);
        const logits = await batch?.feed(inputs);
        for (const [i, row] of this.#rows.entries()) if (!row.isOver) this.#extend(row, logits![i]!);
      } catch (error) {
        for (const row of this.#rows.splice(0)) this.#fail(row, error);
      }
    }
    this.#draining = undefined;
  }
}

/** A sampler on the CPU, which must be closed. Once `signal` fires, replies reject with its reason. */
export async function openOnnxSampler(
  files: OnnxFiles,
  { device, threads, signal }: Pick<DeviceSettings, "device" | "threads"> & { signal?: AbortSignal },
): Promise<OnnxSampler> {
  if (device === "cuda")
    throw new InputError(`${files.name} is an ONNX model, which runs on the CPU. Use device "cpu".`);
  const session = await openSession(files.graph, threads);
  const run: Session["run"] = (inputs) => (signal?.aborted ? Promise.reject(signal.reason) : session.run(inputs));
  return new OnnxSampler({ ...session, run }, files);
}
