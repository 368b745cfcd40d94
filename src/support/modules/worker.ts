/** The thread that holds a user's module, and answers calls of its service. */
import { parentPort, workerData } from "node:worker_threads";
import { createBirpc } from "birpc";
import { briefly } from "../errors.js";
import { loadModule } from "./load.js";
import { dispatch, type Service, type ServiceMaker } from "./service.js";

export interface Assignment {
  /** The module's file. */
  path: string;
  /** Of its `ServiceMaker`. */
  url: string;
  role: string;
}

/** Posts after what the module printed, which would be lost if the thread were ended first. */
async function post(message: unknown): Promise<void> {
  for (const stream of [process.stdout, process.stderr]) {
    if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
  }
  parentPort!.postMessage(message);
}

/** Says that a call has reached the module. It is posted at once, as the call may never give the thread back. */
export interface Begun {
  begun: number;
}

const { path, url, role } = workerData as Assignment;
const maker: ServiceMaker<Service> = (await import(url)).default;
const service = await maker.open(await loadModule(path), role, path);
const running = new Map<number, AbortController>();

const NEVER = new AbortController().signal;

/** Tells the caller that the call has begun, and lets it be cancelled. */
function signalOf(id: number): AbortSignal {
  const controller = new AbortController();
  running.set(id, controller);
  parentPort!.postMessage({ begun: id } satisfies Begun);
  return controller.signal;
}

const functions = {
  describe: () => service.description,
  /** A call that may be cancelled has an `id`. */
  async ask(method: string, request: unknown, id?: number): Promise<unknown> {
    try {
      return await dispatch(service, method as never, request as never, id ? signalOf(id) : NEVER);
    } catch (error) {
      // An Error would lose its name on the way.
      throw { name: String(Object(error).name), message: briefly(error) };
    } finally {
      if (id) running.delete(id);
    }
  },
  /** It is answered at once, which shows that the thread is not stuck. */
  cancel: (id: number) => running.get(id)?.abort(),
};
export type WorkerFunctions = typeof functions;

createBirpc(functions, { post, on: (receive) => void parentPort!.on("message", receive) });
