import { parentPort } from "node:worker_threads";

/** Posts from a module's thread, after what the module printed, which would be lost if the thread were ended first. */
export async function post(message: unknown): Promise<void> {
  for (const stream of [process.stdout, process.stderr]) {
    if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
  }
  parentPort!.postMessage(message);
}
