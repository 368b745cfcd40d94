/** Times rl-train beside TRL on the CPU. They take turns, so that a machine whose speed drifts favours neither. */
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { defaultThreads } from "#dist/device/host.js";
import { deviceSettings, openDevice } from "#dist/device/open.js";
import { openModel } from "#dist/model/files/open.js";
import { InputError } from "#dist/support/errors.js";
import { formatBytes, largest, sum } from "#dist/support/numbers.js";
import { grpoWorkload } from "./grpo.js";

const WORKLOADS = { grpo: grpoWorkload };
const SIDES = { ours: "rl-train", trl: "TRL" };

const log = (line) => console.error(line);

function summaryOf(rounds) {
  const steps = rounds.flatMap((round) => round.steps);
  const [seconds, tokens] = ["seconds", "tokens"].map((key) => sum(steps.map((step) => step[key])));
  return {
    steps,
    secondsPerStep: seconds / steps.length,
    tokensPerStep: tokens / steps.length,
    secondsPerToken: seconds / tokens,
    peakBytes: largest(rounds.map(({ peakBytes }) => peakBytes)),
  };
}

async function measure(workload, roundCount) {
  const rounds = { ours: [], trl: [] };
  for (let round = 1; round <= roundCount; round++) {
    for (const side of round % 2 === 1 ? ["ours", "trl"] : ["trl", "ours"]) {
      rounds[side].push(await workload[side](round));
      const { secondsPerStep, tokensPerStep } = summaryOf(rounds[side].slice(-1));
      log(
        `Round ${round}, ${SIDES[side]}: ${secondsPerStep.toFixed(1)} s and ${Math.round(tokensPerStep)} tokens a step`,
      );
    }
  }
  const [ours, trl] = [summaryOf(rounds.ours), summaryOf(rounds.trl)];
  return {
    notes: [rounds.trl[0].versions, ...workload.notes],
    ours,
    trl,
    speedRatio: trl.secondsPerToken / ours.secondsPerToken,
    memoryRatio: ours.peakBytes / trl.peakBytes,
  };
}

function textOf(report) {
  const row = (name, cells) => name.padEnd(10) + cells.map((cell) => cell.padStart(18)).join("");
  const rowOf = ([side, name]) => {
    const { secondsPerStep, tokensPerStep, secondsPerToken, peakBytes } = report[side];
    const times = [secondsPerStep.toFixed(1), tokensPerStep.toFixed(0), (1000 * secondsPerToken).toFixed(2)];
    return row(name, [...times, formatBytes(peakBytes)]);
  };
  return [
    `${report.model} on ${report.device}`,
    ...report.notes,
    "",
    row("", ["seconds a step", "tokens a step", "ms a token", "peak memory"]),
    ...Object.entries(SIDES).map(rowOf),
    "",
    `Per completion token, rl-train is ${report.speedRatio.toFixed(2)}× as fast as TRL, ` +
      `in ${report.memoryRatio.toFixed(2)}× the memory.`,
  ].join("\n");
}

async function main(options) {
  const { threads } = options;
  const { dir: modelDir } = await openModel(options.model);
  // This also builds the kernels, so that no round has to.
  const { device } = await openDevice(deviceSettings.parse({ device: "cpu", threads }));
  await device.close();
  const shared = process.env.RL_TRAIN_TEST_DATA;
  const file = options.data ?? (shared && join(shared, "gsm8k", "train.jsonl"));
  const workload = WORKLOADS[options.workload]({ ...options, modelDir, data: file ? resolve(file) : "gsm8k" }, log);
  const report = {
    model: options.model,
    device: device.info.description,
    ...(await measure(workload, options.rounds)),
  };
  console.log(options.json ? JSON.stringify(report) : textOf(report));
}

function count(text) {
  if (!/^[1-9]\d{0,3}$/.test(text)) throw new InvalidArgumentError("It must be a whole number from 1 to 9999.");
  return Number(text);
}

const command = new Command("npm run bench --")
  .description("Times rl-train beside TRL on the CPU.")
  .addOption(new Option("--workload <name>", "what to time").choices(Object.keys(WORKLOADS)).default("grpo"))
  .option("--model <name>", "a hub name or a folder", "HuggingFaceTB/SmolLM2-135M-Instruct")
  .option("--data <file>", "GSM8K's train.jsonl (default: from RL_TRAIN_TEST_DATA, or else downloaded)")
  .option("--rounds <n>", "how many turns each side takes, each on other problems", count, 2)
  .option("--steps <n>", "steps in a turn", count, 1)
  .option("--prompts <n>", "prompts in a step", count, 4)
  .option("--generations <n>", "completions of each prompt", count, 8)
  .option("--max-new-tokens <n>", "the longest completion", count, 256)
  .option("--threads <n>", "threads on each side", count, defaultThreads())
  .addOption(new Option("--trl-dtype <type>", "TRL's type").choices(["auto", "float32", "bfloat16"]).default("auto"))
  // One sequence already fills a few cores. There, more at once make TRL no faster, and take about 1 GiB each.
  .option("--trl-micro-batch <n>", "completions in each of TRL's passes", count, 1)
  .option("--json", "prints the report as JSON");

try {
  await main(command.parse().opts());
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  command.error(error.message, { exitCode: 2 });
}
