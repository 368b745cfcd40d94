/** The ranks that a launcher started, joined through MPI. */
import { createRequire } from "node:module";
import { setImmediate as nextTurn } from "node:timers/promises";
import { deserialize, serialize } from "node:v8";
import { InputError, messageOf } from "../../support/errors.js";
import { ALONE_ADVICE, LAUNCH, type Launch } from "../../support/launch.js";
import { resumeOption } from "../../support/wording.js";
import { builtLibrary, type OnBuild } from "../device/build.js";
import { type Placement, placement, seatOf, takeSeat } from "./seats.js";

export interface World {
  readonly rank: number;
  readonly size: number;
  /** Messages go between rank 0 and each other rank, in order. They hold whatever `structuredClone` takes. */
  send(to: number, message: unknown): void;
  /** One caller at a time for each sender. It rejects, as `sum` does, once a rank is lost. */
  receive(from: number): Promise<unknown>;
  /** Replaces the values by their sums over all ranks, each of which must call it. */
  sum(values: Float32Array): Promise<void>;
  /** Watches for lost ranks while `work` runs. If this process exits meanwhile, so do all. */
  together<T>(work: () => Promise<T>): Promise<T>;
}

interface NativeWorld {
  /** These two block, for `seconds` at most. */
  hasStarted(seconds: number): boolean;
  hasEnded(seconds: number): boolean;
  rank(): number;
  size(): number;
  send(to: number, bytes: Uint8Array): void;
  sum(values: Float32Array): void;
  /** How many messages have come from a rank. A live one sends at least one a second. */
  heard(rank: number): number;
  leave(): void;
  abort(code: number): void;
}
type StartMpi = (listener: (from: number, bytes: Buffer) => void) => NativeWorld;

const [SUMMED, FAILED] = [-1, -2];
const DEFAULT_TIMEOUT_SECONDS = 30;
/** Ranks may start far apart: one compiles the binding, or its program has work to do first. */
const TIMEOUTS_TO_START = 20;
/** How long a process that has failed waits for the others to exit. After a success, it waits for as long as they live. */
const FAILED_EXIT_SECONDS = 5;
/** Waits count these ticks and read no clock, so that a whole job can be suspended. */
const TICK_SECONDS = 0.5;
/** A rank's last message. */
const EXITED = "exited";

function timeoutSeconds(): number {
  const given = process.env.RL_TRAIN_RANK_TIMEOUT;
  const seconds = given ? Number(given) : DEFAULT_TIMEOUT_SECONDS;
  if (seconds >= 2) return seconds;
  throw new InputError(`RL_TRAIN_RANK_TIMEOUT is ${JSON.stringify(given)}. Give a number of seconds, 2 or more.`);
}

export class MpiWorld implements World {
  readonly #timeout = timeoutSeconds();
  readonly #native: NativeWorld;
  readonly #inboxes: Buffer[][] = [];
  /** By sender, or `SUMMED`. */
  readonly #waiting = new Map<number, { resolve(): void; reject(error: Error): void }>();
  /** What MPI is writing to. It must not be collected, even if the sum is given up. */
  #summing: Float32Array | undefined;
  #failure: Error | undefined;
  #isAtWork = false;

  constructor(start: StartMpi) {
    this.#native = start((from, bytes) => this.#heard(from, bytes));
  }

  get rank(): number {
    return this.#native.rank();
  }

  get size(): number {
    return this.#native.size();
  }

