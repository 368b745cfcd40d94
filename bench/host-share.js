/**
 * How long a GPU would wait for the host in each GRPO step of the GPU workload. The whole run is real but the device,
 * whose programs take the least time that an H100 could, which hides the least of the host's work. It needs Linux.
 */
import { rmSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { register } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { cpuBackends, openBackend } from "#dist/engine/device/backends.js";
import { mean, sum } from "#dist/support/numbers.js";
import { runCommand } from "./command.js";
import { replayedLengths } from "./lengths.js";
import { workloadOf } from "./offline/workloads.js";
import { stub } from "./stub-device.js";

const WARM_UP = 2;
/** Qwen3-0.6B's 1.2 GB of weights at 3 TB/s, and its 1.2 GFLOP a token at 800 TFLOP/s. */
const [DECODE_MS, TOKEN_MS] = [0.4, 0.0015];

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Half of a small read's round trip through the real addon. */
async function handOverMs() {
  const device = await openBackend((await cpuBackends())[0], { threads: 1 });
  const place = { buffer: device.allocate(256), offset: 0 };
  const times = [];
  while (times.length < 500) {
    const start = performance.now();
    await device.read(place, 256);
    times.push(performance.now() - start);
  }
  await device.close();
  return median(times) / 2;
}

/** Modules that are loaded from now on get the stub for their back ends. */
function stubBackends() {
  const url = JSON.stringify(import.meta.resolve("./stub-device.js"));
  const hook = `export const resolve = (name, context, next) => next(name === "./backends.js" ? ${url} : name, context);`;
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

/** Each reply is worked solutions, cut to the next of the workload's lengths. */
function replies({ prompts, generations, limit, meanLength }, files, rows) {
  const text = rows.slice(0, 200).flatMap(({ answer }) => files.chat.encodeReply(answer).slice(0, -2));
  const lengths = replayedLengths(prompts * generations, limit, meanLength, ["host share"]);
  let count = 0;
  return () => {
    const start = (97 * count) % (text.length - limit);
    return text.slice(start, start + lengths[count++ % lengths.length]);
  };
}

async function main({ steps }) {
  stub.handOverMs = await handOverMs();
  stubBackends();
  const { openCaseModel } = await import("./models.js");
  const { problemRows } = await import("./problems.js");
  const { train } = await import("#dist/index.js");
  const spec = workloadOf("grpo");
  const files = await openCaseModel(spec);
  const rows = (await problemRows("generated", "train")).slice(0, 1000);

  const waits = [{}];
  stub.nextReply = replies(spec, files, rows);
  stub.msOf = (phase, tokens) => (phase === "decode" ? DECODE_MS : tokens * TOKEN_MS);
  stub.onRun = (phase, ms) => {
    waits.at(-1)[phase] = (waits.at(-1)[phase] ?? 0) + ms;
    if (phase === "update") waits.push({});
  };
  const dir = await mkdtemp(join(tmpdir(), "rl-train-host-"));
  process.on("exit", () => rmSync(dir, { recursive: true }));
  const sizes = { batch_size: spec.prompts, num_generations: spec.generations, max_new_tokens: spec.limit };
  const config = {
    model: { base_model: files.dir },
    data: { train: rows.slice(1), test: rows.slice(0, 1) },
    grpo: { ...sizes, max_steps: WARM_UP + steps, eval_steps: null, save_steps: WARM_UP + steps },
    device: "cpu",
    output_dir: join(dir, "run"),
  };
  await train(config, { stages: ["prepare", "grpo"] });

  const timed = waits.slice(WARM_UP, -1).map((step) => ({ ...step, "all of them": sum(Object.values(step)) }));
  console.log(
    `Milliseconds that the device waited in a step, over ${steps} steps, by the programs that it waited for.`,
  );
  console.log(`Waking a thread was taken to cost ${(1000 * stub.handOverMs).toFixed(0)} µs, as measured here.`);
  const summary = (values) => ({
    least: +Math.min(...values).toFixed(1),
    median: +median(values).toFixed(1),
    mean: +mean(values).toFixed(1),
  });
  console.table(
    Object.fromEntries(Object.keys(timed[0]).map((name) => [name, summary(timed.map((each) => each[name]))])),
  );
}

const command = new Command("node bench/host-share.js")
  .description("Measures how long a GPU would wait for the host in a GRPO step, with the kernels stubbed out.")
  .option("--steps <n>", "the steps to time", Number, 20);

await runCommand(command, main);
