/** `npm run bench`: times rl-train beside its peers, case by case. */
import { Command, InvalidArgumentError, Option } from "commander";
import { defaultThreads } from "#dist/engine/device/host.js";
import { InputError } from "#dist/support/errors.js";
import { formatBytes } from "#dist/support/numbers.js";
import { packageVersion } from "#dist/support/package.js";
import { CASES, describeCase, selectCases } from "./cases.js";
import { withCeilings } from "./ceilings.js";
import { describeMachine } from "./machine.js";
import { casesTable, machineMarkdown } from "./markdown.js";
import { measureCase } from "./measure.js";
import { benchPath } from "./process.js";
import { currentResults, readResults, recordedSides, recordResult } from "./results.js";
import { SHAPES } from "./shapes.js";
import { PEERS } from "./sides/peers.js";

const SIZES = {
  prompts: "prompts in a GRPO step",
  generations: "completions of each prompt",
  limit: "the most new tokens",
  steps: "timed training steps",
  problems: "problems to evaluate",
};
const GPU_PEERS = ["trl", "transformers"];

const log = (line) => console.error(line);

/** A case with the sizes that the options change. One that they change is no longer the reference step. */
function adjusted(spec, options) {
  const keys = Object.keys(SIZES).filter((key) => key in spec || (key === "steps" && spec.work === "grpo"));
  const asked = ["model", "randomWeights", "warmUp", ...keys].filter((key) => options[key] !== undefined);
  const changed = { ...spec, ...Object.fromEntries(asked.map((key) => [key, options[key]])) };
  if (asked.some((key) => key !== "steps" && key !== "warmUp")) {
    delete changed.reference;
    delete changed.like;
  }
  if (spec.meanLength) changed.meanLength = (spec.meanLength / spec.limit) * changed.limit;
  const wanted = options.peer ?? (options.device === "cpu" ? spec.peers : GPU_PEERS);
  const peers = spec.peers.filter((peer) => wanted.includes(peer));
  return { ...changed, peers: options.side === "ours" ? [] : peers };
}

function measure(spec, options) {
  const { ceilings, threads } = options;
  if (ceilings) return measureCase(spec, { ...options, ceilings: () => ceilings });
  return withCeilings({ threads, kernels: spec.kernels ?? process.env.RL_TRAIN_CPU_KERNELS }, (measured) =>
    measureCase(spec, { ...options, ceilings: measured }),
  );
}

async function main(options) {
  if (options.list) {
    for (const [name, spec] of Object.entries(CASES)) {
      const notes = [
        spec.heldOut && "held out",
        spec.optional && "only by name",
        spec.kernels && "on AVX-512 machines",
      ];
      console.log(name.padEnd(24) + [describeCase(spec), ...notes].filter(Boolean).join("; "));
    }
    return;
  }
  if (options.device === "cuda" && !options.ceilings) {
    throw new InputError("A GPU's ceilings are not measured here. Give them as --ceilings GFLOPS,GB_PER_SECOND.");
  }
  const records = options.side === "all";
  const earlier = records ? await readResults(options.results) : {};
  const machine = await describeMachine(options);
  const cases = selectCases(options.case, (spec) => !spec.kernels || machine.includes("AVX-512"));
  const settings = { ...options, machine, log, problems: options.data, cliArgs: options.cliArg };
  const results = {};
  for (const [name, listed] of cases) {
    const spec = adjusted(listed, options);
    log(`${name}: ${describeCase(spec)}`);
    const recorded = options.reuseSettings && recordedSides(earlier[machine] ?? {}, name, spec);
    const result = await measure(spec, { ...settings, recorded }).catch((error) => {
      log(`  Failed: ${error.message}`);
      return { error: error.message.trim().split("\n").at(-1) };
    });
    const { peakBytes } = result.sides?.ours ?? {};
    if (peakBytes) log(`  rl-train's peak memory: ${formatBytes(peakBytes)}`);
    if (result.error || Object.values(result.sides).some(({ error }) => error)) process.exitCode = 1;
    results[name] = { date: new Date().toISOString(), engine: packageVersion(), node: process.version, ...result };
    if (records) await recordResult(options.results, machine, name, results[name]);
  }
  const current = records && currentResults(await readResults(options.results))[machine];
  console.log(current ? machineMarkdown(machine, current) : casesTable(machine, results));
}

const wholeNumber = (least) => (text) => {
  if (/^\d{1,4}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from ${least} to 9999.`);
};

function parseCeilings(text) {
  const rates = text.split(",").map((part) => 1e9 * Number(part));
  if (rates.length === 2 && rates.every((rate) => rate > 0 && Number.isFinite(rate))) {
    return { flops: rates[0], bandwidth: rates[1] };
  }
  throw new InvalidArgumentError("It must be two positive numbers, such as 205,30.");
}

const choice = (flags, text, choices) => new Option(flags, text).choices(choices).default(choices[0]);

const command = new Command("npm run bench --")
  .description("Times rl-train beside its peers. `node bench/report.js` turns the results into tables and a chart.")
  .option("--list", "list the cases")
  .option("--case <names...>", "the cases to run, by name or glob", ["*"])
  .option(
    "--rounds <n>",
    "the turns that each side takes; the middle one counts (default: 1, or 3 for start-*)",
    wholeNumber(1),
  )
  .addOption(choice("--side <side>", "`ours` runs no peer, and records nothing", ["all", "ours"]))
  .addOption(new Option("--peer <names...>", "only these peers").choices(Object.keys(PEERS)))
  .option("--results <file>", "the file that results are added to", benchPath("results.json"))
  .addOption(choice("--device <device>", "where every side runs", ["cpu", "cuda"]))
  .option("--threads <n>", "threads on each side", wholeNumber(1), defaultThreads())
  .option("--ceilings <gflops,gb/s>", "the peak rate and bandwidth, in place of measuring them", parseCeilings)
  .addOption(choice("--data <source>", "the problems; generated ones need no download", ["gsm8k", "generated"]))
  .option("--cli-arg <argument>", "added to rl-train's command; may be repeated", (arg, earlier = []) => [
    ...earlier,
    arg,
  ])
  .option(
    "--trl-micro-batch <n>",
    "the sequences in each of TRL's passes, in place of the probe's choice",
    wholeNumber(1),
  )
  .option(
    "--reuse-settings",
    "no probe: peers take the settings in the results file, the case's or the reference step's",
  )
  .option(
    "--cold-peers",
    "peers skip GRPO's untimed step, which halves their time, and are set beside rl-train's first step",
  )
  .option("--verbose", "show what each side prints")
  .optionsGroup("To change the chosen cases:")
  .addOption(new Option("--model <shape>", "the model").choices(Object.keys(SHAPES)))
  .option("--random-weights", "seeded random weights, which need no download")
  .option("--warm-up <n>", "untimed steps, or in SFT epochs, on every side", wholeNumber(0));
for (const [key, text] of Object.entries(SIZES)) {
  command.option(`--${key} <n>`, text, wholeNumber(key === "generations" ? 2 : 1));
}

try {
  await main(
    command
      .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
      .parse()
      .opts(),
  );
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  command.error(error.message);
}
