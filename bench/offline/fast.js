/** The steps that time rl-train and its peers. Each leaves its figures in `site.data`, under its own name. */
import { formatBytes, sum } from "#dist/support/numbers.js";
import { against, failed, measured, met, skipped, speedVerdict } from "./verdicts.js";
import { PEER_MODES, WORKLOAD_NAMES, workloadOf } from "./workloads.js";

const BUDGET_BYTES = 6e9;
/** A card with room for a peer's job beside the checks. */
const ROOMY_BYTES = 70e9;
const PASSES = ["score", "forward", "backward"];

const figure = (value) => String(Number(value.toPrecision(3)));

function commandOf({ tiny, device, data }, action, options) {
  const request = { action, tiny, device, ceilings: data.ceilings, ...options };
  return [process.execPath, "bench/offline/timing.js", JSON.stringify(request)];
}

function timeText({ seconds, tokens, floor }) {
  const times = floor > 0 ? `, ${figure(seconds / floor)}× its floor of ${figure(floor)} s` : "";
  return `${figure(seconds)} s, ${Math.round(tokens / seconds)} tokens/s${times}`;
}

function timing(name, checks, needs, seconds, run) {
  return { name, checks, needs, wants: ["ceilings"], seconds, isTiming: true, run };
}

function ours(name, check, seconds, verdictOf = (result) => measured(timeText(result)), optionsOf = () => ({})) {
  return timing(name, [check], ["open", "models"], seconds, async (site, processes) => {
    site.data[name] = await processes.json(commandOf(site, "ours", { workload: name, ...optionsOf(site) }));
    return [verdictOf(site.data[name])];
  });
}

function peerCommand(site, { workload, settings }) {
  return commandOf(site, "peer", { workload, settings, isStandIn: Boolean(site.withoutTrl) && workload !== "eval" });
}

function peer([name, mode]) {
  return timing(name, [mode.title], ["peers", "models"], mode.seconds, async (site, processes) => {
    const lacksTrl = site.withoutTrl && mode.workload !== "eval";
    if (lacksTrl && !mode.standIn) return [skipped("TRL cannot run here")];
    const { stdout, failure } = await processes.attempt(peerCommand(site, mode));
    if (failure) {
      // A mode that ran out of time may yet be the best one. A mode that breaks here is out of the running.
      if (!processes.signal.aborted) site.data[name] = { error: failure };
      return [failed(failure)];
    }
    site.data[name] = { ...JSON.parse(stdout), title: lacksTrl ? mode.standIn : mode.title, isStandIn: lacksTrl };
    const note = lacksTrl ? `TRL cannot run here, so this is ${mode.standIn}: ` : "";
    return [measured(note + timeText(site.data[name]))];
  });
}

function comparison(workload, check, least) {
  const modes = Object.keys(PEER_MODES).filter((name) => PEER_MODES[name].workload === workload);
  return {
    name: `${workload}-ratio`,
    checks: [check],
    needs: [workload],
    wants: modes,
    isTiming: true,
    run: ({ data }) => [
      speedVerdict(data[workload], Object.fromEntries(modes.map((name) => [name, data[name]])), least),
    ],
  };
}

/** Each `--profile` table in a text, as seconds by phase, and by "phase op". */
export function profilesIn(text) {
  const tables = text.split(/^phase and op .*$/m).slice(1);
  return tables.map((table) => {
    let phase;
    const rows = [...table.matchAll(/^( *)(\S.*?) +(-?[\d.]+) +-?[\d.]+%$/gm)].map(([, indent, name, seconds]) => {
      if (!indent) phase = name;
      return [indent ? `${phase} ${name}` : name, Number(seconds)];
    });
    return Object.fromEntries(rows);
  });
}

