/** Runs one case on every side, checks that they did the same work, and sets each time beside its floor. */
import { readFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { largest, sum } from "#dist/support/numbers.js";
import { cachedValue } from "./cache.js";
import { costsOf, dpoFloor, grpoFloor, samplingFloor, sftFloor } from "./floor.js";
import { buildKernels } from "./machine.js";
import { openCaseModel, randomModel } from "./models.js";
import { planJob } from "./plan.js";
import { SHAPES, shallowShape } from "./shapes.js";
import { runOurs } from "./sides/ours.js";
import { PEERS } from "./sides/peers.js";

const FLOORS = {
  grpo: grpoFloor,
  sft: sftFloor,
  dpo: dpoFloor,
  eval: samplingFloor,
  serve: samplingFloor,
  generate: samplingFloor,
};

const lengthsOf = (steps) => steps.map((groups) => groups.flatMap(({ lengths }) => lengths));

/**
 * The job's first timed step, for the shallow copy of its model, and as `whole` for the model itself. Token ids are
 * folded into the smaller vocabulary, and an episode's first turn stands for the others.
 */
async function shallowJob(job, model) {
  const shape = shallowShape(SHAPES[model]);
  const fold = (ids) => ids?.map((id) => id % shape.vocab);
  const step = job.steps[job.untimedSteps];
  const groups = step.map(({ prompt, completion, rejected, lengths, scripts }) => ({
    prompt: fold(prompt),
    completion: fold(completion),
    rejected: fold(rejected),
    lengths: scripts?.map(([first]) => first.tokens.length) ?? lengths,
  }));
  const depthShare = shape.layers / SHAPES[model].layers;
  const sft = job.sft && { ...job.sft, num_epochs: 1 };
  return {
    ...job,
    model: await randomModel(shape),
    whole: { ...job, untimedSteps: 0, steps: [step] },
    depthShare,
    sft,
    untimedSteps: 0,
    steps: [groups],
  };
}

/** A peer with its fastest settings, which are found once for each machine, version, probe and job. */
async function openPeer(name, job, spec, options) {
  const peer = PEERS[name];
  const version = await peer.version();
  const probe = () => {
    options.log(`  Finding ${peer.name}'s fastest settings`);
    return peer.probe(job, () => shallowJob(job, spec.model), options);
  };
  const recorded = options.recorded?.[name];
  const given = options.peerSettings?.[name] ?? (recorded?.version === version ? recorded.settings : undefined);
  const { trlMicroBatch: microBatch } = options;
  const method = peer.probeFile && [await readFile(peer.probeFile, "utf8"), microBatch];
  const reused = given === recorded?.settings ? recorded : undefined;
  const { settings: found, tried } = given
    ? { settings: given, tried: reused?.tried ?? [] }
    : await cachedValue("settings", [name, version, options.machine, job, ...(method ?? [])], probe);
  const settings = name === "trl" && microBatch ? { ...found, microBatch } : found;
  const isCold = options.coldPeers && job.work === "grpo" && job.untimedSteps > 0;
  const own = isCold ? { ...job, untimedSteps: 0, steps: job.steps.slice(job.untimedSteps) } : job;
  const about = {
    version,
    settings,
    tried,
    ...(isCold && { isCold }),
    ...(reused?.isBorrowed && { isBorrowed: true }),
  };
  return { name, job: own, about, run: () => peer.run(own, settings, options) };
}

/** The timed steps as a side did them. It throws if that is not the work that was planned. */
function workDone(job, name, { lengths = lengthsOf(job.steps), tokens }) {
  const planned = lengthsOf(job.steps);
  const sizes = (steps) => (job.replay ? steps : steps.map((step) => step.filter((length) => length > 0).length));
  if (!isDeepStrictEqual(sizes(lengths), sizes(planned))) {
    const [done, wanted] = [lengths, planned].map((steps) => sum(steps.flat()));
    throw new Error(`${name}'s completions differ from the planned ones: ${done} tokens against ${wanted}.`);
  }
  const counted = sum(lengths.slice(job.untimedSteps).flat());
  if (tokens !== undefined && tokens !== counted) throw new Error(`${name} trained ${tokens} tokens, not ${counted}.`);
  const steps = job.steps.map((groups, step) => {
    const left = [...lengths[step]];
    return groups.map(({ prompt, inserted, lengths }) => ({
      prompt,
      inserted,
      lengths: left.splice(0, lengths.length),
    }));
  });
  return steps.slice(job.untimedSteps);
}

/** A side's middle round by seconds a token. GRPO's figures are for one step. */
export function summaryOf(job, architecture, name, rounds, ceilings) {
  const longest = largest(job.steps.flat().map(({ prompt, lengths }) => prompt.length + largest(lengths)));
  const costs = costsOf(architecture, job.lora?.rank, job.tools ? Infinity : longest, job.precision);
  const floorOf = job.firstToken ? samplingFloor : FLOORS[job.work];
  const summaries = rounds.map((round) => {
    const steps = job.firstToken ? [[{ ...job.steps[0][0], lengths: [1] }]] : workDone(job, name, round);
    const floor = sum(steps.map((groups) => floorOf(costs, groups, ceilings, job.device === "cuda")));
    if (!(round.seconds >= floor)) {
      throw new Error(`${name} took ${round.seconds} s, below the floor of ${floor} s. The benchmark is at fault.`);
    }
    const count = job.work === "grpo" ? steps.length : 1;
    const tokens = sum(lengthsOf(steps).flat()) / count;
    const first = job.work === "grpo" && job.untimedSteps > 0 && { firstStep: round.firstStep };
    return { seconds: round.seconds / count, tokens, floor: floor / count, ...first };
  });
  const ordered = summaries.toSorted((a, b) => a.seconds / a.tokens - b.seconds / b.tokens);
  const peakBytes = job.device === "cpu" ? largest(rounds.map((round) => round.peakBytes ?? 0)) : 0;
  return { ...ordered[Math.floor(ordered.length / 2)], peakBytes: peakBytes || undefined, rounds: summaries };
}

/**
 * Gives `{ spec, device, problems, ceilings, sides }`, where each side has `seconds`, `tokens` and `floor`, and each peer its `version`,
 * its `settings` and those `tried`. A peer that fails has an `error` instead. Any other failure throws.
 *
 * Options: `device`, `threads`, `machine` (its name), `problems` ("gsm8k" or "generated"), `rounds`, `log`, `verbose`,
 * `cliArgs` for rl-train, and `coldPeers`, which spares them GRPO's untimed steps. In place of the probe, a peer takes its
 * `peerSettings`, or those of its `recorded` side if that had its version. `ceilings()` gives those of `floor.js`; it is
 * called before and after the runs, and the higher figures count.
 */
export async function measureCase(spec, options) {
  const { log, rounds: roundCount = spec.rounds ?? 1 } = options;
  const files = await openCaseModel(spec);
  const job = await planJob(spec, files, options);
  if (spec.kernels) await buildKernels(spec.kernels);

  const results = {};
  const attempt = (name, work) =>
    work().catch((error) => {
      if (name === "ours") throw error;
      log(`  ${PEERS[name].name} failed: ${error.message}`);
      results[name] = { error: error.message.trim().split("\n").at(-1) };
    });
  const sides = [{ name: "ours", job, run: () => runOurs(job, options), rounds: [] }];
  for (const name of spec.peers) {
    await attempt(name, async () => sides.push({ ...(await openPeer(name, job, spec, options)), rounds: [] }));
  }

  const before = await options.ceilings();
  for (let round = 0; round < roundCount; round++) {
    // The order flips, so that a machine whose speed drifts favours no side.
    for (const { name, run, rounds } of round % 2 === 0 ? sides : sides.toReversed()) {
      if (results[name]) continue;
      await attempt(name, async () => {
        rounds.push(await run());
        log(`  Round ${round + 1}, ${PEERS[name]?.name ?? "rl-train"}: ${rounds.at(-1).seconds.toFixed(2)} s`);
      });
    }
  }
  const after = await options.ceilings();
  const ceilings = Object.fromEntries(Object.keys(before).map((key) => [key, Math.max(before[key], after[key])]));

  for (const { name, job, about, rounds } of sides) {
    results[name] ??= { ...summaryOf(job, files.architecture, name, rounds, ceilings), ...about };
  }
  return { spec, device: job.device, problems: options.problems, ceilings, sides: results };
}
