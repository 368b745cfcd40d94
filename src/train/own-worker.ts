/** The thread that holds a user's advantage or loss module. It posts whether that is a function, then each answer. */
import { parentPort, workerData } from "node:worker_threads";
import { createJiti } from "jiti";
import { post } from "../support/modules/post.js";
import { invoke, type Request } from "./own-calls.js";

const own = await createJiti(import.meta.url).import(workerData as string, { default: true });
parentPort!.on("message", async (request: Request) => post(await invoke(own, request)));
await post(typeof own === "function");
