import { jsonLines, writeFileAtomic } from "../../support/files.js";
import type { Run } from "../run.js";
import { announceTask } from "../task.js";

/** The data was read and checked before the run began. This records the splits, so that they can be looked at. */
export async function prepareStage(run: Run): Promise<void> {
  const { data } = run.job;
  announceTask(data.task, run.observer);
  for (const split of ["train", "validation", "test"] as const) {
    const rows = data[split].map(({ id, history, question, answer, solution, turns }) => ({
      id,
      history,
      question,
      answer,
      solution,
      turns,
    }));
    await writeFileAtomic(run.folder.path("data", `${split}.jsonl`), jsonLines(rows));
  }
  run.info(
    `${data.train.length} training, ${data.validation.length} validation and ${data.test.length} test problems.`,
  );
}
