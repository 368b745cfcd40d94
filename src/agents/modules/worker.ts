/** The thread that holds a module of tools or an environment. It posts its description, then answers as they come. */
import { parentPort, workerData } from "node:worker_threads";
import { briefly } from "../../support/errors.js";
import { loadModule } from "../../support/modules/load.js";
import { post } from "../../support/modules/post.js";
import { dispatch, type Kind, type Method, type RequestOf, Service } from "./service.js";

/** A cancellation is answered at once, which shows that the thread is not stuck. */
export type Question = { id: number } & ({ method: Method; request: RequestOf<Method> } | { cancel: number });
export type Answer = { id: number } & ({ value: unknown } | { failure: string });

const service = new Service(process.argv[2] as Kind, await loadModule(workerData as string));
const running = new Map<number, AbortController>();

async function answer(question: Question): Promise<unknown> {
  if ("cancel" in question) return running.get(question.cancel)?.abort();
  const controller = new AbortController();
  running.set(question.id, controller);
  return dispatch(service, question.method, question.request, controller.signal).finally(() =>
    running.delete(question.id),
  );
}

parentPort!.on("message", async (question: Question) => {
  const outcome = await answer(question).then(
    (value) => ({ value }),
    (error) => ({ failure: briefly(error) }),
  );
  await post({ id: question.id, ...outcome } satisfies Answer);
});
await post({ id: 0, value: service.description } satisfies Answer);
