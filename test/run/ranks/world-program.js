/** Two ranks that only join, for `world.test.js`: `world-program.js CASE`. */
import { joinWorld } from "#dist/engine/ranks/world.js";

const block = (seconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000 * seconds);
/** Longer than the test's RL_TRAIN_RANK_TIMEOUT. */
const LONG = 4.5;

const CASES = {
  async busy(world) {
    const values = Float32Array.of(1 + world.rank);
    await world.together(() => {
      if (world.rank === 1) block(LONG);
      return world.sum(values);
    });
    if (world.rank === 1) return;
    block(LONG);
    console.log(values.join());
  },
  frozenAtExit(world) {
    if (world.rank === 1) process.kill(process.pid, "SIGSTOP");
  },
  async threw(world) {
    if (world.rank === 1) throw new Error("a fault of the program's own");
    await world.together(() => world.receive(1));
  },
  async exited(world) {
    if (world.rank === 0) await world.together(() => world.receive(1));
  },
};

await CASES[process.argv[2]](await joinWorld());
