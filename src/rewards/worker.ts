/** The thread that holds a user's reward module. It posts the module's form, then the outcomes of each call. */
import { parentPort, workerData } from "node:worker_threads";
import { createJiti } from "jiti";
import { formOf, invoke } from "./invoke.js";
import { post } from "./post.js";
import type { Reward, RewardInput } from "./types.js";

const reward = await createJiti(import.meta.url).import<Reward>(workerData as string, { default: true });
parentPort!.on("message", async (inputs: RewardInput[]) => post(await invoke(reward, inputs)));
await post(formOf(reward));
