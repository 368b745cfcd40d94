/**
 * The table of cases. A case has a `work` and a `model` of `shapes.js`, its sizes, and the `peers` that it is run beside.
 *
 * - grpo: `prompts`, `generations`, `limit`; and if wanted `steps`, `promptTokens`, the `dataRows` in the data file, and
 *   the `turns` of an episode with tools, where `limit` is each turn's
 * - sft, dpo: `batch`, `steps`
 * - eval: `problems`, `limit`
 * - serve: `problems`, `limit`, and the `clients` that ask at once
 * - generate: `limit`
 *
 * `limit` is the most new tokens, and `meanLength` their mean if not the usual share of it. `warmUp` steps, or in SFT
 * epochs, go untimed on every side. `randomWeights` replaces a model's own, `kernels` holds every side to an instruction
 * set, `replay: false` lets each side sample its own lengths, and `firstToken` times from the command to the first token.
 * `budget` is rl-train's `memory_budget`, and a case that is `like` another is set beside that one's peers.
 * `precision` quantises the weights of a `generate` case, which llama.cpp then has in Q8_0 or Q4_0.
 * `heldOut` cases are not for tuning, and `optional` ones run only when named in full.
 */
import picomatch from "picomatch";
import { InputError } from "#dist/support/errors.js";
import { hasOwnWeights } from "./models.js";

const [SMALL, MEDIUM, LARGE, QWEN] = ["SmolLM2-135M", "SmolLM2-360M", "SmolLM2-1.7B", "Qwen3-0.6B"];

/** A run has many steps, and only its first pays for fresh memory, which takes seconds on some virtual machines. */
const grpo = (model, prompts, generations, limit, rest) => {
  return { work: "grpo", model, prompts, generations, limit, warmUp: 1, peers: ["trl"], ...rest };
};
const sft = (model, steps, rest) => ({ work: "sft", model, batch: 8, steps, peers: ["trl"], ...rest });
const evaluation = (model, problems, limit, rest) => {
  return { work: "eval", model, problems, limit, peers: ["transformers", "llama.cpp"], ...rest };
};
const single = (model, limit, rest) => {
  return { work: "generate", model, limit, meanLength: limit, peers: ["llama.cpp", "transformers.js"], ...rest };
};
const FIRST_TOKEN = { firstToken: true, rounds: 3, warmUp: 0 };
const start = (model) => ({ work: "generate", model, limit: 1, peers: ["transformers"], ...FIRST_TOKEN });
const heldOut = true;
/** For a case that is set beside its floor alone, as it would take a peer many minutes. */
const peers = [];

export const CASES = {
  "grpo-reference": grpo(SMALL, 4, 8, 256, { reference: true }),
  "grpo-reference-sampled": grpo(SMALL, 4, 8, 256, { reference: true, replay: false, optional: true }),
  "grpo-small-budget": grpo(SMALL, 4, 8, 256, { budget: 0.67, like: "grpo-reference", peers }),
  "grpo-avx2": grpo(SMALL, 4, 8, 256, { kernels: "avx2", peers }),
  "grpo-small": grpo(SMALL, 1, 4, 256),
  "grpo-large": grpo(SMALL, 8, 8, 256, { heldOut }),
  "grpo-long-prompts": grpo(SMALL, 2, 4, 128, { promptTokens: 600 }),
  "grpo-prompt-8000": grpo(SMALL, 1, 4, 128, { promptTokens: 8000, peers }),
  "grpo-replies-2000": grpo(SMALL, 1, 4, 2000, { meanLength: 2000, peers }),
  "grpo-group-4": grpo(SMALL, 4, 4, 128, { heldOut }),
  "grpo-group-16": grpo(SMALL, 1, 16, 128),
  "grpo-360m": grpo(MEDIUM, 2, 4, 96, { heldOut }),
  "grpo-1.7b": grpo(LARGE, 1, 4, 64),
  "grpo-qwen": grpo(QWEN, 2, 4, 64),
  "grpo-gemma3": grpo("Gemma-3-270M", 2, 4, 96),
  "grpo-lfm2": grpo("LFM2-350M", 2, 4, 96),
  "grpo-qwen3.5": grpo("Qwen3.5-0.8B", 1, 4, 64),
  // SmolLM2's own template has no tools, so TRL refuses it. Random weights come with Qwen3's.
  "grpo-tools": grpo(SMALL, 4, 4, 96, { turns: 3, meanLength: 56, randomWeights: true }),
  "sft-135m": sft(SMALL, 3, { warmUp: 1 }),
  "sft-360m": sft(MEDIUM, 1, { warmUp: 1, heldOut }),
  "sft-qwen": sft(QWEN, 1, { warmUp: 1 }),
  "dpo-135m": { work: "dpo", model: SMALL, batch: 4, steps: 3, warmUp: 1, peers: ["trl"] },
  "eval-135m": evaluation(SMALL, 200, 256),
  "eval-360m": evaluation(MEDIUM, 64, 48, { heldOut }),
  "eval-1.7b": evaluation(LARGE, 16, 32, { peers }),
  "eval-qwen": evaluation(QWEN, 64, 32),
  "serve-135m": evaluation(SMALL, 128, 128, { work: "serve", clients: 32, peers: ["llama.cpp"] }),
  "single-135m": single(SMALL, 256),
  "single-360m": single(MEDIUM, 128, { heldOut }),
  "single-qwen": single(QWEN, 128),
  "single-int8": single(MEDIUM, 128, { precision: "int8", peers: ["llama.cpp"] }),
  "single-nf4": single(MEDIUM, 128, { precision: "nf4", peers: ["llama.cpp"] }),
  "start-grpo": grpo(SMALL, 4, 8, 256, { ...FIRST_TOKEN, dataRows: 1000 }),
  "start-135m": start(SMALL),
  "start-360m": start(MEDIUM),
  "start-qwen": start(QWEN),
};

