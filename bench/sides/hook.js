/**
 * Loaded into rl-train's CLI with `node --import`. It gives each request its length from `job.json`, with end tokens
 * ignored, or its turn of an episode, and writes what was sampled to `sampled.json` at exit.
 * It touches only `Engine.load` and `Sampler.sample`.
 */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { isMainThread } from "node:worker_threads";
import { Engine } from "#dist/engine/sampling/engine.js";
import { Sampler } from "#dist/engine/sampling/sampler.js";

const NO_TOKEN = -1;
const now = () => (performance.timeOrigin + performance.now()) / 1000;

/** Linux's own figure. `getrusage` would count the memory of the process that started this one. */
function peakBytes() {
  const status = "/proc/self/status";
  return existsSync(status) ? 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(status, "utf8"))[1]) : undefined;
}

const unplanned = () => new Error("rl-train sampled from a prompt that is not in the benchmark's plan.");

/**
 * Samples as many tokens as the slot's next turn has, and answers with the planned ones. The engine goes on from the
 * tokens that it did sample, as it would in a real episode, so its cache is as good as there.
 */
async function replayTurn(slot, request, sample) {
  const { prompt, tokens } = slot.script.shift() ?? {};
  if (!isDeepStrictEqual([...request.prompt], prompt)) throw unplanned();
  slot.history = [...slot.history, ...prompt.slice(slot.history.length)];
  const sampled = await sample({ ...request, prompt: slot.history, maxNewTokens: tokens.length });
  slot.history = [...slot.history, ...sampled.tokens];
  slot.length = (slot.length ?? 0) + sampled.tokens.length;
  // The planned tokens were not sampled, so they have no log-probabilities.
  return { tokens, logProbs: [], finishReason: "stop" };
}

function install(job) {
  const slots = job.steps.map((groups) =>
    groups.flatMap(({ prompt, lengths, scripts }) =>
      lengths.map((wanted, i) => ({ key: prompt.join(), wanted, script: scripts?.[i], history: [] })),
    ),
  );
  const waiting = new Map();
  for (const slot of slots.flat()) waiting.set(slot.key, [...(waiting.get(slot.key) ?? []), slot]);
  const episodes = new WeakMap();
  const times = {};

  const { load } = Engine;
  if (job.replay)
    Engine.load = (device, source, ...rest) =>
      load.call(Engine, device, { ...source, stopTokens: [NO_TOKEN] }, ...rest);

  const { sample } = Sampler.prototype;
  Sampler.prototype.sample = async function (request, ...rest) {
    const slot = episodes.get(request.episode) ?? waiting.get(request.prompt.join())?.shift();
    if (!slot) throw unplanned();
    if (slot.script) {
      episodes.set(request.episode, slot);
      return replayTurn(slot, request, (changed) => sample.call(this, changed, ...rest));
    }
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
