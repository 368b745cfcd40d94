/** One run of the self-test's work, on devices of its own. */
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { briefly, messageOf } from "../../support/errors.js";
import { errorCode } from "../../support/files.js";
import { cpuBackends, openBackend } from "../device/backends.js";
import { type Card, type Device, SHORTCUTS, type Shortcut } from "../device/device.js";
import { deviceSettings, openDevice } from "../device/open.js";
import { ownSeat } from "../ranks/seats.js";
import { exercise, type TestShape } from "./exercise.js";
import { twin } from "./twin.js";

export interface Trial {
  backend: Card["backend"];
  threads: number;
  shape: TestShape;
  /** Whole programs run without these shortcuts. If absent, ops run one by one with none, beside the CPU's. */
  off?: readonly Shortcut[];
}

export interface Outcome {
  /** One for each round that the work was done. */
  digests?: string[];
  /** The largest difference from the CPU, as a share of its tolerance. */
  worst?: number;
  failure?: string;
  /** The op that was running last, where they run one by one. */
  op?: string;
  /** Set if the failure is that the card could not be opened. */
  isUnopened?: boolean;
  /** Set if it is that memory ran out, which says nothing of the kernels. */
  isOutOfMemory?: boolean;
}

/** A program's third pass is its first as a graph. */
const ROUNDS = 3;

/** Any of the CPU's kernels will do, so a node with no compiler takes those that another node has built. */
export async function openReference(threads: number): Promise<Device> {
  try {
    return (await openDevice(deviceSettings.parse({ device: "cpu", threads }))).device;
  } catch (error) {
    for (const name of await cpuBackends()) {
      const device = await openBackend(name, { threads }).catch(() => undefined);
      if (device) return device;
    }
    throw new Error(`The GPU's self-test needs the CPU's kernels to compare with. ${messageOf(error)}`);
  }
}

export async function runTrial({ backend, threads, shape, off }: Trial, onOp?: (op: string) => void): Promise<Outcome> {
  const outcome: Outcome = {};
  const opened: Device[] = [];
  try {
    const gpu = await openBackend(backend);
    opened.push(gpu);
    gpu.card!.turnOff(off ?? SHORTCUTS);
    if (off) return { digests: await exercise(gpu, shape, ROUNDS) };
    const cpu = await openReference(threads);
    opened.push(cpu);
    const both = twin(gpu, cpu, {
      onOp(op) {
        if (op !== outcome.op) onOp?.(op);
        outcome.op = op;
      },
      onError(share) {
        outcome.worst = Math.max(outcome.worst ?? 0, share);
      },
    });
    const digests = await exercise(both, shape, 1);
    return { digests, worst: outcome.worst };
  } catch (error) {
    return {
      failure: briefly(error),
      op: outcome.op,
      isUnopened: opened.length === 0,
      isOutOfMemory: errorCode(error) === "OUT_OF_MEMORY",
    };
  } finally {
    for (const device of opened) await device.close();
  }
}

/** A kernel's fault sends none of these. They come from a user, a scheduler, or a system that is out of memory. */
const OUTSIDE_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR2", "SIGXCPU", "SIGKILL"];
const PROGRAM = fileURLToPath(new URL("trial-process.js", import.meta.url));

/**
 * Runs a trial in another process, because a kernel that crashes ends all CUDA work in its own, and one that hangs
 * cannot be stopped. A card in exclusive mode admits no second process, so there the trial runs in this one.
 */
export async function runApart(trial: Trial, seconds: number): Promise<Outcome> {
  const args = [PROGRAM, JSON.stringify({ trial, seat: ownSeat() })];
  const options = { timeout: Math.ceil(1000 * seconds), killSignal: "SIGKILL" } as const;
  const outcome = await new Promise<Outcome>((resolve, reject) => {
    execFile(process.execPath, args, options, (error, stdout) => {
      const said = stdout.split("\n").findLast((line) => line.startsWith("{"));
      const last: Outcome = JSON.parse(said ?? "{}");
      if (last.digests || last.failure) return resolve(last);
      const end = error?.signal ?? error?.code;
      if (!error?.killed && OUTSIDE_SIGNALS.includes(`${end}`)) {
        const hint = end === "SIGKILL" ? " The host may have run out of memory." : "";
        return reject(new Error(`The GPU's self-test was stopped by ${end}.${hint}`));
      }
      resolve({
        ...last,
        failure: error?.killed ? `it did not end in ${Math.round(seconds)} s` : `its process ended with ${end}`,
      });
    });
  });
  // Without a second context on the card, there may be room.
  const final = outcome.isUnopened || outcome.isOutOfMemory ? await runTrial(trial) : outcome;
  if (final.isOutOfMemory)
    throw new Error(
      `The GPU's self-test needs more memory (${final.failure}). End other jobs, or use a smaller model.`,
    );
  return final;
}
