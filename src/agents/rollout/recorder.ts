/** Answers the requests of one episode of a user's agent, within its limits, and records them. */
import type { Answer, Answerer, Ask } from "../../chat/answering/ask.js";
import { digestOf, messageOfReply, nameAfter, namesOf } from "../../chat/answering/history.js";
import { Refusal } from "../../chat/answering/refusal.js";
import type { ChatModel } from "../../chat/chat-model.js";
import { asTrained } from "../../chat/trained-prompt.js";
import type { TrainedPrompt } from "../../engine/model/files/trained-prompt.js";
import type { Message } from "../../engine/text/message.js";
import { InputError } from "../../support/errors.js";
import { sum } from "../../support/numbers.js";
import type { Sampling } from "../episode.js";
import { type EpisodeSettings, episodeTokens } from "../settings.js";
import { type Replied, replyTo } from "./replies.js";
import type { Turn } from "./turns.js";

export const MODEL_NAME = "rl-train";

/** An agent that keeps sending requests that are refused or cancelled is ended after so many. */
const MOST_REFUSALS = 16;

export const episodeOver = () => new Refusal(401, "episode_over", "The episode is over, or the request was cancelled.");

export interface Rules extends Pick<EpisodeSettings, "max_turns" | "max_tokens"> {
  max_sequences: number;
  /** What `serve` will put around a bare conversation. */
  prompt: TrainedPrompt;
}

/** What the episode's host is told. */
export interface Watcher {
  /** The agent waits for the model until `reply` settles. */
  waitsFor(reply: Promise<unknown>): void;
  /** The episode cannot go on. `error` is present if the model has failed. */
  end(error?: unknown): void;
}

interface Recorded extends Turn {
  /** The name of the conversation that it ends. Absent if none can go on from it. */
  name?: string;
  depth: number;
  /** The tokens of the first prompt that it goes back to. */
  firstTokens: number;
  /** Stands for the model's cache of it, until another turn takes that over. */
  cache?: object;
}

export class Recorder implements Answerer {
  readonly name = MODEL_NAME;
  readonly turns: Recorded[] = [];
  /** The limit that the agent has run into, if any, and what it was told. */
  limit?: { ending: "turn_limit" | "token_limit"; message: string };
  /** The requests that are under way, or that the agent has cancelled. */
  unanswered = 0;
  readonly #over = new AbortController();
  readonly #ids = new Set<string>();
  readonly #caches = new Set<object>();
  #refusals = 0;

  constructor(
    private readonly model: ChatModel,
    private readonly sampling: Sampling,
    private readonly rules: Rules,
    private readonly watcher: Watcher,
  ) {}

