/** The served model behind every protocol: its prompts, its limits and its queue. */
import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import { asTrained } from "../chat/trained-prompt.js";
import type { TrainedPrompt } from "../engine/model/files/trained-prompt.js";
import type { Sampled, SampleRequest } from "../engine/sampling/sampler.js";
import type { ChatFormat, Message, PromptOptions } from "../engine/text/chat-format.js";
import { TemplateError } from "../engine/text/template.js";
import { messageOf } from "../support/errors.js";
import { sum } from "../support/numbers.js";
import type { Observer } from "../support/observer.js";
import { invalid, Refusal } from "./refusal.js";
import { type Piece, TextStream } from "./text-stream.js";

export interface Served {
  name: string;
  /** For other agents to read. */
  description: string;
  /** More names that a request may give. */
  aliases: readonly string[];
  /** Equal for servers with the same weights, adapter, precision and prompt. */
  fingerprint?: string;
  chat: ChatFormat;
  vocab: number;
  defaults: TrainedPrompt;
  sample(request: SampleRequest): Promise<Sampled>;
  context: number;
  /** The replies that are sampled together, and those that may wait. */
  batch: number;
  queue: number;
}

export interface ReplyJob {
  prompt: readonly number[];
  /** Whether the reply goes on from the prompt's text, and is no text of its own. */
  continues?: boolean;
  onPiece(piece: Piece): void;
}

export interface Sampling {
  /** The reply also ends where the context does. */
  maxNewTokens?: number;
  temperature: number;
  /** Without one, each request gets its own. */
  seed?: number;
  stop: readonly string[];
}

/** Tokenising holds up every other client, so text that is far beyond the context is refused unread. */
const CHARACTERS_PER_TOKEN = 16;
/** Enough for a character of four bytes. */
const TOKENS_BEFORE = 4;
const STOPPED = Symbol("a stop string");

export class Service {
  #replies = 0;
  readonly #requests = new Set<AbortController>();

  constructor(
    readonly model: Served,
    private readonly observer: Observer,
  ) {}

