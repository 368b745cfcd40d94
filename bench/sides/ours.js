/** rl-train's side of a job, always through its CLI. */
import { join } from "node:path";
import { jsonLines, readJsonFile, readTextFile, wholeJsonLines } from "#dist/support/files.js";
import { largest, sum } from "#dist/support/numbers.js";
import { benchPath, inFolder, run } from "../process.js";
import { runServer } from "./server.js";

function agentOf({ turns, completionTokens }, steps) {
  const prompt = largest(steps.flat().map((group) => group.prompt.length));
  return { tools: [benchPath("sides/tools.js")], episode: { max_turns: turns, max_tokens: prompt + completionTokens } };
}

function configOf({
  model,
  data,
  lora,
  grpo,
  sft,
  dpo,
  tools,
  steps,
  limit,
  breakTies,
  seed,
  device,
  threads,
  budget,
}) {
  const tieBreaker = breakTies ? [{ module: benchPath("sides/tie-breaker.js") }] : [];
  return {
    model: { base_model: model },
    data: { ...data, train: data.train && "train.jsonl", test: "test.jsonl" },
    prompt: { system: steps[0][0].messages[0].content },
    lora,
    grpo: grpo && { ...grpo, max_steps: steps.length, eval_steps: null },
    sft: sft && { ...sft, eval_steps: null },
    dpo: dpo && { ...dpo, eval_steps: null },
    eval: { max_samples: null, max_new_tokens: limit },
    rewards: [{ type: "accuracy" }, ...tieBreaker],
    ...(tools && agentOf(tools, steps)),
    seed,
    device,
    threads,
    memory_budget: budget,
    output_dir: "run",
  };
}

const training = (stage) => ({
  args: () => ["--config", "config.json", "--stages", `prepare,${stage}`],
  async result(job, dir) {
    const lines = wholeJsonLines(await readTextFile(join(dir, "run", "metrics.jsonl")));
    const steps = lines.filter((line) => line.stage === stage);
    const total = (key) => sum(steps.slice(job.untimedSteps).map((line) => line[key]));
    return { seconds: total("seconds"), tokens: total("tokens"), firstStep: steps[0].seconds };
  },
});

const COMMANDS = {
  grpo: training("grpo"),
  sft: training("sft"),
  dpo: training("dpo"),
  eval: {
    args: () => ["eval", "--config", "config.json", "--out", "run"],
    result: async (_, dir) => ({ seconds: (await readJsonFile(join(dir, "run", "summary.json"))).seconds }),
  },
  generate: {
    args({ model, steps, limit, device, threads, precision }) {
      const [system, prompt] = steps[0][0].messages.map(({ content }) => content);
      const flags = {
        model,
        system,
        prompt,
        device,
        threads,
        "max-new-tokens": limit,
        ...(precision && { precision }),
      };
      return ["generate", ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)];
    },
    result: (_job, _dir, { firstAskedAt, lastSampledAt }) => ({ seconds: lastSampledAt - firstAskedAt }),
  },
};

/** `cliArgs` are added to the command, and `verbose` shows what it prints. */
export function runOurs(job, { cliArgs = [], verbose } = {}) {
  if (job.work === "serve") return runServer(job, { cliArgs, verbose });
  const { data, work, steps, replay, firstToken } = job;
  const groups = steps.map((step) => step.map(({ prompt, lengths, scripts }) => ({ prompt, lengths, scripts })));
  const files = {
    "job.json": JSON.stringify({ steps: groups, replay, firstToken }),
    "config.json": JSON.stringify(configOf(job)),
    "train.jsonl": jsonLines(data.train ?? []),
    "test.jsonl": jsonLines(data.test),
  };
  return inFolder(files, async (cwd) => {
    const hook = new URL("hook.js", import.meta.url).href;
    const args = ["--import", hook, benchPath("../dist/cli/main.js"), ...COMMANDS[work].args(job), ...cliArgs];
    const startedAt = Date.now() / 1000;
    await run(process.execPath, args, { cwd, env: job.kernels && { RL_TRAIN_CPU_KERNELS: job.kernels }, verbose });
    const sampled = await readJsonFile(join(cwd, "sampled.json"));
    if (firstToken) return { seconds: sampled.lastSampledAt - startedAt };
    const lengths = work === "sft" || work === "dpo" ? undefined : sampled.lengths;
    return { lengths, peakBytes: sampled.peakBytes, ...(await COMMANDS[work].result(job, cwd, sampled)) };
  });
}
