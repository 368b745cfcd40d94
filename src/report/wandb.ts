/**
 * Weights & Biases, through its Python client in a child process. That is the one client that W&B keeps up: its
 * JavaScript one dates from 2023, and `wandb sync` reads no TensorBoard files since 0.30. The client finds its own key
 * and settings, so rl-train never handles them.
 */

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { oneLine } from "../support/errors.js";
import { jsonLines } from "../support/files.js";
import { mask, masked } from "../support/masking.js";
import { TRAINING_STAGES } from "../train/stages.js";

/**
 * Reads the run's settings, then a row on each line, then its exit code. It answers with its address, or an error. Null
 * settings only check that the client is there.
 */
const BRIDGE = `
import sys
if "" in sys.path:
    sys.path.remove("")  # A file in the working folder is no module.
import json

def say(kind, text=""):
    print("rl-train", kind, *str(text).splitlines() or [""], flush=True)

try:
    from wandb import Settings, init
except ImportError:
    say("missing")
    sys.exit(1)
given = json.loads(sys.stdin.readline())
if given is None:
    say("address")
    sys.exit()
try:
    settings = Settings(console="off", silent=True, disable_git=True, init_timeout=30)
    run = init(**given, resume="allow", settings=settings)
    for stage in ${JSON.stringify(TRAINING_STAGES)}:
        run.define_metric(stage + "/*", step_metric=stage + "/step")
    say("address", run.settings.sync_dir if run.offline else run.url)
    code = 1
    for row in map(json.loads, sys.stdin):
        if isinstance(row, dict):
            run.log(row)
        else:
            code = row
    run.finish(exit_code=code)
except Exception as error:
    say("error", error)
    sys.exit(1)
`;

/** The longest wait for the client to start, and to upload what is left at the end. */
const WAIT_MS = 60_000;
/** A client that has fallen this far behind is stuck, and is given up. */
const MAX_QUEUED_BYTES = 16 * 2 ** 20;

export interface WandbSettings {
  /** A run that W&B has already goes on. */
  id: string;
  name: string;
  project: string;
  config: object;
  /** The client keeps its files in a `wandb` folder here. */
  dir: string;
}

export interface WandbRun {
  /** The run's page, or its folder when offline. */
  address: string;
  /** Queues a row, and throws if the client has failed. */
  log(row: Record<string, number>): void;
  /** Waits for the upload for a while, and then leaves the client to it. Rejects if the client has failed. */
  finish(exitCode: number): Promise<void>;
}

const inShort = (text: string) => oneLine(mask(text)).slice(0, 500).replace(/\.$/, "");

/** Rejects, with the cause, if the client is missing. It starts no run. */
export async function checkWandb(): Promise<void> {
  await (await startWandb(null)).finish(0);
}

/** Starts the client. Rejects, with the cause, if it is missing or cannot start a run. */
export async function startWandb(settings: WandbSettings | null): Promise<WandbRun> {
  const python = process.env.RL_TRAIN_PYTHON || "python3";
  const remedy = 'Run "pip install wandb", or set RL_TRAIN_PYTHON to a Python that has it';
  // In a process group of its own, the client outlives a Ctrl-C and closes its run.
  const child = spawn(python, ["-c", BRIDGE], { detached: true, stdio: ["pipe", "pipe", "ignore"] });
  let failure: string | undefined;
  child.on("error", () => {
    failure = `${python} cannot be run, and the wandb client needs it. ${remedy}`;
  });
  // A write fails when the client has ended, which is reported below.
  child.stdin.on("error", () => {});
  const ended = new Promise<undefined>((resolve) =>
    child.on("close", (code, signal) => {
      if (code !== 0) failure ??= `the wandb client ended with ${signal ?? `exit code ${code}`}`;
      resolve(undefined);
    }),
  );
  const started = new Promise<string>((resolve) =>
    createInterface(child.stdout).on("line", (line) => {
      const [, kind, text = ""] = /^rl-train (\w+) (.*)/.exec(line) ?? [];
      if (kind === "address") resolve(text);
      if (kind === "missing") failure = `${python} has no wandb client. ${remedy}`;
      if (kind === "error") failure = `the wandb client says: ${inShort(text)}`;
    }),
  );
  const inTime = <T>(work: Promise<T>) => Promise.race([work, sleep(WAIT_MS, undefined, { ref: false })]);
  /** Lets this process end, whatever the client does. */
  const letGo = () => {
    child.stdin.destroy();
    child.stdout.destroy();
    child.unref();
  };
  const giveUp = (cause: string) => {
    child.kill();
    letGo();
    return new Error(failure ?? cause);
  };

  child.stdin.write(jsonLines([masked(settings)]));
  const address = await inTime(Promise.race([started, ended]));
  if (address === undefined) throw giveUp("the wandb client did not start");
  return {
    address,
    log(row) {
      if (failure || child.stdin.writableLength > MAX_QUEUED_BYTES) throw giveUp("the wandb client is stuck");
      child.stdin.write(jsonLines([row]));
    },
    async finish(exitCode) {
      child.stdin.end(jsonLines([exitCode]));
      await inTime(ended);
      letGo();
      if (failure) throw new Error(failure);
    },
  };
}
