/** Loaded with `node --import`: at exit, writes the process's peak resident bytes to the file in RL_TRAIN_BENCH_PEAK. */
import { writeFileSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

if (isMainThread) {
  process.on("exit", () => writeFileSync(process.env.RL_TRAIN_BENCH_PEAK, `${1024 * process.resourceUsage().maxRSS}`));
}