/** The warm-up's profile is taken from the whole job's, since first launches also load their kernels. */
async function profile(site, processes) {
  const { stdout, output, failure } = await processes.attempt(commandOf(site, "profile", { workload: "grpo" }));
  if (failure) throw new Error(failure);
  const [warmUp, whole] = profilesIn(output);
  const { passesFloor, steps } = JSON.parse(stdout);
  const step = Object.fromEntries(
    Object.entries(whole).map(([name, seconds]) => [name, (seconds - (warmUp[name] ?? 0)) / steps]),
  );
  site.data.profile = { step, passesFloor };
  const passes = sum(PASSES.map((phase) => step[phase]));
  const ops = Object.entries(step).filter(([name]) => name.includes(" ") && name.split(" ")[0] in step);
  const slowest = ops.sort(([, a], [, b]) => b - a).slice(0, 5);
  const share = passesFloor / passes;
  const detail = `${figure(100 * share)}%: reference, forward and backward take ${figure(passes)} s`;
  return [
    share > 0 && share <= 1 ? against(share, { least: 0.45 }, detail) : measured(`no usable figure (${detail})`),
    measured(slowest.map(([name, seconds]) => `${name} ${figure(seconds)} s`).join(", ")),
  ];
}

export const MODELS = {
  name: "models",
  checks: ["seeded random weights"],
  seconds: 60,
  async run(site, processes) {
    site.model = await processes.json(commandOf(site, "model"));
    return [met(`at the ${workloadOf("grpo", site.tiny).model} shape`)];
  },
};

/** Does ahead, beside the checks, what the timings would otherwise do in their own time. They need none of it. */
const AHEAD = {
  name: "ahead",
  checks: ["other models, and the compile cache"],
  needs: ["host", "models", "peers"],
  seconds: 100,
  async run(site, processes) {
    const plan = (workload) => processes.attempt(commandOf(site, "plan", { workload }));
    const plans = Object.fromEntries(WORKLOAD_NAMES.map((name) => [name, plan(name)]));
    await plans.sft;
    const compiling = site.cardBytes >= ROOMY_BYTES && processes.attempt(peerCommand(site, PEER_MODES["trl-packed"]));
    const results = await Promise.all([...Object.values(plans), compiling]);
    const failure = results.find((result) => result.failure)?.failure;
    return [measured(failure ? `in part: ${failure}` : "done")];
  },
};

const CEILINGS = {
  name: "ceilings",
  checks: ["bf16 products and memory"],
  seconds: 30,
  isTiming: true,
  async run(site, processes) {
    site.data.ceilings = await processes.json(commandOf(site, "ceilings"));
    const { flops, bandwidth } = site.data.ceilings;
    return [measured(`${figure(flops / 1e12)} TFLOP/s, ${figure(bandwidth / 1e9)} GB/s`)];
  },
};

const floorVerdict = (result) =>
  result.floor > 0
    ? against(result.seconds / result.floor, { most: 2.5 }, timeText(result))
    : measured(`${timeText(result)}; there is no floor without the ceilings`);
const budgetVerdict = (result) =>
  met(timeText(result) + (result.cardBytes ? `; the card showed at most ${formatBytes(result.cardBytes)} in use` : ""));
const budgetOptions = ({ cardBytes }) => ({
  workload: "grpo",
  cliArgs: ["--set", `memory_budget=${BUDGET_BYTES / 2 ** 30}`],
  watchCard: cardBytes > 0,
});

/** Our own steps are short and tell the most, so they come first. The peers get the time that is left. */
export const FAST = [
  AHEAD,
  CEILINGS,
  ours("grpo", "16 × 8, within 2.5× of the floor", 30, floorVerdict),
  timing("profile", ["passes at 45% of the peak", "the slowest ops"], ["open", "models"], 40, profile),
  ours("sft", "an epoch", 25),
  ours("eval", "1,319 problems", 30),
  ours("budget", "runs in 6 GB", 30, budgetVerdict, budgetOptions),
  ours("4x4", "a GRPO step", 20),
  ours("64x8", "a GRPO step", 35),
  ours("qwen2.5-0.5b", "a GRPO step", 25),
  ours("qwen3-4b", "a GRPO step", 60),
  ...Object.entries(PEER_MODES).map(peer),
  comparison("grpo", "10× TRL's best mode", 10),
  comparison("sft", "2× the peer", 2),
  comparison("eval", "10× batched generate", 10),
];
