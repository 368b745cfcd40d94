/** Runs a user's rollout function and checks what it gives, in a module's process or in this one. */
import { setMaxListeners } from "node:events";
import { inspect } from "node:util";
import { z } from "zod";
import { briefly } from "../../support/errors.js";
import type { ServiceMaker } from "../../support/modules/service.js";
import { randomStream, type StreamKey } from "../../support/random.js";
import { isFault } from "../fault.js";
import type { RolloutFunction, RolloutInput } from "./function.js";

export interface Outcome {
  answer?: string;
  reward?: number;
  /** What the function threw. */
  thrown?: { name: string; message: string };
}

const result = z.strictObject({ answer: z.unknown().optional(), reward: z.number().optional() });

function outcomeOf(returned: unknown): Outcome {
  if (typeof returned === "string") return { answer: returned };
  const { data } = result.safeParse(returned);
  if (!data) {
    const shown = inspect(returned, { depth: 0, maxStringLength: 40 });
    throw new Error(`it must return a text or { answer, reward } with a finite reward, and gave ${shown}`);
  }
  const { answer, reward } = data;
  return { answer: typeof answer === "string" || answer === undefined ? answer : JSON.stringify(answer), reward };
}

export class RolloutService {
  readonly description = null;

  constructor(private readonly rollout: unknown) {
    if (typeof rollout !== "function") throw new Error("a rollout must be a function, and a module's default export");
  }

  /** Rejects if the function has met a fault, or has returned what it may not. */
  async play(
    { key, ...input }: Omit<RolloutInput, "random" | "signal"> & { key: StreamKey },
    stopped: AbortSignal,
  ): Promise<Outcome> {
    const over = new AbortController();
    const { signal } = over;
    setMaxListeners(0, signal);
    stopped.addEventListener("abort", () => over.abort());
    let returned: unknown;
    try {
      returned = await (this.rollout as RolloutFunction)({ ...input, random: randomStream(key), signal });
    } catch (error) {
      if (isFault(error)) throw error;
      return { thrown: { name: String(Object(error).name ?? "Error"), message: briefly(error) } };
    } finally {
      over.abort();
    }
    return outcomeOf(returned);
  }
}

/** A call that an agent left behind is refused, and must not take the other episodes of its process with it. */
function outlastStrayPromises(): void {
  process.once("unhandledRejection", (error) => {
    console.error(`A promise of the rollout failed with nobody waiting for it: ${briefly(error)}`);
  });
  process.on("unhandledRejection", () => {});
}

const maker: ServiceMaker<RolloutService> = {
  url: import.meta.url,
  open(exported) {
    outlastStrayPromises();
    return new RolloutService(exported);
  },
};
export default maker;
