/**
 * The process that holds one copy of a user's module. Only a process can be ended while it is stuck in a blocking call,
 * together with the programs that it started. The module runs in a thread, so that this one sees its parent go.
 */
import { Worker } from "node:worker_threads";
import { briefly } from "../errors.js";

export type HostMessage = { value: object } | { died: string };

const send = (message: HostMessage) => process.stderr.write("", () => process.send!(message));

const [path, url, role] = process.argv.slice(2);
const worker = new Worker(new URL("./worker.js", import.meta.url), { workerData: { path, url, role }, stdout: true });
// One pipe keeps the order of what it prints.
worker.stdout.pipe(process.stderr, { end: false });
worker.on("message", (value) => send({ value }));
worker.on("error", (error) => send({ died: `threw: ${briefly(error)}` }));
worker.on("exit", (code) => send({ died: `exited with code ${code}` }));
process.on("message", (message) => worker.postMessage(message));

const endGroup = () => process.kill(-process.pid, "SIGKILL");
process.on("disconnect", endGroup).on("error", endGroup);
if (!process.connected) endGroup();
// A scheduler signals every process of a job. The run decides when its modules stop.
for (const signal of ["SIGHUP", "SIGINT", "SIGTERM", "SIGUSR1"]) process.on(signal, () => {});
