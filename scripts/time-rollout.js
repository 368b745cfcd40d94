/**
 * Times GRPO steps of the large-numbers example in the built-in loop, and with the same episodes played by an AI SDK
 * agent in a module. Usage: `node scripts/time-rollout.js [--steps 4] [--rounds 2] [--inline] [--folder DIR]`. With
 * `--inline` the agent runs in this process. The SFT adapter that both start from is kept in the folder. As in the
 * benchmark, a run's first step is reported apart, since only that step starts the agent and takes fresh memory.
 */
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { Sampler } from "#dist/engine/sampling/sampler.js";
import { openTools, train } from "#dist/index.js";
import { readLines, scratchFolder } from "../test/helpers/scratch.js";

const ALLOWED = 1.1;
const text = (value) => ({ type: "string", default: value });
const { steps, rounds, inline, folder } = parseArgs({
  options: { steps: text("4"), rounds: text("2"), inline: { type: "boolean" }, folder: text(scratchFolder()) },
}).values;
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

mkdirSync(folder, { recursive: true });
execFileSync(process.execPath, [beside("../examples/large-numbers/make-data.js"), folder]);
const example = {
  ...JSON.parse(readFileSync(beside("../examples/large-numbers/with-calculator.json"), "utf8")),
  data: { train: join(folder, "train.jsonl"), test: join(folder, "test.jsonl") },
  task: "math",
};
const { sft } = await train({ ...example, output_dir: join(folder, "sft") }, { stages: ["sft"], resume: true });

// The two loops name their random numbers differently. Here both go by the episode and the prompt's length.
const { sample } = Sampler.prototype;
Sampler.prototype.sample = function (request) {
  return sample.call(this, { ...request, key: [...request.key.slice(0, 5), request.prompt.length] });
};

const { specs, close } = await openTools({ tools: ["calculator"] });
await close();
const agent = beside("time-rollout-agent.js");
const LOOPS = {
  // With an environment, the rows come in the order that they have with a rollout.
  "built-in": { environment: { module: { start: () => ({}), step: () => ({ done: true }) } } },
  rollout: {
    tools: [],
    rollout: {
      module: inline ? (await import(agent)).default : agent,
      options: { ...specs[0], turns: example.episode.max_turns },
    },
  },
};

const loops = Object.entries(LOOPS);
const totals = Object.fromEntries(loops.map(([name]) => [name, { first: 0, later: 0, tokens: 0 }]));
for (let round = 0; round < Number(rounds); round++) {
  // The order flips, so that a machine whose speed drifts favours neither loop.
  for (const [name, loop] of round % 2 === 0 ? loops : loops.toReversed()) {
    const config = {
      ...example,
      ...loop,
      model: { ...example.model, adapter: sft.adapter },
      rewards: [{ type: "accuracy" }],
      // The policy hardly moves, so that both loops go on sampling alike.
      grpo: { max_steps: Number(steps), max_new_tokens: 72, temperature: 0.7, learning_rate: 1e-12, eval_steps: null },
      output_dir: scratchFolder(),
    };
    await train(config, { stages: ["grpo"] });
    for (const { step, seconds, tokens, mean_turns } of readLines(config.output_dir, "metrics.jsonl")) {
      console.log(`${name}, step ${step}: ${seconds.toFixed(2)} s, ${tokens} tokens, ${mean_turns.toFixed(2)} turns`);
      totals[name][step === 1 ? "first" : "later"] += seconds;
      totals[name].tokens += tokens;
    }
  }
}
const ratioOf = (key) => totals.rollout[key] / totals["built-in"][key];
console.log(
  `The rollout takes ${ratioOf("later").toFixed(3)} times as long, of ${ALLOWED} allowed, ` +
    `for ${ratioOf("tokens").toFixed(3)} times the tokens. Its first step takes ${ratioOf("first").toFixed(3)} times as long.`,
);
process.exitCode = ratioOf("later") <= ALLOWED ? 0 : 1;