  /** Nothing is streamed before it is whole, so all that an agent has seen is on record, and timing has no part in that. */
  answer(given: Ask, left: AbortSignal): Promise<Answer> {
    const ask = { ...given, messages: asTrained(given.messages, this.rules.prompt) };
    const signal = AbortSignal.any([left, this.#over.signal]);
    const names = namesOf(ask.messages, { tools: ask.tools, thinking: ask.thinking ?? this.model.tokens?.thinking });
    const parent = this.#extendedBy(ask.messages, names);
    const replies = Promise.all(Array.from({ length: ask.n }, () => this.#reply(ask, names.at(-1)!, parent, signal)));
    this.watcher.waitsFor(replies);
    this.unanswered++;
    void replies.catch(() => {}).then(() => signal.aborted || this.unanswered--);
    return replies.then(
      (all) => ({
        replies: all.map(({ said }) => said),
        promptTokens: all[0]!.promptTokens,
        replyTokens: sum(all.map(({ tokenCount }) => tokenCount ?? 0)),
      }),
      (error) => Promise.reject(this.#met(signal.aborted ? episodeOver() : error)),
    );
  }

  /** Cancels the replies that are under way. They are not recorded. */
  close(): void {
    this.#over.abort();
    for (const cache of this.#caches) this.model.release?.(cache);
  }

  /** The latest reply of ours that `messages` hold. Equal ones are told apart by their calls' ids, where those are kept. */
  #extendedBy(messages: readonly Message[], names: readonly string[]): Recorded | undefined {
    const known = new Set(this.turns.map(({ name }) => name));
    const at = names.findLastIndex((name) => known.has(name));
    if (at < 0) return undefined;
    const equal = this.turns.filter(({ name }) => name === names[at]).sort((a, b) => (a.id < b.id ? -1 : 1));
    const id = messages[at]!.tool_calls?.[0]?.id;
    const own = id === undefined ? undefined : equal.find(({ reply }) => reply.tool_calls![0]!.id === id);
    return own ?? equal.find(({ cache }) => cache) ?? equal[0];
  }

  /** A request's random numbers follow from what it asks, and from how often just that was asked before. */
  #newId({ messages, mustCall, schema, sampling }: Ask, name: string): string {
    const request = digestOf([name, messages.map(({ content }) => content), mustCall, schema, sampling]).slice(0, 16);
    let repeat = 0;
    while (this.#ids.has(`${request}-${repeat}`)) repeat++;
    this.#ids.add(`${request}-${repeat}`);
    return `${request}-${repeat}`;
  }

  /** The cache of `parent` if no other turn has taken it, or else that of a new sequence. */
  #cacheAfter(parent: Recorded | undefined): object {
    const { max_turns, max_sequences } = this.rules;
    const refusal = (message: string) => new Refusal(400, "turn_limit", message);
    if (parent && parent.depth >= max_turns)
      throw refusal(`A conversation may have ${max_turns} replies (episode.max_turns).`);
    if (!parent?.cache && this.#caches.size >= max_sequences)
      throw refusal(`An episode may begin ${max_sequences} conversations (rollout.max_sequences).`);
    const cache = parent?.cache ?? {};
    if (parent) parent.cache = undefined;
    this.#caches.add(cache);
    return cache;
  }

  async #reply(ask: Ask, name: string, parent: Recorded | undefined, signal: AbortSignal): Promise<Replied> {
    const { model, sampling, rules } = this;
    signal.throwIfAborted();
    const isNew = !parent?.cache;
    const cache = this.#cacheAfter(parent);
    const id = this.#newId(ask, name);
    const wanted = ask.sampling.maxNewTokens ?? Number.POSITIVE_INFINITY;
    const replied = await replyTo(model, {
      ...sampling,
      ask,
      key: [...sampling.key, id],
      maxNewTokens: Math.min(wanted, sampling.maxNewTokens),
      after: parent?.trace && { past: parent.trace, later: ask.messages.slice(parent.asked.length + 1) },
      episode: cache,
      roomFor: (tokens) => episodeTokens(rules, parent?.firstTokens ?? tokens),
      signal,
    }).catch((error) => {
      // A client that tries again gets what it would have got.
      this.#ids.delete(id);
      if (isNew) this.#caches.delete(cache);
      else parent!.cache = cache;
      throw error;
    });
    signal.throwIfAborted();
    const { said, tokenCount, trace, promptTokens, canGoOn } = replied;
    for (const [i, call] of said.calls.entries())
      if (trace || !call.id) call.id = `call_${digestOf([id, i]).slice(0, 24)}`;
    // A lower limit that the request has set is the agent's own business.
    const isOwnLimit = wanted < sampling.maxNewTokens && wanted <= (tokenCount ?? wanted);
    if (said.finishReason === "length" && !isOwnLimit)
      this.#note("token_limit", "A reply was cut off by max_new_tokens or episode.max_tokens.");
    const reply = messageOfReply(said);
    const place = { parent, depth: (parent?.depth ?? 0) + 1, firstTokens: parent?.firstTokens ?? promptTokens, cache };
    const turn = { id, asked: ask.messages, reply, tokenCount, trace, ...place };
    this.turns.push(canGoOn ? { ...turn, name: nameAfter(name, reply) } : turn);
    return replied;
  }

  /** Of two limits, the same one is kept whichever came first. */
  #note(ending: "turn_limit" | "token_limit", message: string): void {
    if (!this.limit || message < this.limit.message) this.limit = { ending, message };
  }

  /** What the agent is told of an error. One that is not about its request ends the episode. */
  #met(error: unknown): Refusal {
    const refusal = Refusal.of(error);
    const isOwn = refusal === error || (this.model.tokens && error instanceof InputError);
    if (refusal.code === "turn_limit") this.#note("turn_limit", refusal.message);
    if (refusal.code === "context_length_exceeded")
      this.#note("token_limit", `A request did not fit episode.max_tokens. ${refusal.message}`);
    if (!isOwn) this.watcher.end(error);
    else if (++this.#refusals > MOST_REFUSALS) this.watcher.end();
    return refusal;
  }
}
