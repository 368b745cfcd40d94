/** Results as text for people. */

import { SIDES } from "../data/problem.js";
import { describeSplits } from "../data/report.js";
import { describePlan } from "../engine/sampling/memory-plan.js";
import type { Summary } from "../eval/summary.js";
import { callsText } from "../report/judges.js";
import { formatGainNotes, scoreRows } from "../report/scores.js";
import { describePolicy, describeValidation, POLICIES, POLICY_NAMES, type Results } from "../run/folder/results.js";
import type { DryRun } from "../run/planning/dry-run.js";
import { oneLine } from "../support/errors.js";
import { formatBytes, known, largest, mean, sum } from "../support/numbers.js";
import { formatDuration } from "../support/time.js";
import { describePreference } from "../train/dpo.js";
import { TRAINING_STAGES } from "../train/stages.js";

export function table(rows: readonly (readonly string[])[]): string {
  const widths = rows[0]!.map((_, column) => largest(rows.map((row) => row[column]!.length)));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]!))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

export function summaryTable(summaries: readonly [string, Summary][]): string {
  const notes = [...formatGainNotes(summaries), ...summaries.flatMap((named) => callsText(...named))];
  return [table(scoreRows(summaries)), ...notes].join("\n\n");
}

export function resultsText(results: Results, folder: string): string {
  const tested = POLICIES.flatMap((policy): [string, Summary][] =>
    results.test[policy] ? [[POLICY_NAMES[policy], results.test[policy]]] : [],
  );
  const lines = tested.length > 0 ? [summaryTable(tested), ""] : [];
  const pairs = results.dpo?.test_pairs;
  if (pairs) lines.push(`DPO on ${pairs.total} test pairs: ${describePreference(pairs)}`);
  lines.push(...results.warnings.map((warning) => `Warning: ${warning}`));
  if (results.export) {
    const { policy, step, formats } = results.export;
    const validation = describeValidation(results, results.metric!);
    if (validation) lines.push(validation);
    lines.push(`Exported ${describePolicy(policy, step)} to ${formats.map(({ path }) => path).join(", ")}`);
  }
  const taken: readonly string[] = results.from?.stages ?? [];
  const stages = Object.entries(results.stages).filter(([stage]) => !taken.includes(stage));
  const times = stages.map(([stage, { seconds }]) => `${stage} ${formatDuration(seconds)}`).join(", ");
  lines.push(
    `Time: ${formatDuration(sum(stages.map(([, { seconds }]) => seconds)))} (${times})`,
    `Run folder: ${folder}`,
  );
  return lines.join("\n");
}

function referenceRewardsText({ referenceRewards: scores }: DryRun): string[] {
  if (scores.length === 0) return ["The data has no reference answers to score."];
  const spread = (values: (number | null | undefined)[]) => {
    const numbers = known(values);
    return numbers.length === 0
      ? ["-", "-", "-"]
      : [mean(numbers), Math.min(...numbers), largest(numbers)].map((v) => v.toFixed(3));
  };
  const terms = Object.keys(scores[0]!.terms).map((name) => [
    name,
    ...spread(scores.map((score) => score.terms[name])),
  ]);
  const failed = scores.filter(({ error }) => error);
  return [
    `Rewards of ${scores.length} reference answers:`,
    table([
      ["term", "mean", "least", "most"],
      ...terms,
      ["weighted total", ...spread(scores.map(({ total }) => total))],
    ]),
    ...(failed.length > 0 ? [`${failed.length} got no reward. The first: ${failed[0]!.error}`] : []),
  ];
}

const MOST_TOOLS = 50;

function toolsText({ tools }: DryRun): string[] {
  if (!tools) return [];
  const { format, offered } = tools;
  const rows = offered.slice(0, MOST_TOOLS).map(({ name, description, parameters }) => {
    const signature = `${name}(${Object.keys(parameters.properties ?? {}).join(", ")})`;
    return [`  ${oneLine(signature)}`, oneLine(description).slice(0, 80)];
  });
  const way =
    format === "template" ? "the chat template's own format" : "the plain format, as the chat template has none";
  const more = offered.length > MOST_TOOLS ? [`  … and ${offered.length - MOST_TOOLS} more`] : [];
  return [`Tools, in ${way}:`, table(rows), ...more, ""];
}

function forecastText({ peakBytes, seconds: { total, ...parts } }: DryRun): string[] {
  const times = Object.entries(parts).flatMap(([name, seconds]) =>
    seconds > 0 ? `${name} ${formatDuration(seconds)}` : [],
  );
  return [
    `Peak memory: about ${formatBytes(peakBytes)}`,
    `Time: roughly ${formatDuration(total)} (${times.join(", ")})`,
    "  That is if every reply runs to its token limit, and without rewards, tools, saving and exporting. It comes from",
    "  a short timing of a few layers on one device, and may be off by a factor of two.",
  ];
}

function partText({ text, isTrained, startsOver }: DryRun["example"]["parts"][number]): string {
  if (startsOver)
    return `\n\nThe chat template rewrites earlier turns, so the next one is trained after this prompt:\n${text}`;
  return isTrained ? `⟦${text}⟧` : text;
}

function exampleText({ example: { prompt, promptTokens, parts, completionTokens } }: DryRun): string[] {
  return [
    `An example, with ${promptTokens} prompt tokens and ${completionTokens} trained ones between ⟦ and ⟧:`,
    prompt + parts.map(partText).join(""),
  ];
}

const isOnlyDpo = ({ steps }: DryRun) => steps.dpo > 0 && steps.dpo === sum(Object.values(steps));

function pairText({ pair }: DryRun): string[] {
  if (!pair) return [];
  const sides = SIDES.map((side) => `The ${side} reply: ${pair[side].map(partText).join("")}`);
  return ["A pair, with its trained tokens between ⟦ and ⟧:", pair.prompt, ...sides, ""];
}

function teacherText({ teacher, memory }: DryRun): string[] {
  const { sft, grpo } = memory.teacher;
  return [
    teacher && `Teacher: ${teacher}`,
    sft && `  for SFT's replies: ${formatBytes(sft.bytes.total)}, freed before the model is loaded`,
    grpo && `  for distillation: ${formatBytes(grpo.bytes.total)}, beside the model`,
  ].filter((line) => line !== undefined);
}

export function dryRunText(dry: DryRun): string {
  const stages = TRAINING_STAGES.filter((stage) => stage !== "dpo" || dry.data.pairs);
  return [
    `Task: ${dry.task.kind}${dry.task.reason ? `, as ${dry.task.reason}` : ""}.`,
    ...describeSplits(dry.data).map((line) => `Data: ${line}`),
    ...dry.data.notes,
    "",
    ...toolsText(dry),
    ...(isOnlyDpo(dry) ? [] : [...exampleText(dry), "", ...referenceRewardsText(dry), ""]),
    ...pairText(dry),
    `Trainable parameters: ${dry.trainableParameters.toLocaleString("en-US")}`,
    `Steps: ${stages.map((stage) => `${dry.steps[stage]} of ${POLICY_NAMES[stage]}`).join(", ")}`,
    "",
    `Memory plan for ${dry.device}:`,
    ...describePlan(dry.memory).map((line) => `  ${line}`),
    ...teacherText(dry),
    "",
    ...forecastText(dry),
  ].join("\n");
}
