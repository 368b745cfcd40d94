/** A thread of `merge-threads.ts`. */
import { parentPort } from "node:worker_threads";
import { type MergeJob, mergeBlock } from "./merge-block.js";

parentPort!.on("message", (job: MergeJob) => {
  const block = mergeBlock(job);
  parentPort!.postMessage(block, [block.values.data.buffer as ArrayBuffer]);
});
