/** Several servers of one model as one `ChatModel`: each request goes to the least loaded, and outlives any of them. */
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { OpenAI } from "openai";
import pLimit from "p-limit";
import { InputError } from "../support/errors.js";
import { sum } from "../support/numbers.js";
import { stopwatch } from "../support/time.js";
import { type ChatApiRequest, chatApiModel } from "./chat-api.js";
import type { ChatModel } from "./chat-model.js";
import { discover, type Listing } from "./discovery.js";
import { explainEndpoint, openClient } from "./endpoint.js";
import { endpointKey, withoutKey } from "./endpoint-key.js";
import { causeOf, httpUrl } from "./remote/access.js";

export interface PoolOptions {
  /** Each server's address, such as `http://localhost:8000`. */
  urls: readonly string[];
  /** Servers of other models are left out. Without it, all must serve the same one. */
  model?: string;
  /** A server that takes longer to give its load counts as lost. By default 10. */
  probeSeconds?: number;
  /** Whether the model is to think. By default it does as it was trained. */
  thinking?: boolean;
  /** Is told when a server is lost. */
  warn?(message: string): void;
}

/** While it is in use, loads are read this often. That also finds a server that has hung, or come back. */
const REFRESH_SECONDS = 1;
/** How long a request goes on trying while every server's queue is full. */
const BUSY_SECONDS = 600;

class Member {
  /** Our open requests, and everyone else's when it was last asked. */
  ours = 0;
  others = 0;
  /** Present while it is up. `lost` ends its requests when it is not. */
  link: { listing: Listing; client: OpenAI; lost: AbortController } | undefined;
  failure: string | undefined;
  probe: Promise<void> | undefined;

  constructor(readonly origin: string) {}

  /** How full its batch would be with one more request. */
  get load(): number {
    return (this.ours + this.others + 1) / this.link!.listing.load.batch;
  }
}

