/** Builds, checks and times rl-train on this machine, with no download. It reads the card's settings and sets none. */
import { appendFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import pLimit from "p-limit";
import { findProgram } from "#dist/engine/device/toolchain.js";
import { InputError } from "#dist/support/errors.js";
import { jsonText } from "#dist/support/files.js";
import { PACKAGE_ROOT, packageVersion } from "#dist/support/package.js";
import { stopwatch } from "#dist/support/time.js";
import { FAST, MODELS } from "./fast.js";
import { PREPARE } from "./prepare.js";
import { Processes } from "./processes.js";
import { RIGHT } from "./right.js";
import { chosenSteps, runSteps } from "./schedule.js";
import { tableOf, withoutTarget } from "./verdicts.js";

const STEPS = [...PREPARE, MODELS, ...RIGHT, ...FAST];
const GROUPS = { right: RIGHT, fast: FAST };
/** The steps' own limits are for this many minutes in all. */
const MINUTES = 8;
/** Left over for unpacking the archive, and for the table. */
const SPARE_SECONDS = 15;

/** What the steps share. They add what they find: variables in `env`, figures in `data`, and the `gpu` in use. */
function siteOf({ device, tiny }) {
  const work = join(PACKAGE_ROOT, "build", "offline");
  mkdirSync(work, { recursive: true });
  const python = findProgram(process.env.RL_TRAIN_PYTHON, "python3", "python") ?? "python3";
  const env = {
    ...process.env,
    RL_TRAIN_PYTHON: python,
    PYTHONUNBUFFERED: "1",
    HF_HUB_OFFLINE: "1",
    HF_HUB_DISABLE_PROGRESS_BARS: "1",
    // transformers would otherwise look for kernels on the hub whenever it loads a model.
    USE_HUB_KERNELS: "NO",
    XDG_CACHE_HOME: join(work, "cache"),
    TRITON_CACHE_DIR: join(work, "triton"),
    TORCHINDUCTOR_CACHE_DIR: join(work, "inductor"),
    TMPDIR: mkdtempSync(join(tmpdir(), "rl-train-")),
    // Under node --test, this would turn the reports of our own test processes into another format.
    NODE_TEST_CONTEXT: undefined,
  };
  const slots = pLimit(availableParallelism());
  return { device, onGpu: device === "cuda", tiny, work, python, env, slots, data: {} };
}

function stopOnSignals() {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stop.abort(`stopped by ${name}`));
  return stop.signal;
}

function versionOf() {
  const path = join(PACKAGE_ROOT, "VERSION");
  return existsSync(path) ? readFileSync(path, "utf8").trim() : packageVersion();
}

/** The files are kept up to date, so that a run that is killed still leaves all that it found. */
async function main(options) {
  const names = options.steps?.split(",").flatMap((name) => GROUPS[name]?.map((step) => step.name) ?? name);
  const chosen = names ? chosenSteps(STEPS, names) : STEPS;
  const out = resolve(options.out);
  mkdirSync(out, { recursive: true });
  writeFileSync(join(out, "log.txt"), "");
  const site = siteOf(options);
  const elapsed = stopwatch();
  const seconds = 60 * options.minutes - SPARE_SECONDS;
  const rows = new Map();
  const times = {};

  const resultOf = () => ({
    version: versionOf(),
    gpu: site.gpu ?? null,
    tiny: Boolean(site.tiny),
    seconds: elapsed(),
    rows: chosen.flatMap(({ name }) => rows.get(name) ?? []),
    stepSeconds: times,
    data: site.data,
  });
  const steps = chosen.map((step) => {
    const log = (text) =>
      appendFileSync(join(out, "log.txt"), `\n=== ${step.name}, at ${Math.round(elapsed())} s\n${text}\n`);
    return {
      ...step,
      // Steps that were asked for by name have no others to leave time for.
      seconds: step.seconds && (names ? seconds : (step.seconds * options.minutes) / MINUTES),
      skip: step.isForGpu && !site.onGpu ? "needs a GPU" : undefined,
      async run(signal) {
        const verdicts = await step.run(site, new Processes({ env: site.env, slots: site.slots, signal, log }));
        const isRehearsal = site.tiny || !site.onGpu;
        return step.isTiming && isRehearsal ? verdicts.map(withoutTarget) : verdicts;
      },
    };
  });
  const onEnd = ({ name }, ofStep, took) => {
    rows.set(name, ofStep);
    times[name] = took;
    const statuses = [...new Set(ofStep.map(({ status }) => status))].join(", ");
    console.error(`${String(Math.round(elapsed())).padStart(4)} s  ${name}: ${statuses}, in ${Math.round(took)} s`);
    writeFileSync(join(out, "result.json"), jsonText(resultOf()));
    writeFileSync(join(out, "table.txt"), `${tableOf(resultOf())}\n`);
  };
  await runSteps(steps, { seconds, stop: stopOnSignals(), onEnd });

  rmSync(site.env.TMPDIR, { recursive: true, force: true, maxRetries: 3 });
  console.log(`\nlog.txt, result.json and table.txt are in ${out}\n\n${tableOf(resultOf())}`);
  return resultOf().rows.some(({ status }) => status === "failed" || status === "missed") ? 1 : 0;
}

function minutesOf(text) {
  if (!(Number(text) >= 1 && Number(text) <= 1440)) throw new InvalidArgumentError("It must be from 1 to 1440.");
  return Number(text);
}

const command = new Command("check")
  .description("Builds, checks and times rl-train on this machine, and ends with a table.")
  .addOption(new Option("--device <name>", "cpu is a rehearsal").choices(["cuda", "cpu"]).default("cuda"))
  .option("--tiny", "tiny models and batches, for a rehearsal")
  .option("--steps <list>", `only these, and what they need: right, fast, ${STEPS.map(({ name }) => name).join(", ")}`)
  .option("--minutes <n>", "the time for everything; each step's limit grows with it", minutesOf, MINUTES)
  .addOption(new Option("--out <folder>", "for the logs and the result").env("OUT").default("rl-train-check"))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2));

try {
  // A process that was killed may be stuck in the driver, and must not hold this one up.
  process.exit(await main(command.parse().opts()));
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  command.error(error.message);
}
