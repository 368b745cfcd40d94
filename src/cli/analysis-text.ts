/** An analysis as text for people. */

import { join } from "node:path";
import type { Analysis, Drop, GroupScore } from "../eval/analysis/analyze.js";
import { formatDifference } from "../eval/analysis/compare.js";
import type { Cause, ErrorCategory } from "../eval/analysis/diagnose.js";
import { LEVEL_NAMES, LEVELS } from "../eval/analysis/groups.js";
import type { AnalyzedEvaluation } from "../run/commands/analyze.js";
import { POLICY_NAMES } from "../run/folder/results.js";
import { oneLine } from "../support/errors.js";
import { percent } from "../support/numbers.js";
import { table } from "./tables.js";

const CAUSE_NAMES: Record<Cause, string> = {
  cut_off: "cut off",
  turn_limit: "out of turns",
  failed_calls: "no call worked",
  unmarked_right: "right but not marked",
  unmarked: "no marked answer",
  empty: "empty",
  invalid_json: "invalid JSON",
  off_schema: "off the schema",
  false_equation: "false equation",
  ignored_quantity: "ignored quantity",
  invented_quantity: "invented quantity",
  wrong_plan: "wrong plan",
  no_working: "no working shown",
  no_reference: "no reference solution",
  differs: "not the reference answer",
  failed_check: "failed a check",
  lost: "no success",
};

const MOST_ROWS = 40;
const MOST_CHARACTERS = 160;

/** Text from data or a model as one short line, with nothing that a terminal would act on. */
export function shown(text: string): string {
  const line = oneLine(text);
  return line.length > MOST_CHARACTERS ? `${line.slice(0, MOST_CHARACTERS)}…` : line;
}

/** A table of groups, cut short where there are too many to read. */
export function groupTable(header: string[], rows: string[][]): string {
  const more = rows.length > MOST_ROWS ? `\n… and ${rows.length - MOST_ROWS} more, which --json lists.` : "";
  return table([header, ...rows.slice(0, MOST_ROWS)]) + more;
}

function scoreTable(title: string, groups: (readonly [string, GroupScore])[]): string {
  const categories = Object.keys(groups[0]![1].errors) as ErrorCategory[];
  const anyUnclassified = groups.some(([, { unclassified }]) => unclassified > 0);
  return groupTable(
    [
      title,
      "problems",
      "accuracy",
      "95% interval",
      "reward",
      ...categories,
      ...(anyUnclassified ? ["unclassified"] : []),
    ],
    groups.map(([name, group]) => [
      name,
      String(group.total),
      percent(group.accuracy),
      group.accuracy_interval?.map(percent).join(" to ") ?? "-",
      group.mean_reward?.toFixed(3) ?? "-",
      ...categories.map((category) => String(group.errors[category])),
      ...(anyUnclassified ? [String(group.unclassified)] : []),
    ]),
  );
}

function causeTable({ diagnoses, causes }: Analysis): string {
  const rows = (Object.keys(CAUSE_NAMES) as Cause[]).flatMap((cause) => {
    const example = diagnoses.find((diagnosis) => diagnosis.cause === cause);
    if (!example) return [];
    const count = causes[cause]!;
    const { category, id, evidence } = example;
    return [
      [
        category ?? "unclassified",
        CAUSE_NAMES[cause],
        String(count),
        percent(count / diagnoses.length),
        shown(`${id}: ${evidence}`),
      ],
    ];
  });
  return table([["category", "finding", "errors", "share", "for example"], ...rows]);
}

function dropLine({ from, to, drop, interval, rate }: Drop): string {
  const points = (fall: number) => formatDifference("accuracy", -fall);
  const share = rate === null || rate <= 0 ? "" : `, a drop of ${percent(rate)}`;
  return `From ${from} to ${to}: ${points(drop)} points (${points(interval[1])} to ${points(interval[0])})${share}`;
}

function episodeTables({ episodes }: Analysis): string[] {
  if (!episodes) return [];
  const { mean_turns, turn_limit_share, faults, tools, by_calls } = episodes;
  const overview =
    `Episodes take ${mean_turns?.toFixed(1) ?? "no"} turns on average, and ${percent(turn_limit_share)} reach the limit.` +
    (faults > 0 ? ` ${faults} met a fault, and are in no score.` : "");
  if (tools.length === 0) return [overview];
  const rows = tools.map(({ name, calls, errors }) => [shown(name), String(calls), String(errors)]);
  const groups = by_calls.map((group) => [String(group.calls), group] as const);
  return [overview, groupTable(["tool", "calls", "errors"], rows), scoreTable("calls", groups)];
}

function details(analysis: Analysis): string[] {
  const { difficulty, drops, by_steps, by_column, diagnoses } = analysis;
  return [
    ...(diagnoses.length > 0 ? [causeTable(analysis)] : []),
    ...episodeTables(analysis),
    ...(difficulty
      ? [
          [
            scoreTable(
              "difficulty",
              LEVELS.map((level) => [LEVEL_NAMES[level], difficulty[level]]),
            ),
            ...drops.map(dropLine),
          ].join("\n"),
          scoreTable(
            "steps",
            by_steps.map((group) => [String(group.steps), group]),
          ),
        ]
      : []),
    ...Object.entries(by_column).map(([name, groups]) =>
      scoreTable(
        shown(name),
        groups.map((group) => [shown(group.value), group]),
      ),
    ),
  ];
}

/** Every evaluation's totals, and the details of the last. */
export function analysisText(analyzed: readonly AnalyzedEvaluation[]): string {
  const { analysis, stage, folder, written } = analyzed.at(-1)!;
  const totals = analyzed.map((each) => [each.stage ? POLICY_NAMES[each.stage] : "all", each.analysis] as const);
  const notes = [...analysis.notes];
  if (analysis.errors.comprehension || analysis.errors.reasoning) {
    notes.push("Format and calculation errors are proven from the text. Comprehension and reasoning are inferred.");
  }
  if (written && analysis.diagnoses.length > 0)
    notes.push(`Every error with its evidence: ${join(folder, "errors.jsonl")}`);
  return [
    scoreTable(stage ? "model" : "", totals),
    ...(analyzed.length > 1 ? [`The ${POLICY_NAMES[stage!]} model in detail (--stage chooses another):`] : []),
    ...details(analysis),
    ...(notes.length > 0 ? [notes.join("\n")] : []),
  ].join("\n\n");
}
