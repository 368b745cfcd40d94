/** Several servers of one model as one `ChatModel`: each request goes to the least loaded, and outlives any of them. */
import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import { InputError } from "../support/errors.js";
import { pause, TransferError, withRetries } from "../support/http.js";
import { sum } from "../support/numbers.js";
import { stopwatch } from "../support/time.js";
import { chatApiModel } from "./chat-api.js";
import type { ChatModel } from "./chat-model.js";
import { discover, type Listing } from "./discovery.js";
import { endpointKey } from "./endpoint-key.js";
import { type ApiClient, apiClient, wholeCompletion } from "./openai/client.js";
import type { ChatApiRequest } from "./openai/request.js";
import { causeOf, httpUrl } from "./remote/access.js";
import { Caller } from "./remote/calls.js";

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
/** The code of a request's failure when its server was lost. */
const LOST = "server_lost";
const DIFFERENT = "with other weights, or another adapter, precision or prompt";

class Member {
  /** Our open requests, and everyone else's when it was last asked. */
  ours = 0;
  others = 0;
  /** Present while it is up. `lost` ends its requests when it is not. */
  link: { listing: Listing; client: ApiClient; lost: AbortController } | undefined;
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
  readonly key = endpointKey();
  #model: string | undefined;
  #fingerprint: string | undefined;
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

  async complete(request: ChatApiRequest, signal: AbortSignal): Promise<unknown> {
    this.#discovered ??= this.#discover().catch((error) => {
      this.#discovered = undefined;
      throw error;
    });
    await this.#discovered;
    this.#open++;
    this.#wasAsked = true;
    this.#timer ??= setInterval(() => this.#tick(), 1000 * REFRESH_SECONDS).unref();
    return this.#send(request, signal).finally(() => this.#open--);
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
    const known = listed.flatMap((each) => each ?? []).filter((each) => each.name === this.#model && each.fingerprint);
    const other = known.find(({ fingerprint }) => fingerprint !== known[0]!.fingerprint);
    if (other)
      throw new InputError(
        `${known[0]!.endpoint} and ${other.endpoint} both serve ${this.#model}, but ${DIFFERENT}. Start them alike.`,
      );
    for (const [i, member] of this.#members.entries()) this.#update(member, listed[i]);
    if (this.#live.length === 0) throw new InputError(`No server can be used (${this.#failures}). Check their URLs.`);
  }

  #send(request: ChatApiRequest, signal: AbortSignal): Promise<unknown> {
    const seconds = stopwatch();
    const isBusy = (error: unknown) => (error as TransferError).status === 429 && seconds() < BUSY_SECONDS;
    return withRetries(() => this.#sendOnce(request, signal), {
      // A request that itself brings servers down is not sent for ever.
      retries: 2 * this.#members.length,
      firstWaitSeconds: REFRESH_SECONDS,
      isWorthRetrying: (error) => isBusy(error) || (error as TransferError).code === LOST,
      isFree: isBusy,
      wait: (most) => pause(most * Math.random(), signal),
      signal,
    });
  }

  async #sendOnce(request: ChatApiRequest, signal: AbortSignal): Promise<unknown> {
    if (this.#live.length === 0) await this.#refresh();
    const [member] = this.#live.sort((a, b) => a.load - b.load);
    if (!member) throw new InputError(`No server could answer (${this.#failures}). Start one again.`);
    const { client, listing, lost } = member.link!;
    member.ours++;
    try {
      // A stream is never silent for long, and a proxy may end a connection that is.
      const streamed = { model: listing.name, ...request, stream: true, stream_options: { include_usage: true } };
      return await wholeCompletion(await client("/chat/completions", AbortSignal.any([signal, lost.signal]), streamed));
    } catch (error) {
      signal.throwIfAborted();
      const { status = 500 } = error as TransferError;
      if (status === 429) member.others += listing.load.batch;
      if (status < 500 || error instanceof InputError) throw error;
      if (!lost.signal.aborted) this.#lose(member, causeOf(error, [this.key]));
      throw new TransferError(`${member.origin}: ${member.failure}`, { status, code: LOST, retryAfter: 0 });
    } finally {
      member.ours--;
    }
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

  #update(member: Member, listings: Listing[] | undefined): void {
    if (!listings) return;
    const listing = listings.find(({ name }) => name === this.#model);
    this.#fingerprint ??= listing?.fingerprint;
    if (!listing || (listing.fingerprint ?? this.#fingerprint) !== this.#fingerprint) {
      const absent = `it does not list ${this.#model ?? "a model"} at this address`;
      this.#lose(member, listing ? `it serves ${this.#model} ${DIFFERENT}` : absent);
      return;
    }
    member.others = Math.max(0, listing.load.replies - member.ours);
    if (member.link) return;
    member.link = { listing, client: apiClient(listing.endpoint, this.key), lost: new AbortController() };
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
    label: "The servers",
    advice: "Check their URLs and OPENAI_API_KEY.",
    key: pool.key,
    // The pool does its own retries, on another server. One that hangs is found by its silence, and not by a time-out.
    caller: new Caller({ retries: 0, requests_per_minute: null, timeout_seconds: 86_400 }),
    // Thinking stays in the text, as in the replies of a local model.
    complete: (request, _messages, { signal }) => pool.complete({ ...request, reasoning_format: "none" }, signal),
  });
}
