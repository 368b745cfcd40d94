/** The ranks that a launcher started, joined through MPI. */
import { createRequire } from "node:module";
import { deserialize, serialize } from "node:v8";
import { InputError, messageOf } from "../support/errors.js";
import { builtLibrary, type OnBuild } from "./build.js";
import { ALONE_ADVICE, LAUNCH, type Launch } from "./launch.js";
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
  rank: number;
  size: number;
  send(to: number, bytes: Uint8Array): void;
  sum(values: Float32Array): void;
  /** In seconds. */
  silence(rank: number): number;
  finish(seconds: number): void;
  abort(code: number): void;
}
type StartMpi = (listener: (from: number, bytes: Buffer) => void) => NativeWorld;

const [SUMMED, FAILED] = [-1, -2];
const DEFAULT_TIMEOUT_SECONDS = 30;
/** How long a process that exits waits for the others. After a success, rank 0's program may still have work of its own. */
const EXIT_SECONDS = { failure: 5, success: 1e9 };

function timeoutSeconds(): number {
  const given = process.env.RL_TRAIN_RANK_TIMEOUT;
  const seconds = given ? Number(given) : DEFAULT_TIMEOUT_SECONDS;
  if (seconds >= 2) return seconds;
  throw new InputError(`RL_TRAIN_RANK_TIMEOUT is ${JSON.stringify(given)}. Give a number of seconds, 2 or more.`);
}

class MpiWorld implements World {
  readonly rank: number;
  readonly size: number;
  readonly #timeout = timeoutSeconds();
  readonly #native: NativeWorld;
  readonly #inboxes: Buffer[][];
  /** By sender, or `SUMMED`. */
  readonly #waiting = new Map<number, { resolve(): void; reject(error: Error): void }>();
  /** What MPI is writing to. It must not be collected, even if the sum is given up. */
  #summing: Float32Array | undefined;
  #failure: Error | undefined;
  #isAtWork = false;

  constructor(start: StartMpi) {
    this.#native = start((from, bytes) => this.#heard(from, bytes));
    ({ rank: this.rank, size: this.size } = this.#native);
    this.#inboxes = Array.from({ length: this.size }, () => []);
    process.on("exit", (code) => {
      if (this.#isAtWork || this.#summing || this.#failure) this.#native.abort(code || 1);
      else this.#native.finish(code === 0 ? EXIT_SECONDS.success : EXIT_SECONDS.failure);
    });
  }

  send(to: number, message: unknown): void {
    this.#native.send(to, serialize(message));
  }

  async receive(from: number): Promise<unknown> {
    if (this.#inboxes[from]!.length === 0) await this.#until(from);
    return deserialize(this.#inboxes[from]!.shift()!);
  }

  async sum(values: Float32Array): Promise<void> {
    if (this.#summing) throw new Error("The ranks gave up a sum, and must be started again.");
    this.#summing = values;
    this.#native.sum(values);
    await this.#until(SUMMED);
  }

  async together<T>(work: () => Promise<T>): Promise<T> {
    if (this.#isAtWork) throw new InputError("Ranks take one run at a time. Wait for train() before the next call.");
    const peers = this.rank === 0 ? [...this.#inboxes.keys()].slice(1) : [0];
    // It also keeps the process alive while that only waits.
    const watch = setInterval(() => {
      const lost = peers.find((peer) => this.#native.silence(peer) > this.#timeout);
      if (lost !== undefined) this.#fail(`Rank ${lost} has not answered for ${this.#timeout} s`);
    }, 500);
    this.#isAtWork = true;
    try {
      return await work();
    } finally {
      this.#isAtWork = false;
      clearInterval(watch);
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
    else this.#inboxes[event]!.push(bytes);
    this.#waiting.get(event)?.resolve();
    this.#waiting.delete(event);
  }

  #fail(cause: string): void {
    this.#failure ??= new Error(`${cause}, so the job ends. It goes on from its last checkpoint with --resume.`);
    for (const { reject } of this.#waiting.values()) reject(this.#failure);
    this.#waiting.clear();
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

async function join({ launcher, size }: Launch, onBuild?: OnBuild): Promise<World> {
  const refusal = (why: string) => new InputError(`${launcher} started ${size} ranks, ${why}. ${ALONE_ADVICE}.`);
  const { start } = await builtLibrary("mpi", onBuild)
    .then((path) => createRequire(import.meta.url)(path) as { start: StartMpi })
    .catch((error) => {
      throw refusal(`which need MPI to train together. ${messageOf(error).split("\n")[0]}`);
    });
  const world = new MpiWorld(start);
  if (world.size !== size) {
    const advice = launcher === "srun" ? "Give srun --mpi=pmix" : "Use the mpirun that belongs to the PATH's mpicxx";
    throw refusal(`but MPI joined only ${world.size}. ${advice}`);
  }
  // What a reward or a tool starts inherits the launcher's variables, and is no rank.
  process.env.RL_TRAIN_ALONE = "1";
  takeSeat(seatOf(await world.together(() => gatherPlacements(world)), world.rank));
  return world;
}

let joined: Promise<World> | undefined;

/** Nothing for a single process, which loads no MPI. A process joins once, and leaves as it exits. */
export async function joinWorld(onBuild?: OnBuild): Promise<World | undefined> {
  if (LAUNCH) joined ??= join(LAUNCH, onBuild);
  else if (process.env.OMPI_COMM_WORLD_SIZE === "1") takeSeat(seatOf([placement()], 0));
  return joined;
}
