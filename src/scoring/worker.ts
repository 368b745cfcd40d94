/** The thread that holds a user's reward module. It posts the module's form, then the outcomes of each call. */
import { parentPort, workerData } from "node:worker_threads";
import { loadModule } from "../support/modules/load.js";
import { post } from "../support/modules/post.js";
import { formOf, invoke } from "./invoke.js";
import type { RewardInput, UserReward } from "./types.js";

const reward = await loadModule<UserReward>(workerData as string);
parentPort!.on("message", async (inputs: RewardInput[]) => post(await invoke(reward, inputs)));
await post(formOf(reward));
