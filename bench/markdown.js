/** Results as Markdown tables. */
import { formatBytes, largest } from "#dist/support/numbers.js";
import { describeCase, inTableOrder, withLentPeers } from "./cases.js";
import { peerTitle } from "./sides/peers.js";
import { judge, speedRatio } from "./targets.js";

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
  const isRate = work === "sft" || (work === "generate" && !firstToken);
  return `${figure(seconds)} s${isRate ? ` (${figure(tokens / seconds)} tokens/s)` : ""}`;
}

function timeRows([name, result]) {
  if (result.error) return [[name, `failed: ${result.error}`]];
  const { spec, sides } = result;
  const own = [
    name + (spec.heldOut ? " †" : ""),
    describeCase(spec),
    timeOf(spec, sides.ours),
    `${figure(sides.ours.floor)} s`,
    times(sides.ours.seconds / sides.ours.floor),
  ];
  const peers = peersOf(result).map(([peer, side]) =>
    side.error
      ? [peerTitle(peer), `failed: ${side.error}`]
      : [peerTitle(peer), timeOf(spec, side), times(speedRatio(sides.ours, side))],
  );
  return peers.length === 0 ? [own] : peers.map((cells, i) => [...own.map((cell) => (i === 0 ? cell : "")), ...cells]);
}

export function timesTable(cases) {
  const header = ["Case", "Work", "rl-train", "Floor", "Over the floor", "Peer", "Its time", "Speed-up"];
  return table(header, inTableOrder(withLentPeers(cases)).flatMap(timeRows));
}

function memoryTable(cases) {
  const rows = inTableOrder(withLentPeers(cases))
    .filter(([, { spec, sides }]) => ["grpo", "eval"].includes(spec?.work) && sides.ours.peakBytes)
    .map(([name, { sides }]) => {
      const [ours, peer] = [sides.ours.peakBytes, (sides.trl ?? sides.transformers)?.peakBytes];
      return [name, formatBytes(ours), peer && formatBytes(peer), peer && times(ours / peer)];
    });
  return rows.length > 0 && table(["Peak memory", "rl-train", "TRL or transformers", "Ratio"], rows);
}

function targetsTable(machine, cases) {
  const rows = judge(machine, cases).map(({ title, least, most, worst, best, met }) => [
    title,
    least ? `at least ${times(least)}` : most && `at most ${times(most)}`,
    ...[worst, best].map((each) => each && `${times(each.value)} (${each.name})`),
    worst ? { true: "met", false: "missed" }[met] : "not measured",
  ]);
  return table(["Measure", "Target", "Worst", "Best", "Outcome"], rows);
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

function settingsTable(measured) {
  const rows = measured.flatMap(([name, result]) =>
    peersOf(result)
      .filter(([, side]) => side.settings)
      .map(([peer, { settings }]) => {
        const words = Object.entries(settings).map(([key, value]) => SETTING_WORDS[key]?.(value));
        return [name, peerTitle(peer), words.filter(Boolean).join(", ")];
      }),
  );
  return rows.length > 0 && table(["Case", "Peer", "Its fastest settings"], rows);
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
  ]
    .filter(Boolean)
    .join(" ");
}

export function machineMarkdown(machine, cases) {
  const measured = inTableOrder(cases).filter(([, { error }]) => !error);
  const onCpu = measured.some(([, { device }]) => device === "cpu");
  const parts = [onCpu && targetsTable(machine, cases), timesTable(cases), memoryTable(cases)];
  return [`### ${machine}`, conditions(measured), ...parts, settingsTable(measured)].filter(Boolean).join("\n\n");
}