  /** The replies that are being sampled or waiting, how many are sampled together, and how many are taken at most. */
  get load(): { replies: number; batch: number; limit: number } {
    const { batch, queue } = this.model;
    return { replies: this.#replies, batch, limit: batch + queue };
  }

  requireModel(name: string | undefined): void {
    if (name === undefined || name === this.model.name || this.model.aliases.includes(name)) return;
    const message = `There is no model ${JSON.stringify(name.slice(0, 200))}. Use ${JSON.stringify(this.model.name)}.`;
    throw new Refusal(404, "model_not_found", message, { param: "model" });
  }

  requireRoom(replies: number): void {
    const { limit } = this.load;
    if (replies > limit) throw invalid("n", `the request is for ${replies} replies, and the server takes ${limit}.`);
    if (this.#replies + replies <= limit) return;
    const headers = { "Retry-After": "1" };
    throw new Refusal(429, "queue_full", "The server's queue is full. Try again shortly.", { headers });
  }

  /** A conversation in the model's template. Nothing that a client writes becomes a control token. */
  chatPrompt(given: readonly Message[], { thinking, tools }: PromptOptions, param: string): number[] {
    const { chat, defaults } = this.model;
    this.#requireShort(JSON.stringify([given, tools]).length, param);
    const messages = asTrained(given, defaults);
    try {
      return this.fitting(chat.encodePrompt(messages, { thinking: thinking ?? defaults.thinking, tools }), param);
    } catch (error) {
      // Where the server keeps its files is not the client's business.
      throw error instanceof TemplateError ? invalid(param, error.reason) : error;
    }
  }

  /** Text or token ids to go on from, as they stand. */
  rawPrompt(given: string | readonly number[], param: string): readonly number[] {
    const { chat, vocab } = this.model;
    this.#requireShort(given.length, param);
    const prompt = typeof given === "string" ? chat.encodeRaw(given) : given;
    if (prompt.length === 0) throw invalid(param, "it has no tokens.");
    if (prompt.some((id) => id >= vocab)) throw invalid(param, `token ids must be below ${vocab}.`);
    return this.fitting(prompt, param);
  }

  /** `prompt`, if it leaves room for a reply. */
  fitting<Prompt extends readonly number[]>(prompt: Prompt, param: string): Prompt {
    if (prompt.length < this.model.context) return prompt;
    throw this.#tooLong(`${prompt.length} tokens`, param);
  }

  /**
   * Starts a reply for each job, or throws at once if the queue has no room for all. `signal` ends them and frees their
   * places, and so does the failure of one. A reply's tokens end with the one that ended it.
   */
  start(jobs: readonly ReplyJob[], sampling: Sampling, signal: AbortSignal): Promise<Sampled>[] {
    this.requireRoom(jobs.length);
    const request = new AbortController();
    setMaxListeners(0, request.signal);
    const abort = () => request.abort(new Refusal(499, "cancelled", "The request was cancelled."));
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
    this.#requests.add(request);
    this.#replies += jobs.length;
    const seed = sampling.seed ?? randomInt(2 ** 47);
    const replies = jobs.map(async (job, index) => {
      try {
        // The first reply has the random numbers of `rl-train generate`.
        return await this.#reply(job, sampling, [seed, "generate", ...(index > 0 ? [index] : [])], request.signal);
      } catch (error) {
        if (!request.signal.aborted) this.observer.warn?.(`A request failed: ${messageOf(error)}`);
        request.abort(Refusal.of(error));
        throw request.signal.reason;
      } finally {
        this.#replies--;
      }
    });
    void Promise.allSettled(replies).then(() => {
      signal.removeEventListener("abort", abort);
      this.#requests.delete(request);
    });
    return replies;
  }

  /** Ends every reply. */
  close(): void {
    for (const request of this.#requests) request.abort(new Refusal(503, "closing", "The server is closing."));
  }

  async #reply(job: ReplyJob, sampling: Sampling, key: SampleRequest["key"], signal: AbortSignal): Promise<Sampled> {
    const { prompt, onPiece } = job;
    const { chat, context, sample } = this.model;
    const before = job.continues ? prompt.slice(-TOKENS_BEFORE) : [];
    const stream = new TextStream((ids) => chat.decode(ids), sampling.stop, before);
    const reply: Sampled = { tokens: [], logProbs: [], finishReason: "stop" };
    let opened = job.continues ? "" : chat.openedThinking(prompt);
    const give = ({ text, tokens }: Piece) => {
      if (text === "" && tokens.length === 0) return;
      onPiece({ text: opened + text, tokens });
      opened = "";
    };
    const onTokens = (tokens: number[], logProbs: number[]) => {
      for (const [i, id] of tokens.entries()) {
        reply.tokens.push(id);
        reply.logProbs.push(logProbs[i]!);
        if (!chat.stopTokens.includes(id)) stream.push(id, logProbs[i]!);
        if (stream.isStopped) throw STOPPED;
      }
      give(stream.take());
    };
    const maxNewTokens = Math.min(sampling.maxNewTokens ?? context, context - prompt.length);
    const request = { prompt, maxNewTokens, temperature: sampling.temperature, key, signal, onTokens };
    const sampled = await sample(request).catch((error) => (error === STOPPED ? reply : Promise.reject(error)));
    give(stream.end());
    return stream.isStopped ? reply : sampled;
  }

  #requireShort(characters: number, param: string): void {
    if (characters > CHARACTERS_PER_TOKEN * this.model.context) throw this.#tooLong(`${characters} characters`, param);
  }

  #tooLong(size: string, param: string): Refusal {
    const message = `The prompt has ${size}, and the context holds ${this.model.context} tokens with the reply. Shorten it.`;
    return new Refusal(400, "context_length_exceeded", message, { param });
  }
}

export function usageOf(prompts: readonly (readonly number[])[], replies: readonly Sampled[]) {
  const prompt_tokens = sum(prompts.map((prompt) => prompt.length));
  const completion_tokens = sum(replies.map(({ tokens }) => tokens.length));
  return { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens };
}
