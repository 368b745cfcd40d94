/** Run folders written without a model, and the data in a report. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { summarize } from "#dist/eval/summary.js";
import { writeEvaluation } from "#dist/eval/write.js";
import { statusView } from "#dist/report/page/state.js";
import { mathSummary } from "#dist/tasks/maths/summary.js";
import { mathTask } from "#dist/tasks/maths/task.js";
import { sampleOf } from "#dist/tasks/sample.js";
import { stagesWith } from "#dist/train/stages.js";
import { jsonLines, scratchFolder } from "./scratch.js";

function embedded(path, id) {
  const block = new RegExp(`<script type="application/json" id="${id}">(.*?)</script>`, "s");
  return JSON.parse(block.exec(readFileSync(path, "utf8"))[1]);
}

export const reportData = (path) => embedded(path, "data");
export const reportState = (path) => embedded(path, "state");

/** What a page says of its work at the top. */
export const reportStatus = (path) => statusView(reportState(path));

const task = mathTask({ system: null, template: "{{question}}" });

/** A problem has `question`, `answer`, `solution`, and a completion under each policy's name. */
function samplesOf(problems, policy) {
  return problems.map((given, i) => {
    const problem = { id: `test-${i + 1}`, row: {}, ...given };
    const reply = { text: given[policy], tokenCount: 20, finishReason: "stop" };
    const grade = task.grade(problem, reply.text);
    return sampleOf(problem, {
      reply,
      grade,
      reward: Number(grade.correct),
      terms: { accuracy: Number(grade.correct) },
    });
  });
}

/** Of every four sums, base gets one right, SFT two and GRPO three. A wrong reply has a false equation. */
export function sumProblems(count, text = "") {
  return Array.from({ length: count }, (_, i) => {
    const n = 10 + i;
    const reply = (isRight) =>
      `${text}\nSo ${n} + 2 = ${n + (isRight ? 2 : 5)}.\nFinal Answer: ${n + (isRight ? 2 : 5)}`;
    const steps = [...Array(2 * (i % 3)).fill("Think."), `${n} + 2 = ${n + 2}`];
    return {
      question: `${text}What is ${n} + 2?`,
      answer: String(n + 2),
      solution: [...steps.map((step, at) => `Step ${at + 1}: ${step}`), `Final Answer: ${n + 2}`].join("\n"),
      base: reply(i % 4 < 1),
      sft: reply(i % 4 < 2),
      grpo: reply(i % 4 < 3),
    };
  });
}

function stepLines(steps, term, change) {
  return ["sft", "grpo"].flatMap((stage) =>
    Array.from({ length: steps }, (_, i) => {
      const [step, wave] = [i + 1, Math.sin(i) / 10];
      const accuracy = 0.3 + (0.4 * step) / steps + wave;
      const shared = { stage, step, loss: 0.5 + 1 / step, grad_norm: 0.3 + wave, seconds: 2 + wave, tokens: 500 };
      const sampled = {
        accuracy,
        reward: accuracy + 0.1,
        reward_terms: { accuracy, [term]: 0.1 },
        kl: 0.02,
        mean_length: 20,
      };
      return { ...shared, ...(stage === "grpo" && { ...sampled, tied_share: 0.25, cut_off_share: 0, ...change }) };
    }),
  );
}

function groupLines(steps, problems, term) {
  return Array.from({ length: steps }, (_, i) => {
    const { question, answer, base, grpo } = problems[i % problems.length];
    const samples = [base, grpo, base, grpo].map((completion, s) => ({
      completion,
      tokens: 20,
      finish_reason: "stop",
      reward: 0.2 + (s % 2),
      reward_terms: { accuracy: s % 2, [term]: 0.1 },
      advantage: (s % 2) - 0.5,
    }));
    return { stage: "grpo", step: i + 1, id: `train-${i + 1}`, question, answer, samples };
  });
}

/**
 * A finished run with no health findings. `text` stands wherever a user's own text can, and
 * `grpoStep` is merged into every step of GRPO.
 */
export async function writtenRun({
  problems = sumProblems(48),
  steps = 30,
  text = "bonus",
  grpoStep = {},
  warnings = [],
} = {}) {
  const dir = join(scratchFolder(), "run");
  mkdirSync(dir);
  const test = {};
  for (const policy of ["base", "sft", "grpo"]) {
    const samples = samplesOf(problems, policy);
    test[policy] = { ...summarize(samples, { metric: "accuracy", k: 1, seconds: 1 }), ...mathSummary(samples) };
    await writeEvaluation(join(dir, "eval", policy), { samples, summary: test[policy] });
  }
  const trained = { steps, chosen_step: steps, validation: [{ step: steps, value: 0.6 }] };
  const stages = Object.fromEntries(stagesWith(["sft", "grpo"]).map((stage) => [stage, { seconds: 1 }]));
  const rewards = [{ type: "accuracy" }, { module: "own.ts", name: text, weight: 2, options: { [text]: text } }];
  const files = {
    "results.json": JSON.stringify({
      format_version: 1,
      device: text,
      stages,
      sft: trained,
      grpo: trained,
      validation: {},
      test,
      warnings,
    }),
    "config.json": JSON.stringify({ model: { base_model: text }, prompt: { system: text }, rewards }),
    "metrics.jsonl": jsonLines(stepLines(steps, text, grpoStep)),
    "rollouts.jsonl": jsonLines(groupLines(steps, problems, text)),
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
  return dir;
}
