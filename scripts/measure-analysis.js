/** Measures the error classifier: node scripts/measure-analysis.js GSM8K_FOLDER [--split train|test] [--seed N] */
import { parseArgs } from "node:util";
import { table } from "#dist/cli/tables.js";
import { wilsonInterval } from "#dist/support/statistics.js";
import { accusations, agreement, CATEGORIES, labelledErrors, plantedErrors, readRows } from "./analysis/measures.js";

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { split: { type: "string", default: "test" }, seed: { type: "string", default: "1" } },
});
const [folder] = positionals;
if (!folder) {
  console.error("Give a folder with test.jsonl and example_model_solutions.jsonl from openai/grade-school-math.");
  process.exit(2);
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** A row for each group of cases, with the categories that they were given. */
function confusion(title, groups) {
  const given = (cases, category) => String(cases.filter(({ diagnosis }) => diagnosis.category === category).length);
  const rows = groups.map(([name, cases]) => [
    name,
    String(cases.length),
    percent(agreement(cases)),
    ...CATEGORIES.map((category) => given(cases, category)),
  ]);
  return table([[title, "cases", "agree", ...CATEGORIES], ...rows]);
}

const groupsBy = (key, cases) =>
  [...new Set(cases.map((each) => each[key]))].map((name) => [name, cases.filter((each) => each[key] === name)]);

const rows = await readRows(folder, values.split);
const planted = await plantedErrors(rows, Number(values.seed));
console.log(`Errors planted in the ${values.split} split\n\n${confusion("planted", groupsBy("label", planted))}\n`);
console.log(`${confusion("kind", groupsBy("kind", planted))}\n`);

const accused = accusations(rows);
console.log(
  `Reference solutions accused: ${accused.length} of ${rows.length} (${percent(accused.length / rows.length)})`,
);
for (const { index, text, actual } of accused) console.log(`  line ${index + 1}: ${text} (comes to ${actual})`);

const real = await labelledErrors(folder);
const share = (test) => real.filter(test).length / real.length;
const chance = CATEGORIES.reduce(
  (sum, category) =>
    sum + share(({ label }) => label === category) * share(({ diagnosis }) => diagnosis.category === category),
  0,
);
const interval = wilsonInterval(agreement(real) * real.length, real.length)
  .map(percent)
  .join(" to ");
const kappa = (agreement(real) - chance) / (1 - chance);
console.log(
  `\nReal errors, model-labelled: ${percent(agreement(real))} agree (${interval}), kappa ${kappa.toFixed(2)}\n`,
);
console.log(confusion("labelled", groupsBy("label", real)));
