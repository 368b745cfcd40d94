/** The thread that holds a user's reward module. It posts the module's form, then the outcomes of each call. */
import { parentPort, workerData } from "node:worker_threads";
import { createJiti } from "jiti";
import { formOf, invoke } from "./invoke.js";
import type { Reward, RewardInput } from "./types.js";

/** Waits for what the module printed, which would be lost if the thread were ended first. */
async function post(message: unknown): Promise<void> {
  for (const stream of [process.stdout, process.stderr]) {
    if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
  }
  parentPort!.postMessage(message);
}

const reward = await createJiti(import.meta.url).import<Reward>(workerData as string, { default: true });
parentPort!.on("message", async (inputs: RewardInput[]) => post(await invoke(reward, inputs)));
await post(formOf(reward));
