/**
 * Turns a case into the job that every side is given. Its `steps` are lists of groups, in the order that rl-train's own
 * data code gives: `{ messages, answer, prompt, lengths }`, with token ids as `prompt`, and in SFT as `completion` too.
 * In DPO that is the chosen reply, beside `rejected`. With tools, a group also has the `scripts` of `episodes.js`.
 */

import { promptSettings } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { loraSettings, loraShapeOf } from "#dist/engine/model/adapter.js";
import { parseEvalConfig } from "#dist/run/config/file.js";
import { dataOf } from "#dist/run/task.js";
import { InputError } from "#dist/support/errors.js";
import { largest } from "#dist/support/numbers.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { batchAt } from "#dist/train/schedule.js";
import { withScripts } from "./episodes.js";
import { MEAN_SHARE, replayedLengths } from "./lengths.js";
import { hasOwnWeights } from "./models.js";
import { lengthened, problemRows } from "./problems.js";
import { TOOL_SPECS } from "./sides/tools.js";

const SEED = 42;
/** Fixed here, so that the work that is timed does not change with the default prompt. */
const MATH_SYSTEM = 'Solve the problem step by step. End with "Final Answer: N".';
const GRPO = { temperature: 0.8, learning_rate: 1e-5, kl_coef: 0.05 };

/** The targets are rl-train's default for the model, and every side is given them by name. */
function loraOf({ architecture }) {
  const { rank, alpha, targets } = loraShapeOf(architecture, loraSettings.parse({ rank: 16, alpha: 32 }));
  return { rank, alpha, target_modules: targets };
}

const messagesOf = (question) => [
  { role: "system", content: MATH_SYSTEM },
  { role: "user", content: question },
];

function groupOf(files, { question, answer }, tools) {
  const messages = messagesOf(question);
  return { messages, answer, prompt: files.chat.encodePrompt(messages, { tools }) };
}

function withLengths(problems, files, { generations = 1, limit, meanLength = MEAN_SHARE * limit }, step) {
  const lengths = replayedLengths(problems.length * generations, limit, meanLength, [SEED, "lengths", step]);
  return problems.map((problem) => ({ ...groupOf(files, problem), lengths: lengths.splice(0, generations) }));
}

function withEpisodes(problems, files, { generations, turns, limit, meanLength = MEAN_SHARE * limit }, step) {
  const lengths = replayedLengths(problems.length * generations * turns, limit, meanLength, [SEED, "lengths", step]);
  return problems.map((problem, i) => {
    const group = { ...groupOf(files, problem, TOOL_SPECS), lengths: lengths.splice(0, generations * turns) };
    return withScripts(files.chat, group, turns, [SEED, "calls", step, i]);
  });
}

/** Every side's limits just hold the longest turn and the longest episode, so none sizes its memory for more. */
function toolLimits(groups, { turns, limit }) {
  const afterPrompt = groups.flatMap(({ lengths, inserted }) => lengths.map((length, i) => length + inserted[i]));
  const turnLengths = groups.flatMap(({ scripts }) => scripts.flat().map(({ tokens }) => tokens.length));
  return {
    limit: largest([limit, ...turnLengths]),
    tools: { specs: TOOL_SPECS, turns, completionTokens: largest(afterPrompt) },
  };
}

/** The rows for rl-train's data files, and the `count` training problems that it makes of them. */
async function trainingData(spec, files, source, count) {
  // One row goes to validation, which never runs.
  const size = Math.max(count + 1, spec.dataRows ?? 0);
  const rows = await problemRows(source, "train");
  const isLongEnough = (question) => files.chat.encodePrompt(messagesOf(question)).length >= spec.promptTokens;
  const train = spec.promptTokens ? lengthened(rows, size, isLongEnough) : rows.slice(0, size);
  const data = { train, test: rows.slice(-1), validation_samples: 1 };
  const prompt = promptSettings.parse({ system: MATH_SYSTEM });
  const { train: problems } = await prepareData(dataSettings.parse(data), { seed: SEED, prompt });
  if (problems.length < count) throw new InputError(`The case needs ${count} problems, and has ${problems.length}.`);
  return { data, problems };
}

