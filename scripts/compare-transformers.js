/** Compares rl-train with `transformers` on any model: the rendered prompt, greedy tokens and log-probabilities. */
import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { Command, Option } from "commander";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { readPeftAdapter } from "#dist/engine/model/files/peft.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { InputError } from "#dist/support/errors.js";
import { largest } from "#dist/support/numbers.js";
import { runCommand } from "../bench/command.js";
import { largestError, rmsError } from "../test/helpers/compare.js";
import { pythonPath } from "../test/live/setup.js";

const PROMPTS = [
  "A farmer has 17 sheep and buys 26 more. She sells 9. How many sheep does she have now?",
  "Écris une phrase sur l'hiver, puis traduis-la : 冬天 ❄️",
  "Write a function that reverses a string.\n\n```python\ndef reverse(text):",
];

/** Ten times what tiny models are held to, as rounding errors grow with depth and width. SmolLM2-135M is near 2e-5. */
const FP32_ERROR = 1e-3;
/** In bf16, our distance from the fp32 result, over PyTorch's own. */
const BF16_ERROR_RATIO = 1.5;

async function ourReplies(model, options) {
  const { thinking, maxNewTokens } = options;
  const system = options.system === undefined ? [] : [{ role: "system", content: options.system }];
  const prompts = (options.prompt ?? PROMPTS).map((content) => {
    const messages = [...system, { role: "user", content }];
    const promptTokens = model.chat.encodePrompt(messages, { thinking });
    return { messages, prompt: model.chat.renderPrompt(messages, { thinking }), promptTokens };
  });
  const lora = options.adapter && (await readPeftAdapter(options.adapter, model.architecture));
  const settings = deviceSettings.parse({ device: options.device, precision: options.precision });
  const { device } = await openDevice(settings);
  try {
    const sequenceTokens = largest(prompts.map(({ promptTokens }) => promptTokens.length)) + maxNewTokens;
    const plan = planMemory(
      model.architecture,
      { lora, sequenceTokens, replies: prompts.length },
      device.info,
      settings,
    );
    const engine = await Engine.load(device, model, plan);
    const sampler = engine.sampler(lora && (await engine.adapter(lora)));
    const reply = async (each) => {
      return {
        ...each,
        ...(await sampler.sample({ prompt: each.promptTokens, maxNewTokens, temperature: 0, key: [] })),
      };
    };
    return { device: device.info.description, replies: await Promise.all(prompts.map(reply)) };
  } finally {
    await device.close();
  }
}

function theirReplies(model, replies, { adapter, thinking, maxNewTokens, precision }) {
  const request = {
    model: model.dir,
    adapter: adapter && resolve(adapter),
    thinking,
    maxNewTokens,
    precision,
    replies,
  };
  const script = fileURLToPath(new URL("compare-transformers.py", import.meta.url));
  const env = { ...process.env, HF_HUB_DISABLE_PROGRESS_BARS: "1" };
  const stdio = ["pipe", "pipe", "inherit"];
  return JSON.parse(execFileSync(pythonPath(), [script], { input: JSON.stringify(request), env, stdio }));
}

function checksOf(ours, theirs, precision) {
  const all = (replies, key) => replies.flatMap((reply) => reply[key]);
  const equal = (name, key) => {
    const same = ours.filter((reply, i) => isDeepStrictEqual(reply[key], theirs[i][key])).length;
    return { name, passed: same === ours.length, result: `${same} of ${ours.length} are equal` };
  };
  const within = (measure, value, bound) => ({
    name: "log-probabilities",
    passed: value <= bound,
    result: `${measure} is ${value.toPrecision(2)} over ${all(ours, "tokens").length} tokens (at most ${bound})`,
  });
  const prompts = [equal("rendered prompts", "prompt"), equal("prompt tokens", "promptTokens")];
  const [actual, exact] = [all(ours, "logProbs"), all(theirs, "logProbs")];
  if (precision === "fp32") {
    const logProbs = within("the largest error", largestError(actual, exact), FP32_ERROR);
    return [...prompts, equal("greedy replies", "tokens"), logProbs];
  }
  // Rounding may tip a close choice either way, so bf16 replies need not be equal.
  const ratio = rmsError(actual, exact) / rmsError(all(theirs, "bf16LogProbs"), exact);
  return [...prompts, within("our error over PyTorch's own in bf16", ratio, BF16_ERROR_RATIO)];
}

async function compare(options) {
  if (!Number.isInteger(options.maxNewTokens)) throw new InputError("--max-new-tokens must be a whole number.");
  const model = await openModelFolder(options.model);
  const { device, replies: ours } = await ourReplies(model, options);
  const theirs = theirReplies(model, ours, options);
  const checks = checksOf(ours, theirs, options.precision);
  const lines = checks.map(({ name, passed, result }) => `${passed ? "ok    " : "FAILED"} ${name}: ${result}`);
  const heading = `${options.model} in ${options.precision} on ${device}`;
  console.log(options.json ? JSON.stringify({ device, checks, ours, theirs }) : [heading, ...lines].join("\n"));
  if (!checks.every(({ passed }) => passed)) process.exitCode = 1;
}

const command = new Command("compare-transformers")
  .description("Compares prompts, greedy tokens and log-probabilities with transformers. Exits with 1 if they differ.")
  .requiredOption("--model <name>", "a hub name or a folder")
  .option("--adapter <dir>", "a PEFT adapter, which both sides load")
  .option("--prompt <text...>", "user messages, in place of three built-in ones")
  .option("--system <text>", "a system message")
  .option("--thinking", "lets the model think", false)
  .option("--max-new-tokens <n>", "the length of each reply", Number, 32)
  .addOption(new Option("--precision <type>", "rl-train's precision").choices(["fp32", "bf16"]).default("fp32"))
  .addOption(new Option("--device <kind>", "rl-train's device").choices(["auto", "cpu", "cuda"]).default("auto"))
  .option("--json", "prints both sides' replies too, as JSON");

await runCommand(command, compare);
