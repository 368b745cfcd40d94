/** Keeps a module's process or a server's connection going: times its calls, replaces it, and counts its faults. */
import pLimit, { type LimitFunction } from "p-limit";
import { briefly } from "../support/errors.js";
import { pause, withRetries } from "../support/http.js";
import type { Copy } from "../support/modules/copy.js";
import type { Service } from "../support/modules/service.js";
import { RecentCalls } from "../support/recent.js";
import { untilAborted } from "../support/timeout.js";
import { resumeOption } from "../support/wording.js";
import { BrokenCall, Fault, isFault } from "./fault.js";
import type { EpisodeSettings } from "./settings.js";

/** One life of a process or a connection. */
export interface Peer extends Pick<Copy<Service>, "death" | "checked" | "hasBegun" | "close"> {
  /** Whether it is reached over a network, so that a call can fail through no doing of its own. */
  readonly isRemote?: boolean;
}

export interface LinkOptions extends Pick<EpisodeSettings, "timeout_seconds" | "max_faults"> {
  /** Shared by all links. A call's time starts when it is let through. */
  limit: LimitFunction;
  /** Ends every wait, with an error that is no fault. */
  closed: AbortSignal;
}

/** A peer is replaced within about five seconds. A server that is being restarted needs a moment. */
const REOPENING = { retries: 4, firstWaitSeconds: 0.4, isWorthRetrying: () => true };
/** How many calls must work, one at a time, after a death that no one call could be blamed for. */
const CALLS_ALONE = 100;

/** While a promise that was given to `waitsFor` is pending, the call's time stands still. It starts anew after the last. */
type Work<P, T> = (peer: P, signal: AbortSignal, waitsFor: (promise: Promise<unknown>) => void) => Promise<T>;

interface CallOptions<P> {
  /** The peer to run on. By default, any live one. */
  pinned?: P;
  /** Is passed on to the work, and is no time-out. */
  ending?: AbortSignal;
}

const hasBegun = (peer: Peer, signal: AbortSignal) => peer.hasBegun?.(signal) ?? true;

export class Link<P extends Peer> {
  #peer: P;
  #replacing: Promise<P> | undefined;
  readonly #queue = pLimit(Number.POSITIVE_INFINITY);
  readonly #running = new Map<AbortSignal, P>();
  /** For each dead peer, the calls that it took with it. However many they are, its death is one fault. */
  readonly #suspects = new WeakMap<P, number>();
  #callsAlone = 0;
  /** For each tool, and for each method of an environment: whether its recent calls were faults. */
  readonly #recent = new Map<string, RecentCalls>();
  #stopped: Error | undefined;

  /** `name` starts a sentence, as in `The MCP server "files"`. `open` makes a peer to follow `first`. */
  constructor(
    readonly name: string,
    first: P,
    private readonly open: () => Promise<P>,
    private readonly options: LinkOptions,
  ) {
    this.#peer = first;
  }

