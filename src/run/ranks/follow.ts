/** A run on a rank other than 0: it opens the same job, and answers rank 0's calls until that ends the run. */

import { stoppable, withDevice } from "../../chat/setup.js";
import { withSums } from "../../engine/ranks/sums.js";
import type { World } from "../../engine/ranks/world.js";
import type { ConfigInput } from "../config/config.js";
import { parseConfig } from "../config/file.js";
import { fingerprintsOf } from "../folder/fingerprints.js";
import { parseStages, type Results } from "../folder/results.js";
import { continuing } from "../folder/run-folder.js";
import { withJob } from "../job.js";
import type { TrainOptions } from "../options.js";
import { planJob } from "../planning/memory.js";
import { identityOf, Member } from "./member.js";
import { type Call, errorOf, failureOf, type Order, type Report, type RunEnd } from "./messages.js";

const relayed = new WeakSet<object>();

/** Whether an error is rank 0's, which reports it. */
export function isRelayed(error: unknown): boolean {
  return relayed.has(Object(error));
}

/** Lends `work` a member whose device stops at `ended`. */
async function withMember(
  world: World,
  input: ConfigInput,
  { stages, from }: TrainOptions,
  ended: AbortSignal,
  work: (member: Member) => Promise<unknown>,
): Promise<void> {
  const config = await continuing(parseConfig(input), from);
  await withJob(config, parseStages(stages), {}, (job) =>
    withDevice(config, {}, async (device) => {
      planJob(job, device.info);
      const identity = identityOf(job, device, await fingerprintsOf(job));
      const choice = device.info.warning ?? `It has ${device.info.description}.`;
      await withSums(world, device, undefined, (sums) =>
        work(new Member({ job, device: stoppable(device, ended), sums, identity, choice })),
      );
    }),
  );
}

/** Gives rank 0's results, or rejects with its error. A signal or a save request here is passed on to rank 0. */
export async function follow(world: World, input: ConfigInput, options: TrainOptions): Promise<Results> {
  const ending = new AbortController();
  const report = (message: Report) => void (ending.signal.aborted || world.send(0, message));
  const fail = (error: unknown, id?: number) => report({ id, failure: failureOf(error) });
  const { signal, saveRequests } = options;
  if (signal?.aborted) fail(signal.reason);
  signal?.addEventListener("abort", () => fail(signal.reason), ending);
  saveRequests?.addEventListener("save", () => report("save"), ending);

  async function answer(member: Member, [method, ...args]: Call, id: number): Promise<void> {
    try {
      report({ id, value: await Reflect.apply(member[method], member, args) });
    } catch (error) {
      fail(error, id);
    }
  }

  let ready!: (member: Member) => void;
  let turn = new Promise<Member>((resolve) => {
    ready = resolve;
  });
  async function obey(): Promise<RunEnd> {
    for (;;) {
      const order = (await world.receive(0)) as Order;
      if ("end" in order) return order.end;
      turn = turn.then(async (member) => {
        if (!ending.signal.aborted)
          await Promise.all(order.calls.map((call, i) => answer(member, call, order.firstId + i)));
        return member;
      });
    }
  }

  const ended = obey().finally(() => {
    report("left");
    ending.abort();
  });
  const isOver = ended.catch(() => {});
  await withMember(world, input, options, ending.signal, (member) => {
    ready(member);
    return isOver;
  }).catch(fail);
  const outcome = await ended;
  if ("results" in outcome) return outcome.results;
  const error = errorOf(outcome.failure);
  relayed.add(error);
  throw error;
}