async function planGrpo(spec, files, source) {
  const { prompts, generations, turns, steps = 1, warmUp = 0 } = spec;
  const { data, problems } = await trainingData(spec, files, source, prompts * (warmUp + steps));
  const planned = Array.from({ length: warmUp + steps }, (_, step) =>
    (turns ? withEpisodes : withLengths)(batchAt(problems, prompts, step, [SEED, "grpo"]), files, spec, step),
  );
  const { limit, tools } = turns ? toolLimits(planned.flat(), spec) : spec;
  return {
    limit,
    tools,
    data,
    lora: loraOf(files),
    grpo: { ...GRPO, batch_size: prompts, num_generations: generations, max_new_tokens: limit },
    // Random weights are never right. With every group tied, each gradient would be exactly 0.
    breakTies: !hasOwnWeights(spec),
    untimedSteps: warmUp,
    steps: planned,
  };
}

/** Sides batch the examples in their own ways, so whole epochs are timed, and `warmUp` counts epochs. */
async function planSft(spec, files, source) {
  const { batch, steps, warmUp = 0 } = spec;
  const { data, problems } = await trainingData(spec, files, source, batch * steps);
  const exampleOf = (problem) => {
    const completion = files.chat.encodeReply(problem.solution);
    return { ...groupOf(files, problem), completion, lengths: [completion.length] };
  };
  return {
    data,
    lora: loraOf(files),
    sft: { batch_size: batch, learning_rate: 5e-5, num_epochs: warmUp + 1 },
    untimedSteps: warmUp * steps,
    steps: Array.from({ length: (warmUp + 1) * steps }, (_, step) =>
      batchAt(problems, batch, step, [SEED, "sft"]).map(exampleOf),
    ),
  };
}

/** A problem's solution is chosen, and the next problem's is rejected. All steps lie in one epoch, so each has its reference pass. */
async function planDpo(spec, files, source) {
  const { batch, steps, warmUp = 0 } = spec;
  const rows = await problemRows(source, "train");
  const count = batch * (warmUp + steps);
  // One row goes to validation, which never runs.
  const pairs = rows
    .slice(0, count + 1)
    .map(({ question, answer }, i) => ({ prompt: question, chosen: answer, rejected: rows[i + 1].answer }));
  const data = { test: rows.slice(-1), validation_samples: 1 };
  const { train } = await dataOf(parseEvalConfig({ data, dpo: { data: pairs }, seed: SEED }), {});
  if (train.length !== count) throw new InputError(`The case needs ${count} pairs, and has ${train.length}.`);
  const pairOf = (problem) => {
    const [completion, rejected] = Object.values(problem.sides).map(([{ content }]) => files.chat.encodeReply(content));
    return { ...groupOf(files, problem), completion, rejected, lengths: [completion.length, rejected.length] };
  };
  return {
    data,
    lora: loraOf(files),
    dpo: { data: pairs, batch_size: batch, learning_rate: 2e-5, beta: 0.1, num_epochs: 1 },
    untimedSteps: warmUp,
    steps: Array.from({ length: warmUp + steps }, (_, step) => batchAt(train, batch, step, [SEED, "dpo"]).map(pairOf)),
  };
}

async function planSampling(spec, files, source) {
  const { problems = 1, clients } = spec;
  const test = (await problemRows(source, "test")).slice(0, problems);
  if (test.length < problems) throw new InputError(`The case needs ${problems} problems, and has ${test.length}.`);
  return { data: { test }, clients, untimedSteps: 0, steps: [withLengths(test, files, spec, 0)] };
}

const PLANS = {
  grpo: planGrpo,
  sft: planSft,
  dpo: planDpo,
  eval: planSampling,
  serve: planSampling,
  generate: planSampling,
};

export async function planJob(spec, files, { device, threads, problems }) {
  const { work, limit, kernels, budget, precision, replay = true, firstToken = false } = spec;
  const common = { work, model: files.dir, device, threads, kernels, budget, seed: SEED, limit, replay, firstToken };
  return { ...common, precision, ...(await PLANS[work](spec, files, problems)) };
}
