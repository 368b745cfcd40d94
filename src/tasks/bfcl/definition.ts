import type { TaskDefinition } from "../definition.js";
import type { Benchmark } from "../exam.js";
import { entryOf } from "./entry.js";
import { answerFileOf, categoryFiles, isBfclRow, isFolder, officialFiles } from "./files.js";
import { bfclReward } from "./reward.js";
import { type BfclSettings, bfclOptions, bfclSettings, CATEGORIES, protocolOf } from "./settings.js";
import { type BfclScores, bfclView } from "./summary.js";

const benchmark: Benchmark<{ own: BfclSettings }, typeof bfclOptions, BfclScores> = {
  options: bfclOptions,
  flags: {
    mode: { help: "how calls are asked for (default: tool)" },
    categories: { name: "category", value: "names" },
    stages: { value: "sizes", preset: "5,50,all" },
    threshold: { value: "share" },
  },
  defaults: { eval: { max_samples: null } },
  files: (scores) => CATEGORIES.filter((name) => !scores || scores.categories?.[name]).flatMap(officialFiles),
  view: bfclView,
  open: async (request) => (await import("./exam.js")).bfclExam(request),
};

export const bfcl: TaskDefinition<BfclSettings, typeof bfclReward> = {
  settings: bfclSettings,
  measures: ["bfcl"],
  rewards: [bfclReward],
  format: {
    name: "BFCL's format",
    docs: "docs/benchmarks.md",
    async read(path, readRows, own) {
      const rows = path && isFolder(path) && categoryFiles(path).length > 0 ? undefined : await readRows();
      if (rows && !(rows[0] && isBfclRow(rows[0]))) return undefined;
      // A JSON file is read again, with its answers, and with 5 apart from 5.0.
      const isJson = path !== undefined && /\.(jsonl?|ndjson)$/i.test(path);
      return (await import("./problems.js")).readBfcl(rows && !isJson ? rows : path!, protocolOf(own));
    },
    filesBeside: (path) => [answerFileOf(path)],
  },
  // Categories ask one question beside different spare functions, which is no new problem.
  identity: (problem) => ({ parts: entryOf(problem).expected.map(({ name }) => name), outcome: problem.solution }),
  refusesAgent: "offers each row's own functions, and runs none",
  benchmark,
  open: async ({ prompt, own }) => (await import("./task.js")).bfclTask(prompt, protocolOf(own)),
};
