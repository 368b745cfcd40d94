/**
 * Loaded into rl-train's CLI with `node --import`. It gives each request its length from `job.json`, with end tokens
 * ignored, and writes what was sampled to `sampled.json` at exit. It touches only `Engine.load` and `Sampler.sample`.
 */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { isMainThread } from "node:worker_threads";
import { Engine } from "#dist/rollout/engine.js";
import { Sampler } from "#dist/rollout/sampler.js";

const NO_TOKEN = -1;
const now = () => (performance.timeOrigin + performance.now()) / 1000;

/** Linux's own figure. `getrusage` would count the memory of the process that started this one. */
function peakBytes() {
  const status = "/proc/self/status";
  return existsSync(status) ? 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(status, "utf8"))[1]) : undefined;
}

function install(job) {
  const slots = job.steps.map((groups) =>
    groups.flatMap(({ prompt, lengths }) => lengths.map((wanted) => ({ key: prompt.join(), wanted }))),
  );
  const waiting = new Map();
  for (const slot of slots.flat()) waiting.set(slot.key, [...(waiting.get(slot.key) ?? []), slot]);
  const times = {};

  const { load } = Engine;
  if (job.replay)
    Engine.load = (device, source, ...rest) =>
      load.call(Engine, device, { ...source, stopTokens: [NO_TOKEN] }, ...rest);

  const { sample } = Sampler.prototype;
  Sampler.prototype.sample = async function (request, ...rest) {
    const slot = waiting.get(request.prompt.join())?.shift();
    if (!slot) throw new Error("rl-train sampled from a prompt that is not in the benchmark's plan.");
    times.firstAskedAt ??= now();
    const maxNewTokens = job.firstToken ? 1 : job.replay ? slot.wanted : request.maxNewTokens;
    const sampled = await sample.call(this, { ...request, maxNewTokens }, ...rest);
    times.lastSampledAt = now();
    if (job.firstToken) process.exit(0);
    slot.length = sampled.tokens.length;
    return maxNewTokens < request.maxNewTokens ? { ...sampled, finishReason: "stop" } : sampled;
  };

  process.on("exit", () => {
    const lengths = slots.map((step) => step.map(({ length }) => length));
    writeFileSync("sampled.json", JSON.stringify({ ...times, lengths, peakBytes: peakBytes() }));
  });
}

if (isMainThread) install(JSON.parse(readFileSync("job.json", "utf8")));
