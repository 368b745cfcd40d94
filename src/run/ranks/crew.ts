/** Rank 0's line to the other ranks. Once the run stops, for any rank's reason, every wait for them rejects. */
import type { World } from "../../engine/ranks/world.js";
import type { Results } from "../folder/results.js";
import type { TrainOptions } from "../options.js";
import {
  type Answer,
  type Call,
  errorOf,
  failureOf,
  type Method,
  type Order,
  type Report,
  type RunEnd,
} from "./messages.js";

export class Crew {
  /** The ranks other than 0. */
  readonly ranks: number[];
  /** Those of any rank. */
  readonly saveRequests = new EventTarget();
  readonly #stop = new AbortController();
  readonly signal = this.#stop.signal;
  readonly #pending = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  #nextId = 0;

  /** Lends `run` a crew, and gives the other ranks its outcome. */
  static async lead(world: World, options: TrainOptions, run: (crew: Crew) => Promise<Results>): Promise<Results> {
    const crew = new Crew(world);
    const { signal, saveRequests } = options;
    if (signal?.aborted) crew.stop(signal.reason);
    signal?.addEventListener("abort", () => crew.stop(signal.reason), crew.#stop);
    saveRequests?.addEventListener("save", () => crew.#askToSave(), crew.#stop);
    const listening = crew.ranks.map((rank) => crew.#listen(rank).catch((error) => crew.stop(error)));
    const end = (outcome: RunEnd) => {
      crew.stop(new Error("The run has ended."));
      for (const rank of crew.ranks) world.send(rank, { end: outcome } satisfies Order);
      return Promise.all(listening);
    };
    const results = await run(crew).catch(async (error) => {
      await end({ failure: failureOf(error) });
      throw error;
    });
    await end({ results });
    return results;
  }

  private constructor(readonly world: World) {
    this.ranks = Array.from({ length: world.size - 1 }, (_, i) => i + 1);
  }

  /** Has a rank start the calls at once, and gives the answer to each as it comes. */
  ask<M extends Method>(rank: number, calls: Call<M>[]): Promise<Answer<M>>[] {
    if (!this.signal.aborted) this.world.send(rank, { firstId: this.#nextId, calls });
    return calls.map(() => this.#expect(this.#nextId++));
  }

  askAll<M extends Method>(...call: Call<M> & [M, ...unknown[]]): Promise<Answer<M>[]> {
    return Promise.all(this.ranks.flatMap((rank) => this.ask<M>(rank, [call])));
  }

  /** Does not wait. A failure stops the run. */
  tellAll(...call: Call): void {
    Promise.all(this.ranks.flatMap((rank) => this.ask(rank, [call]))).catch((error) => this.stop(error));
  }

  /** Starts something that needs the other ranks, and gives up on it if the run stops. */
  unlessStopped(start: () => Promise<void>): Promise<void> {
    const id = this.#nextId++;
    const outcome = this.#expect<void>(id);
    if (!this.signal.aborted) {
      start().then(
        () => this.#take(id)?.resolve(undefined),
        (error) => this.#take(id)?.reject(error),
      );
    }
    return outcome;
  }

  stop(reason: unknown): void {
    this.#stop.abort(reason);
    for (const id of this.#pending.keys()) this.#take(id)!.reject(this.signal.reason);
  }

  #expect<T>(id: number): Promise<T> {
    if (this.signal.aborted) return Promise.reject(this.signal.reason);
    return new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }));
  }

  #take(id: number) {
    const waiter = this.#pending.get(id);
    this.#pending.delete(id);
    return waiter;
  }

  #askToSave(): void {
    this.saveRequests.dispatchEvent(new Event("save"));
  }

  async #listen(rank: number): Promise<void> {
    for (;;) {
      const report = (await this.world.receive(rank)) as Report;
      if (report === "left") return;
      if (report === "save") this.#askToSave();
      else if ("value" in report) this.#take(report.id)?.resolve(report.value);
      else if (report.id === undefined) this.stop(errorOf(report.failure, rank));
      else this.#take(report.id)?.reject(errorOf(report.failure, rank));
    }
  }
}
