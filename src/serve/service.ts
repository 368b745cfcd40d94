/** The served model behind every protocol: its prompts, its limits and its queue. */
import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Answer, Answerer, Ask, OnWords, Sampling } from "../chat/answering/ask.js";
import { Continuations } from "../chat/answering/continuations.js";
import { cancelled, invalid, Refusal } from "../chat/answering/refusal.js";
import { fittingPrompt, type TokenModel, tokenAnswer } from "../chat/answering/token-answer.js";
import { type ReplyJob, type TokenSource, tokenReply } from "../chat/answering/token-reply.js";
import { asTrained } from "../chat/trained-prompt.js";
import type { TrainedPrompt } from "../engine/model/files/trained-prompt.js";
import type { Sampled } from "../engine/sampling/sampler.js";
import type { ChatFormat, Message, PromptOptions } from "../engine/text/chat-format.js";
import { messageOf } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { option } from "../support/wording.js";

export interface Served extends TokenSource {
  name: string;
  /** For other agents to read. */
  description: string;
  /** More names that a request may give. */
  aliases: readonly string[];
  /** Equal for servers with the same weights, adapter, precision and prompt. */
  fingerprint?: string;
  vocab: number;
  defaults: TrainedPrompt;
  /** The replies that are sampled together, and those that may wait. */
  batch: number;
  queue: number;
}

export class Service implements Answerer {
  readonly name: string;
  readonly chat: ChatFormat;
  readonly context: number;
  readonly #continuations: Continuations | undefined;
  #replies = 0;
  readonly #requests = new Set<AbortController>();

  constructor(
    readonly model: Served,
    private readonly observer: Observer,
  ) {
    ({ name: this.name, chat: this.chat, context: this.context } = model);
    if (model.defaults.continues) this.#continuations = new Continuations((...given) => this.#prepared(...given));
  }

  /** The replies that are being sampled or waiting, how many are sampled together, and how many are taken at most. */
  get load(): { replies: number; batch: number; limit: number } {
    const { batch, queue } = this.model;
    return { replies: this.#replies, batch, limit: batch + queue };
  }

  requireModel(name: string | undefined): void {
    if (name === undefined || name === this.model.name || this.model.aliases.includes(name)) return;
    const message = `There is no model ${JSON.stringify(name.slice(0, 200))}. Use ${JSON.stringify(this.model.name)}, or start the server with that name as ${option("name")}.`;
    throw new Refusal(404, "model_not_found", message, { param: "model" });
  }

  requireRoom(replies: number): void {
    const { limit } = this.load;
    if (replies > limit) throw invalid("n", `the request is for ${replies} replies, and the server takes ${limit}.`);
    if (this.#replies + replies <= limit) return;
    const headers = { "Retry-After": "1" };
    throw new Refusal(429, "queue_full", "The server's queue is full. Try again shortly.", { headers });
  }

  answer(ask: Ask, signal: AbortSignal, onWords: OnWords): Promise<Answer> {
    this.requireModel(ask.model);
    this.requireRoom(ask.n);
    // A request has its places from now on, as it may wait for its grammar before it starts.
    let held = ask.n;
    this.#replies += held;
    const release = () => {
      this.#replies -= held;
      held = 0;
    };
    const model: TokenModel = {
      chat: this.chat,
      context: this.context,
      encode: (...given) => this.encode(...given),
      start: (...given) => {
        release();
        return this.start(...given);
      },
    };
    const answer = this.#continuations?.answer(model, ask, signal, onWords) ?? tokenAnswer(model, ask, signal, onWords);
    return answer.finally(release);
  }

  /** A conversation as the model was trained to see it. */
  encode(messages: readonly Message[], options: PromptOptions): number[] {
    return this.chat.encodePrompt(...this.#prepared(messages, options));
  }

  #prepared(messages: readonly Message[], { thinking, tools }: PromptOptions): [Message[], PromptOptions] {
    const { defaults } = this.model;
    return [asTrained(messages, defaults), { thinking: thinking ?? defaults.thinking, tools }];
  }

  /** Text or token ids to go on from, as they stand. */
  rawPrompt(given: string | readonly number[], param: string): readonly number[] {
    const { chat, vocab, context } = this.model;
    const encode = () => (typeof given === "string" ? chat.encodeRaw(given) : given);
    const prompt = fittingPrompt(context, given.length, param, encode);
    if (prompt.length === 0) throw invalid(param, "it has no tokens.");
    if (prompt.some((id) => id >= vocab)) throw invalid(param, `token ids must be below ${vocab}.`);
    return prompt;
  }

  /**
   * Starts a reply for each job, or throws at once if the queue has no room for all. `signal` ends them and frees their
   * places, and so does the failure of one. A reply's tokens end with the one that ended it.
   */
  start(jobs: readonly ReplyJob[], sampling: Sampling, signal: AbortSignal): Promise<Sampled>[] {
    this.requireRoom(jobs.length);
    const { vocab } = this.model;
    if ([...(sampling.logitBias?.keys() ?? [])].some((id) => id >= vocab))
      throw invalid("logit_bias", `token ids must be below ${vocab}.`);
    const request = new AbortController();
    setMaxListeners(0, request.signal);
    const abort = () => request.abort(cancelled());
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
    this.#requests.add(request);
    this.#replies += jobs.length;
    const seed = sampling.seed ?? randomInt(2 ** 47);
    const replies = jobs.map(async (job, index) => {
      try {
        // The first reply has the random numbers of `rl-train generate`.
        const key = [seed, "generate", ...(index > 0 ? [index] : [])];
        return await tokenReply(this.model, job, sampling, { key, signal: request.signal });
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
}
