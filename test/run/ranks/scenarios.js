/** Runs of every kind, for the library. As a program, it trains each in turn: `scenarios.js FOLDER TAUGHT_ADAPTER`. */
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { train } from "#dist/index.js";
import { TOOL_LESSON, toolWith } from "../../helpers/episodes.js";
import { withSubAgents } from "../../helpers/rollouts.js";
import { lengthReward, sumPairs, tinyModelFolder, tinyRunConfig } from "../../helpers/runs.js";

export const PROGRAM = fileURLToPath(import.meta.url);
const rank = Number(process.env.OMPI_COMM_WORLD_RANK ?? 0);

/** Often the same for a whole group. */
const coarseReward = ({ completion }) => Number(completion.includes("e"));
const byPlace = { scoreGroup: (inputs) => inputs.map((_, i) => i / 10) };
const judge = {
  async reply(messages) {
    const text = JSON.stringify({ reason: "So it is.", score: 1 + (JSON.stringify(messages).length % 5) });
    return { text, finishReason: "stop", tokenCount: 1 };
  },
};
const judged = { type: "judge", judge: { chatModel: judge }, criteria: ["factual_accuracy"] };
const ownLoss = ({ logProbs, advantage, totalTokens, step }) => {
  const weight = -advantage / totalTokens / step;
  return { loss: weight * logProbs.reduce((a, b) => a + b), gradient: logProbs.map(() => weight) };
};

/** By name: the stages, and the changes to a tiny run. */
export function scenarios(dir, taught) {
  const grpo = (settings, changes) => [["grpo"], { grpo: { max_steps: 2, eval_steps: null, ...settings }, ...changes }];
  const noted = (input) => {
    appendFileSync(join(dir, "scorers.txt"), `${rank}\n`);
    return lengthReward(input);
  };
  const lesson = { ...TOOL_LESSON, model: { adapter: taught }, rewards: [{ type: "exact" }, { module: byPlace }] };
  const self = { num_generations: 3, max_new_tokens: 64, temperature: 0.3, min_reward: 0.05 };
  const sft = {
    source: "self",
    self,
    max_samples: 4,
    max_steps: 2,
    batch_size: 3,
    learning_rate: 1e-4,
    eval_steps: null,
  };
  const short = { ...TOOL_LESSON.grpo, max_steps: 1 };
  return {
    "the whole pipeline, in uneven shares": [
      undefined,
      { sft: { batch_size: 5 }, grpo: { batch_size: 2 }, eval: { k: 2 }, rewards: [{ module: noted }] },
    ],
    "ranks with no work": [["sft"], { sft: { batch_size: 1 } }],
    "DPO from an adapter": [
      ["dpo", "eval-dpo"],
      { model: { adapter: taught }, dpo: { data: sumPairs(9, 200), max_steps: 3, batch_size: 5, learning_rate: 1e-3 } },
    ],
    "DAPO, with resampling and adaptive prompts": grpo(
      { loss: "dapo", mask_cut_off: false, prompt_choice: "adaptive", max_steps: 4 },
      { rewards: [{ module: coarseReward }] },
    ),
    "a step in which every group is tied": grpo({ kl_coef: 0 }, { rewards: [{ type: "accuracy" }] }),
    GSPO: grpo({ loss: "gspo" }),
    "GSPO, with no activations kept": grpo({ loss: "gspo", keep_activations: false }),
    "Dr. GRPO": grpo({ loss: "dr_grpo" }),
    "the paper's GRPO": grpo({ loss: "grpo_paper", updates_per_batch: 2 }),
    "an own loss and advantage": grpo({ loss: { module: ownLoss }, advantage: { module: ({ rewards }) => rewards } }),
    distillation: grpo({ distill_coef: 0.5 }, { teacher: { model: tinyModelFolder, adapter: taught } }),
    "a judge, whose calls are all counted": [
      ["grpo", "eval-grpo"],
      { grpo: { max_steps: 1, eval_steps: null }, rewards: [{ ...judged, reward_cut_off: true }] },
    ],
    "self-sampled SFT": [["sft"], { ...lesson, sft }],
    "tools, in self-sampled SFT and in GRPO": [
      ["sft", "grpo", "eval-grpo"],
      { ...lesson, sft, grpo: short, tools: [toolWith(() => "ok")] },
    ],
    "a rollout with sub-agents, under a loss of whole episodes": [
      ["grpo"],
      {
        ...lesson,
        rewards: [{ type: "rollout" }],
        grpo: { ...short, loss: "gspo", max_steps: 2, updates_per_batch: 2 },
        rollout: { module: withSubAgents },
      },
    ],
  };
}

export function trainScenario(dir, name, [stages, changes]) {
  return train(tinyRunConfig({ precision: "fp32", threads: 1, output_dir: join(dir, name), ...changes }), { stages });
}

function failsOnRank1() {
  if (rank === 1) throw new Error("no licence");
  return 1;
}

const FAILURES = {
  reward: [["grpo"], { rewards: [{ module: failsOnRank1, max_failures: 0 }] }],
  settings: [["sft"], { seed: rank }],
  data: [["sft"], { data: { test: [{ question: `${rank} + 1?`, answer: "1" }] } }],
  memory: [["sft"], { memory_budget: rank === 2 ? 1e-6 : 1 }],
};

if (process.argv[1] === PROGRAM) {
  const [dir, taught] = process.argv.slice(2);
  const outcomes = {};
  // The failures come first, as ranks must be able to go on after one.
  for (const [name, scenario] of Object.entries({ ...FAILURES, ...scenarios(dir, taught) }))
    outcomes[name] = await trainScenario(dir, name, scenario).catch(String);
  writeFileSync(join(dir, `outcomes-${rank}.json`), JSON.stringify(outcomes));
}
