/** Results as Markdown, with one table for a machine. */
import { formatBytes, largest } from "#dist/support/numbers.js";
import { describeCase, inTableOrder, withLentPeers } from "./cases.js";
import { peerTitle } from "./sides/peers.js";
import { judge, speedRatio, speedTarget } from "./targets.js";

export const figure = (value) => (value >= 1000 ? value.toFixed(0) : value.toPrecision(3));
const times = (value) => `${value.toFixed(2)}×`;

function table(header, rows) {
  const line = (cells) => `| ${cells.map((cell) => (cell ?? "").replace(/[|<\\]/g, "\\$&")).join(" | ")} |`;
  return [header, header.map(() => "---"), ...rows].map(line).join("\n");
}

const peersOf = ({ sides: { ours: _, ...peers } }) => Object.entries(peers);

function timeOf({ work, firstToken }, { seconds, tokens, firstStep, isCold }) {
  if (isCold) return `${figure(seconds)} s (its first step)`;
  if (firstStep) return `${figure(seconds)} s (${figure(firstStep)} s for the first step)`;
  const isRate = work === "sft" || work === "dpo" || (work === "generate" && !firstToken);
  return `${figure(seconds)} s${isRate ? ` (${figure(tokens / seconds)} tokens/s)` : ""}`;
}

const memoryOf = ({ peakBytes }) => peakBytes && formatBytes(peakBytes);

function peerCells(machine, { spec, device, sides }, [peerName, side]) {
  if (side.error) return [peerTitle(peerName), `failed: ${side.error}`];
  const speed = speedRatio(sides.ours, side);
  const least = device === "cpu" && speedTarget(machine, { spec, peerName });
  const target = least ? `${least}×, ${speed >= least ? "met" : "missed"}` : "";
  const title = peerTitle(peerName) + (side.isBorrowed ? " ‡" : "");
  return [title, timeOf(spec, side), memoryOf(side), times(speed) + (side.isCold ? " (first steps)" : ""), target];
}

function caseRows(machine, [name, result]) {
  if (result.error) return [[name, `failed: ${result.error}`]];
  const { spec, sides } = result;
  const own = [
    name + (spec.heldOut ? " †" : ""),
    describeCase(spec),
    timeOf(spec, sides.ours),
    times(sides.ours.seconds / sides.ours.floor),
    memoryOf(sides.ours),
  ];
  const peers = peersOf(result).map((peer) => peerCells(machine, result, peer));
  return peers.length === 0 ? [own] : peers.map((cells, i) => [...own.map((cell) => (i === 0 ? cell : "")), ...cells]);
}

export function casesTable(machine, cases) {
  const header = ["Case", "Work", "rl-train", "Over its floor", "Peak memory"];
  const rows = inTableOrder(withLentPeers(cases)).flatMap((entry) => caseRows(machine, entry));
  return table([...header, "Peer", "Its time", "Its memory", "Speed-up", "Target"], rows);
}

/** The targets that are not a speed-up, and so have no place in the table. */
function otherTargets(machine, cases) {
  const measured = judge(machine, cases).filter(({ measure, worst }) => measure !== "speed" && worst);
  const lines = measured.map(({ title, least, most, worst, met }) => {
    const target = least ? `at least ${times(least)}` : `at most ${times(most)}`;
    return `- ${title}: ${times(worst.value)}. The target is ${target}, which is ${met ? "met" : "missed"}.`;
  });
  return lines.join("\n");
}

const SETTING_WORDS = {
  dtype: (type) => type,
  sampler: (name) => ({ continuous: "continuous batching", "generate-static": "generate, static cache" })[name] ?? name,
  batch: (size) => size && `${size} at once`,
  microBatch: (size) => `micro-batches of ${size}`,
  packTo: (tokens) => (tokens ? `packed to ${tokens} tokens` : "grouped by length"),
  autocast: (on) => on && "autocast",
  compile: (on) => on && "torch.compile",
  flashAttention: (on) => `flash attention ${on ? "on" : "off"}`,
  unifiedCache: (on) => (on ? "one KV cache" : "a KV cache for each sequence"),
  tokensAtOnce: (tokens) => `passes of up to ${tokens} tokens`,
};

function settingsList(measured) {
  const cases = new Map();
  for (const [name, result] of measured) {
    for (const [peer, { settings }] of peersOf(result).filter(([, side]) => side.settings)) {
      const words = Object.entries(settings).map(([key, value]) => SETTING_WORDS[key]?.(value));
      const text = `${peerTitle(peer)} with ${words.filter(Boolean).join(", ")}`;
      cases.set(text, [...(cases.get(text) ?? []), name]);
    }
  }
  const lines = [...cases].map(([text, names]) => `- ${names.join(", ")}: ${text}.`);
  return lines.length > 0 && `<details>\n<summary>Each peer's settings</summary>\n\n${lines.join("\n")}\n\n</details>`;
}

function conditions(measured) {
  const unforced = measured.filter(([, { spec }]) => !spec.kernels).map(([, { ceilings }]) => ceilings);
  const [flops, bandwidth] = ["flops", "bandwidth"].map((key) => figure(largest(unforced.map((c) => c[key])) / 1e9));
  const versions = new Set(measured.flatMap(([, result]) => peersOf(result).map(([, { version }]) => version)));
  versions.delete(undefined);
  return [
    unforced.length > 0 && `Ceilings: ${flops} GFLOP/s and ${bandwidth} GB/s.`,
    versions.size > 0 && `Peers: ${[...versions].join("; ")}.`,
    measured.some(([, { spec }]) => spec.heldOut) && "† marks the cases that are kept out of tuning.",
    measured.some(([, result]) => peersOf(result).some(([, side]) => side.isBorrowed)) &&
      "‡ marks a peer that has the reference step's settings, which may not be its fastest for that case.",
  ]
    .filter(Boolean)
    .join(" ");
}

export function machineMarkdown(machine, cases) {
  const measured = inTableOrder(cases).filter(([, { error }]) => !error);
  const onCpu = measured.some(([, { device }]) => device === "cpu");
  const parts = [casesTable(machine, cases), onCpu && otherTargets(machine, cases), settingsList(measured)];
  return [`### ${machine}`, conditions(measured), ...parts].filter(Boolean).join("\n\n");
}