class Pool {
  readonly limit = pLimit(1);
  readonly #members: Member[];
  readonly #key = endpointKey();
  #model: string | undefined;
  #discovered: Promise<void> | undefined;
  #open = 0;
  /** Whether a request has come since the last tick. Quick ones may never be open at one. */
  #wasAsked = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly options: PoolOptions) {
    const advice = "A server must be a URL such as http://localhost:8000. A key goes in OPENAI_API_KEY.";
    const origins = new Set(options.urls.map((url) => httpUrl(url, advice).origin));
    if (origins.size === 0) throw new InputError("There are no servers. Give at least one.");
    this.#members = [...origins].map((origin) => new Member(origin));
    this.#model = options.model;
  }

  async complete(request: ChatApiRequest): Promise<unknown> {
    this.#discovered ??= this.#discover().catch((error) => {
      this.#discovered = undefined;
      throw error;
    });
    await this.#discovered;
    this.#open++;
    this.#wasAsked = true;
    this.#timer ??= setInterval(() => this.#tick(), 1000 * REFRESH_SECONDS).unref();
    return this.#send(request).finally(() => this.#open--);
  }

  get #live(): Member[] {
    return this.#members.filter(({ link }) => link);
  }

  get #failures(): string {
    return this.#members.map(({ origin, failure }) => `${origin}: ${failure}`).join("; ");
  }

  async #discover(): Promise<void> {
    const listed = await Promise.all(this.#members.map((member) => this.#listings(member)));
    const names = [...new Set(listed.flatMap((listings) => listings?.map(({ name }) => name) ?? []))];
    if (this.#model === undefined && names.length > 1)
      throw new InputError(`The servers have different models, ${JSON.stringify(names)}. Name the one to use.`);
    this.#model ??= names[0];
    for (const [i, member] of this.#members.entries()) await this.#update(member, listed[i]);
    if (this.#live.length === 0) throw new InputError(`No server can be used (${this.#failures}). Check their URLs.`);
  }

  async #send(request: ChatApiRequest): Promise<unknown> {
    const seconds = stopwatch();
    // A request that itself brings servers down is not sent for ever.
    for (let losses = 0; losses <= 2 * this.#members.length; ) {
      if (this.#live.length === 0) await this.#refresh();
      const [member] = this.#live.sort((a, b) => a.load - b.load);
      if (!member) break;
      const { client, listing, lost } = member.link!;
      // The client never takes its listener off a signal, so each request gets one of its own.
      const own = new AbortController();
      const abort = () => own.abort();
      lost.signal.addEventListener("abort", abort);
      member.ours++;
      try {
        const options = { signal: own.signal, maxRetries: 0 };
        // A stream is never silent for long. `fetch` gives up after five silent minutes, and a proxy sooner.
        const streamed = {
          model: listing.name,
          ...request,
          stream: true as const,
          stream_options: { include_usage: true },
        };
        return withoutKey(await client.chat.completions.stream(streamed, options).finalChatCompletion(), this.#key);
      } catch (error) {
        const { status = 500 } = error as { status?: number };
        const isBusy = status === 429 && seconds() < BUSY_SECONDS;
        if (status < 500 && !isBusy) throw explainEndpoint(error, client.baseURL, this.#key);
        if (isBusy) {
          member.others += listing.load.batch;
          await sleep(1000 * REFRESH_SECONDS * Math.random());
        } else {
          if (!lost.signal.aborted) this.#lose(member, causeOf(error, [this.#key]));
          losses++;
        }
      } finally {
        member.ours--;
        lost.signal.removeEventListener("abort", abort);
      }
    }
    throw new Error(`No server could answer (${this.#failures}).`);
  }

  #tick(): void {
    const isInUse = this.#open > 0 || this.#wasAsked;
    this.#wasAsked = false;
    if (isInUse) return void this.#refresh();
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  async #refresh(): Promise<void> {
    for (const member of this.#members) {
      member.probe ??= this.#listings(member)
        .then((listings) => this.#update(member, listings))
        .catch((error) => this.#lose(member, causeOf(error)))
        .finally(() => {
          member.probe = undefined;
        });
    }
    await Promise.all(this.#members.map(({ probe }) => probe));
  }

  /** Undefined if the server does not answer. */
  #listings(member: Member): Promise<Listing[] | undefined> {
    const signal = AbortSignal.timeout(1000 * (this.options.probeSeconds ?? 10));
    return discover(member.origin, signal).catch((error) => void this.#lose(member, causeOf(error)));
  }

  async #update(member: Member, listings: Listing[] | undefined): Promise<void> {
    if (!listings) return;
    const listing = listings.find(({ name }) => name === this.#model);
    if (!listing) return this.#lose(member, `it does not list ${this.#model ?? "a model"} at this address`);
    member.others = Math.max(0, listing.load.replies - member.ours);
    if (member.link) return;
    member.link = { listing, client: await openClient(listing.endpoint, this.#key), lost: new AbortController() };
    setMaxListeners(0, member.link.lost.signal);
    member.failure = undefined;
    this.#resize();
  }

  #lose(member: Member, failure: string): void {
    if (member.failure === undefined) this.options.warn?.(`The server ${member.origin} is left out: ${failure}.`);
    member.failure = failure;
    member.link?.lost.abort();
    member.link = undefined;
    this.#resize();
  }

  /** No more requests are open than the batches hold, so that the rest can still go to whichever server is free first. */
  #resize(): void {
    this.limit.concurrency = Math.max(1, sum(this.#live.map(({ link }) => link!.listing.load.batch)));
  }
}

/** The key, if the servers need one, is read from OPENAI_API_KEY. */
export function serverPoolModel(options: PoolOptions): ChatModel {
  const pool = new Pool(options);
  return chatApiModel({
    limit: pool.limit,
    thinking: options.thinking,
    complete: (request) => pool.complete(request),
    explain: (error) => (error instanceof Error ? error : new Error(String(error))),
  });
}
