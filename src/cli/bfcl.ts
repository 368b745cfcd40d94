import { Option } from "commander";
import { percent } from "../support/numbers.js";
import { evaluateBfcl } from "../tasks/bfcl/evaluate.js";
import { CATEGORIES, type Category, MODES, type Mode } from "../tasks/bfcl/settings.js";
import type { BfclScore, BfclSummary } from "../tasks/bfcl/summary.js";
import type { Benchmark } from "./benchmarks.js";
import { number } from "./options.js";
import { summaryTable, table } from "./tables.js";

interface Options {
  mode?: Mode;
  category?: Category[];
  stages?: string;
  threshold?: number;
  partial?: boolean;
}

function scoreRow(name: string, { accuracy, accuracy_interval, correct, total }: BfclScore): string[] {
  return [name, percent(accuracy), accuracy_interval.map(percent).join(" to "), `${correct} of ${total}`];
}

function bfclText(name: string, summary: BfclSummary): string {
  const { mode, tool_form, categories, mean_accuracy, error_types, stages } = summary.bfcl;
  const scores = Object.entries(categories).map(([category, score]) => scoreRow(category, score));
  const mean = scores.length > 1 ? [["their mean", percent(mean_accuracy), "", ""]] : [];
  const errors = Object.entries(error_types).map(([type, count]) => [type, String(count)]);
  const parts = [
    summaryTable([[name, summary]]),
    `BFCL in ${mode} mode${tool_form === "openai" ? ", in the openai form" : ""}:`,
    table([["category", "accuracy", "95% interval", "right"], ...scores, ...mean]),
    errors.length > 0 && table([["error type", "problems"], ...errors]),
    stages?.stopped &&
      `Stopped after ${summary.total} problems, as ${percent(summary.accuracy!)} is not above the threshold of ` +
        `${percent(stages.threshold)}.`,
  ];
  return parts.filter(Boolean).join("\n\n");
}

export const bfcl: Benchmark<Options> = {
  options: [
    new Option("--mode <mode>", "bfcl: how calls are asked for (default: tool)").choices(MODES),
    new Option("--category <names...>", "bfcl: only these categories").choices(CATEGORIES),
    new Option("--stages [sizes]", "bfcl: run in stages of this many problems").preset("5,50,all"),
    new Option("--threshold <share>", "bfcl: go on only above this accuracy (default: 0.8)").argParser(number),
    new Option("--partial", "bfcl: score predictions that lack some problems"),
  ],

  async run({ subject, name, data, settings, out, observer }, { mode, category, stages, threshold, partial }) {
    const given = {
      ...settings,
      data: { ...settings.data, ...(data !== undefined && { test: data }) },
      bfcl: { ...settings.bfcl, ...(mode && { mode }) },
    };
    const sizes = stages?.split(",").map((size) => (/^\s*\d+\s*$/.test(size) ? Number(size) : (size.trim() as "all")));
    const options = { out, observer, categories: category, stages: sizes, threshold, partial };
    const { summary } = await evaluateBfcl(subject, given, options);
    if (summary.bfcl.stages?.stopped) process.exitCode = 1;
    return bfclText(name, summary);
  },
};