  /** A live peer for a call of `what`. Rejects with a `Fault` if there is none to be had. */
  async peer(what: string): Promise<P> {
    this.#throwIfStopped();
    await this.#peer.checked;
    if (this.#peer.death === undefined) return this.#peer;
    this.#replacing ??= this.#replace().finally(() => {
      this.#replacing = undefined;
    });
    return untilAborted(this.#replacing, this.options.closed).catch((error) => {
      throw new Fault(this.#fault(what, `could not be reached again: ${briefly(error)}`));
    });
  }

  /**
   * Runs `work` within the time limit. It rejects with a `Fault`, and with another
   * error once there have been too many or the link is closed. `what` names the call in messages.
   */
  call<T>(what: string, work: Work<P, T>, options: CallOptions<P> = {}): Promise<T> {
    return this.options.limit(() => this.#queue(() => this.#attempt(what, work, options)));
  }

  async #attempt<T>(what: string, work: Work<P, T>, { pinned, ending }: CallOptions<P>): Promise<T> {
    const { closed, timeout_seconds: seconds } = this.options;
    this.#throwIfStopped();
    const peer = pinned ?? (await this.peer(what));
    closed.throwIfAborted();
    const controller = new AbortController();
    const signal = ending ? AbortSignal.any([controller.signal, ending]) : controller.signal;
    const abort = () => controller.abort();
    let waits = 0;
    const timer = setTimeout(() => waits === 0 && abort(), seconds * 1000);
    const waitsFor = (promise: Promise<unknown>) => {
      waits++;
      void promise.catch(() => {}).then(() => --waits === 0 && this.#running.has(signal) && timer.refresh());
    };
    closed.addEventListener("abort", abort);
    this.#running.set(signal, peer);
    try {
      const result = await untilAborted(work(peer, signal, waitsFor), controller.signal);
      this.#record(what, false);
      if (--this.#callsAlone === 0) this.#queue.concurrency = Number.POSITIVE_INFINITY;
      return result;
    } catch (error) {
      const isLate = controller.signal.aborted;
      const mayBeCaused = (isLate || !(peer.isRemote || isFault(error))) && hasBegun(peer, signal);
      // It may be late only because another call has blocked the peer.
      if (isLate && !closed.aborted) await peer.checked;
      const isNews = !this.#suspects.has(peer);
      const isShared = peer.death !== undefined && this.#mourn(peer) > 1;
      const failure =
        isLate && !isShared
          ? `timed out after ${seconds} s in ${what}`
          : (peer.death ?? `failed in ${what}: ${briefly(error)}`);
      throw new (mayBeCaused && !isShared ? BrokenCall : Fault)(this.#fault(what, failure, isNews));
    } finally {
      this.#running.delete(signal);
      clearTimeout(timer);
      closed.removeEventListener("abort", abort);
    }
  }

  /**
   * How many calls had begun on a peer when it died. Of several, none can be blamed. The next calls then run one at a
   * time, so that a policy which keeps ending the peer cannot hide among the others.
   */
  #mourn(peer: P): number {
    if (!this.#suspects.has(peer)) {
      const { length } = [...this.#running].filter(([signal, at]) => at === peer && hasBegun(peer, signal));
      this.#suspects.set(peer, length);
      if (length > 1 || this.#callsAlone > 0) {
        this.#callsAlone = CALLS_ALONE;
        this.#queue.concurrency = 1;
      }
    }
    return this.#suspects.get(peer)!;
  }

  /** Call it once `closed` has fired. */
  async close(): Promise<void> {
    await this.#replacing?.catch(() => {});
    await this.#peer.close();
  }

  async #replace(): Promise<P> {
    await this.#peer.close();
    const { timeout_seconds, closed: signal } = this.options;
    const reopen = async () => {
      this.#peer = await this.open();
      return this.#peer;
    };
    const wait = (seconds: number) => pause(Math.min(seconds, timeout_seconds), signal);
    return withRetries(reopen, { ...REOPENING, wait, signal });
  }

  #record(what: string, hasFailed: boolean) {
    if (!this.#recent.has(what)) this.#recent.set(what, new RecentCalls());
    return this.#recent.get(what)!.add(hasFailed);
  }

  /** Counts a fault, and gives its message. */
  #fault(what: string, failure: string, counts = true): string {
    const { failures: faults, calls } = counts ? this.#record(what, true) : { failures: 0, calls: 0 };
    if (faults > this.options.max_faults) {
      this.#stopped ??= new Error(
        `${this.name} had faults in ${faults} of the last ${calls} calls of ${what}; the last time, it ${failure}. ` +
          `Fix it, or raise episode.timeout_seconds or episode.max_faults, and go on with ${resumeOption()}.`,
      );
    }
    this.#throwIfStopped();
    return `${this.name} ${failure}`;
  }

  #throwIfStopped(): void {
    this.options.closed.throwIfAborted();
    if (this.#stopped) throw this.#stopped;
  }
}