/** The cases that the names or globs choose, in the table's order. `suits` says which ones a glob may choose. */
export function selectCases(patterns, suits = () => true) {
  const chooses = (pattern, [name, spec]) =>
    pattern === name || (pattern !== "" && picomatch.isMatch(name, pattern) && !spec.optional && suits(spec));
  const cases = Object.entries(CASES);
  const idle = patterns.find((pattern) => !cases.some((entry) => chooses(pattern, entry)));
  if (idle !== undefined) throw new InputError(`No case here matches ${JSON.stringify(idle)}. --list shows them all.`);
  return cases.filter((entry) => patterns.some((pattern) => chooses(pattern, entry)));
}

const SIZES = {
  grpo: ({ prompts, generations, limit, promptTokens, turns }) =>
    `${prompts} ${promptTokens ? `${promptTokens}-token ` : ""}prompt${prompts > 1 ? "s" : ""} × ${generations}, ` +
    `${turns ? `${turns} turns with tools, each ` : ""}up to ${limit} new tokens`,
  sft: ({ batch, steps }) => `${steps} × ${batch} examples`,
  dpo: ({ batch, steps }) => `${steps} × ${batch} pairs`,
  eval: ({ problems, limit }) => `${problems} problems, up to ${limit} new tokens`,
  serve: ({ problems, clients, limit }) => `${problems} requests from ${clients} clients, up to ${limit} new tokens`,
  generate: ({ limit, firstToken }) => (firstToken ? "one prompt" : `${limit} new tokens`),
};

/** A case's model and sizes, in words. */
export function describeCase(spec) {
  return [
    hasOwnWeights(spec) ? spec.model : `${spec.model} shape`,
    SIZES[spec.work](spec),
    spec.dataRows && `${spec.dataRows} problems loaded`,
    spec.kernels && `${spec.kernels.toUpperCase()} only`,
    spec.precision,
    spec.budget && `a memory budget of ${spec.budget} GiB`,
    spec.replay === false && "no replay",
  ]
    .filter(Boolean)
    .join(", ");
}

/** The entries of an object whose keys are the names of cases. */
export function inTableOrder(byName) {
  const names = Object.keys(CASES);
  return Object.entries(byName).sort(([a], [b]) => names.indexOf(a) - names.indexOf(b));
}

/** Results, in which each case that is `like` another has that one's peers too. */
export function withLentPeers(results) {
  const lend = (result) => {
    const { spec, sides } = results[result.spec?.like] ?? {};
    // A step that was run at other sizes is not the reference.
    const lent = spec?.reference && sides;
    return lent ? { ...result, sides: { ...lent, ...result.sides } } : result;
  };
  return Object.fromEntries(Object.entries(results).map(([name, result]) => [name, lend(result)]));
}
