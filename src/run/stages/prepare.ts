import { writeFile } from "node:fs/promises";
import type { Problem } from "../../data/problem.js";
import { describeSplits } from "../../data/report.js";
import { jsonLines, replaceFile } from "../../support/files.js";
import type { Run } from "../run.js";
import { announceTask, isPosedByPairs } from "../task.js";

const AT_ONCE = 256;

/** In pieces, as the text of a large split would double the memory that it takes. */
function* linesOf(problems: readonly Problem[]): Generator<string> {
  for (let start = 0; start < problems.length; start += AT_ONCE) {
    const some = problems.slice(start, start + AT_ONCE);
    yield jsonLines(
      some.map(({ id, history, question, since, answer, solution, turns, sides }) => ({
        id,
        history,
        question,
        since,
        answer,
        solution,
        turns,
        ...sides,
      })),
    );
  }
}

/** The data was read and checked before the run began. This records the splits, so that they can be looked at. */
export async function prepareStage(run: Run): Promise<void> {
  const { data, pairs } = run.job;
  announceTask(data.task, run.observer);
  for (const split of ["train", "validation", "test"] as const) {
    await replaceFile(run.folder.dataFile(split), (temporary) => writeFile(temporary, linesOf(data[split])));
    if (pairs && !isPosedByPairs(run.job.config))
      await replaceFile(run.folder.dataFile(`pairs-${split}`), (temporary) =>
        writeFile(temporary, linesOf(pairs[split])),
      );
  }
  for (const line of describeSplits(data.report)) run.info(line);
}
