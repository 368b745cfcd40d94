/** The rows that a case draws on: GSM8K's, or generated ones of about the same lengths, which need no download. */
import { join } from "node:path";
import { randomStream } from "#dist/support/random.js";
import { loadProblems } from "#dist/tasks/load.js";
import { arithmeticRows } from "#dist/tasks/maths/arithmetic.js";

/** As many as GSM8K has. */
const GENERATED = { train: 7473, test: 1319 };

/** Each asks two to four small problems at once, and its solution works through them. */
function generatedRows(split) {
  const parts = arithmeticRows(split).map(({ row }) => row);
  const random = randomStream(["bench", split]);
  return Array.from({ length: GENERATED[split] }, (_, i) => {
    const chosen = Array.from({ length: 2 + (i % 3) }, () => parts[Math.floor(random() * parts.length)]);
    const steps = chosen.map(({ question, answer }) => `${question} ${answer.split("\n")[0]}`);
    const last = chosen.at(-1).answer.split("\n")[1];
    return { question: chosen.map(({ question }) => question).join(" "), answer: [...steps, last].join("\n") };
  });
}

/** The `{ question, answer }` rows of a split. `source` is "gsm8k" or "generated". */
export async function problemRows(source, split) {
  if (source === "generated") return generatedRows(split);
  const shared = process.env.RL_TRAIN_TEST_DATA;
  const problems = await loadProblems(shared ? join(shared, "gsm8k", `${split}.jsonl`) : "gsm8k", split);
  return problems.map(({ question, answer, solution }) => ({ question, answer: solution ?? answer }));
}

/** The first `count` rows, each with the words of later questions before its own until `isLongEnough(question)`. */
export function lengthened(rows, count, isLongEnough) {
  const words = rows.slice(count).flatMap(({ question }) => question.split(/\s+/));
  let used = 0;
  return rows.slice(0, count).map((row) => {
    const first = used;
    const question = () => [...words.slice(first, used), row.question].join(" ");
    // Each try encodes the whole prompt, so the words come in ever smaller steps, and the last step of each size is undone.
    for (const step of [1024, 64, 4]) {
      const start = used;
      while (used < words.length && !isLongEnough(question())) used += step;
      if (step > 4) used = Math.max(start, used - step);
    }
    return { ...row, question: question() };
  });
}
