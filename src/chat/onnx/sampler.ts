/** Samples from an ONNX graph. Whoever is waiting is batched together, and a finished row leaves at once. */

import { setImmediate } from "node:timers/promises";
import type { DeviceSettings } from "../../engine/device/open.js";
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import type { OnnxFiles } from "../../engine/model/files/onnx.js";
import { Choice, type TopLogProbs } from "../../engine/sampling/choice.js";
import { checkRequest, type Sampled, type SampleRequest, type TokenSampler } from "../../engine/sampling/sampler.js";
import { likeliest, steered } from "../../engine/sampling/steered.js";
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
  choice: Choice | undefined;
  random(): number;
  isOver: boolean;
  resolve(sampled: Sampled): void;
  reject(error: unknown): void;
}

function softmax(logits: Float32Array, temperature: number) {
  let best = 0;
  for (let i = 1; i < logits.length; i++) if (logits[i]! > logits[best]!) best = i;
  const scaled = (token: number) => (logits[token]! - logits[best]!) / (temperature || 1);
  let total = 0;
  for (let i = 0; i < logits.length; i++) total += Math.exp(scaled(i));
  if (Number.isNaN(total)) throw new Error("The ONNX model gave logits that are not finite. Export it again.");
  return { best, scaled, total, logProbOf: (token: number) => scaled(token) - Math.log(total) };
}

/** A token, by a uniform `draw`. Temperature 0 takes the likeliest, and scores it at 1. */
export function chooseToken(
  logits: Float32Array,
  temperature: number,
  draw: number,
  choice?: Choice,
): { token: number; logProb: number; top?: TopLogProbs } {
  const own = softmax(logits, temperature);
  const { best, scaled, total } = choice ? softmax(steered(logits, choice, temperature), temperature) : own;
  let token = best;
  if (temperature > 0) {
    let reached = 0;
    for (token = 0; token < logits.length - 1; token++) {
      reached += Math.exp(scaled(token));
      if (reached > draw * total) break;
    }
  }
  const scored = (each: number) => ({ token: each, logProb: own.logProbOf(each) });
  return { ...scored(token), ...(choice?.top && { top: likeliest(logits, choice.topCount).map(scored) }) };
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
    let choice: Choice | undefined;
    return new Promise<Sampled>((resolve, reject) => {
      choice = Choice.of(request, this.files.architecture.vocab, (error) => this.#fail(row, error));
      const row: Row = { ...own, choice, tokens: [], logProbs: [], isOver: false, resolve, reject };
      abort = () => this.#fail(row, signal?.reason);
      signal?.addEventListener("abort", abort);
      this.#waiting.push(row);
      this.#draining ??= this.#drain();
    }).finally(() => {
      signal?.removeEventListener("abort", abort);
      choice?.close();
    });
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
    const { request, choice, tokens, logProbs } = row;
    try {
      const { token, logProb, top } = chooseToken(logits, request.temperature, row.random(), choice);
      tokens.push(token);
      logProbs.push(logProb);
      if (top) choice!.top!.push(top);
      request.onTokens?.([token], [logProb], top && [top]);
      const hasStopped = this.files.stopTokens.includes(token);
      row.isOver ||= hasStopped || tokens.length === request.maxNewTokens;
      const finishReason = hasStopped ? "stop" : "length";
      if (row.isOver) row.resolve({ tokens, logProbs, ...(top && { topLogProbs: choice!.top }), finishReason });
      else choice?.advance(token);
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
        await Promise.all(this.#rows.map(({ choice }) => choice?.pending));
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