  /** Waits for every rank. JavaScript runs only between ticks, for signals: MPI is changing the environment. */
  async start(info?: (message: string) => void): Promise<void> {
    const limit = TIMEOUTS_TO_START * this.#timeout;
    for (let ticks = 1; !this.#native.hasStarted(TICK_SECONDS); ticks++) {
      if (ticks === Math.ceil(this.#timeout / TICK_SECONDS))
        info?.(`Waiting up to ${limit} s for the other ranks to start. ${ALONE_ADVICE}.`);
      if (ticks * TICK_SECONDS >= limit)
        throw new Error(`The other ranks did not all start within ${limit} s. See their errors. ${ALONE_ADVICE}.`);
      await nextTurn();
    }
    // Node would print an uncaught error only after the exit handlers, and the job may be ended during those.
    process.on("uncaughtExceptionMonitor", (error) => {
      if (process.listenerCount("uncaughtException") > 0 || process.hasUncaughtExceptionCaptureCallback()) return;
      console.error(error);
      this.#native.abort(1);
    });
    process.on("exit", (code) => this.#leave(code));
  }

  send(to: number, message: unknown): void {
    this.#native.send(to, serialize(message));
  }

  async receive(from: number): Promise<unknown> {
    if (!this.#inboxes[from]?.length) await this.#until(from);
    const message: unknown = deserialize(this.#inboxes[from]!.shift()!);
    if (message === EXITED) throw this.#fail(`Rank ${from} has exited`);
    return message;
  }

  async sum(values: Float32Array): Promise<void> {
    if (this.#summing) throw new Error("The ranks gave up a sum, and must be started again.");
    this.#summing = values;
    this.#native.sum(values);
    await this.#until(SUMMED);
  }

  async together<T>(work: () => Promise<T>): Promise<T> {
    if (this.#isAtWork) throw new InputError("Ranks take one run at a time. Wait for train() before the next call.");
    const tick = this.#silenceWatch();
    // It also keeps the process alive while that only waits.
    const watch = setInterval(() => {
      const loss = tick();
      if (loss) this.#fail(loss);
    }, 1000 * TICK_SECONDS);
    this.#isAtWork = true;
    try {
      return await work();
    } finally {
      this.#isAtWork = false;
      clearInterval(watch);
    }
  }

  get #peers(): number[] {
    return this.rank === 0 ? Array.from({ length: this.size - 1 }, (_, i) => i + 1) : [0];
  }

  /** Returns a function to call at each tick, which tells of a rank that has been silent for too long. */
  #silenceWatch(): () => string | undefined {
    const peers = this.#peers.map((rank) => ({ rank, heard: 0, seconds: 0 }));
    return () => {
      for (const peer of peers) {
        const heard = this.#native.heard(peer.rank);
        peer.seconds = heard === peer.heard ? peer.seconds + TICK_SECONDS : 0;
        peer.heard = heard;
      }
      const lost = peers.find(({ seconds }) => seconds > this.#timeout);
      return lost && `Rank ${lost.rank} has not answered for ${this.#timeout} s`;
    };
  }

  /** Runs as the process exits. */
  #leave(code: number): void {
    if (this.#isAtWork || this.#summing || this.#failure) {
      this.#native.abort(code || 1);
      return;
    }
    for (const peer of this.#peers) this.send(peer, EXITED);
    this.#native.leave();
    const tick = this.#silenceWatch();
    for (let ticks = 1; !this.#native.hasEnded(TICK_SECONDS); ticks++) {
      if (code !== 0 && ticks * TICK_SECONDS >= FAILED_EXIT_SECONDS) return;
      const loss = tick();
      if (!loss) continue;
      console.error(`error: ${loss}, after the run had ended.`);
      process.exitCode = code || 1;
      this.#native.abort(code || 1);
      return;
    }
  }

  #until(event: number): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure) reject(this.#failure);
      else this.#waiting.set(event, { resolve, reject });
    });
  }

  #heard(event: number, bytes: Buffer): void {
    if (event === FAILED) this.#fail(`MPI failed on rank ${this.rank} (${bytes})`);
    else if (event === SUMMED) this.#summing = undefined;
    else this.#inboxes[event] = [...(this.#inboxes[event] ?? []), bytes];
    this.#waiting.get(event)?.resolve();
    this.#waiting.delete(event);
  }

  #fail(cause: string): Error {
    this.#failure ??= new Error(
      `${cause}, so the job ends. It goes on from its last checkpoint with ${resumeOption()}.`,
    );
    for (const { reject } of this.#waiting.values()) reject(this.#failure);
    this.#waiting.clear();
    return this.#failure;
  }
}

async function gatherPlacements(world: World): Promise<Placement[]> {
  if (world.rank > 0) {
    world.send(0, placement());
    return (await world.receive(0)) as Placement[];
  }
  const others = Array.from({ length: world.size - 1 }, (_, i) => i + 1);
  const all = [placement(), ...((await Promise.all(others.map((rank) => world.receive(rank)))) as Placement[])];
  for (const rank of others) world.send(rank, all);
  return all;
}

async function join({ launcher, size }: Launch, onBuild?: OnBuild, info?: (message: string) => void): Promise<World> {
  const refusal = (why: string) => new InputError(`${launcher} started ${size} ranks, ${why}. ${ALONE_ADVICE}.`);
  const { start } = await builtLibrary("mpi", onBuild)
    .then((path) => createRequire(import.meta.url)(path) as { start: StartMpi })
    .catch((error) => {
      throw refusal(`which need MPI to train together. ${messageOf(error).split("\n")[0]}`);
    });
  const world = new MpiWorld(start);
  await world.start(info);
  if (world.size !== size) {
    const advice = launcher === "srun" ? "Give srun --mpi=pmix" : "Use the mpirun that belongs to the PATH's mpicxx";
    throw refusal(`but MPI joined only ${world.size}. ${advice}`);
  }
  // What a reward or a tool in this process starts inherits the launcher's variables, and is no rank.
  process.env.RL_TRAIN_ALONE = "1";
  takeSeat(seatOf(await world.together(() => gatherPlacements(world)), world.rank));
  return world;
}

let joined: Promise<World> | undefined;

/** Nothing for a single process, which loads no MPI. A process joins once, and leaves as it exits. */
export async function joinWorld(onBuild?: OnBuild, info?: (message: string) => void): Promise<World | undefined> {
  if (LAUNCH) joined ??= join(LAUNCH, onBuild, info);
  else if (process.env.OMPI_COMM_WORLD_SIZE === "1") takeSeat(seatOf([placement()], 0));
  return joined;
}
