/** What SFT makes of a row: its solution, or each wanted turn of its conversation. */

import { type Problem, turnsOf } from "../data/problem.js";
import type { Example } from "../engine/model/micro-batches.js";
import { type Demonstration, type Sequence, Sequences } from "../engine/text/sequences.js";
import { translateCalls } from "../engine/text/tool-calls.js";
import { largest } from "../support/numbers.js";
import { demonstrationsOf } from "./demonstration.js";
import type { Measured } from "./lengths.js";
import type { Prompts } from "./prompts.js";

export class Lessons {
  readonly #sequences: Sequences;

  constructor(
    readonly prompts: Prompts,
    readonly trainOn: "all" | "last",
  ) {
    this.#sequences = new Sequences(prompts.files.chat);
  }

  /** Empty for a row that has nothing to teach. */
  shownBy(row: Problem): Demonstration[] {
    const { task, files } = this.prompts;
    // A bare answer shows nothing of what a user's agent asks, and would teach the model to do without its tools.
    if (task.agent?.isOwn && !row.turns) return [];
    return turnsOf(row).flatMap((problem) => {
      const { solution } = problem;
      // A solution writes any calls as tags, which may not be this model's syntax.
      const hasCalls = solution !== null && task.offered?.(problem);
      const own = hasCalls
        ? { ...problem, solution: translateCalls(solution, "tags", files.chat.toolFormat.syntax) }
        : problem;
      return demonstrationsOf(own, task.messages(problem), task.agent?.toolsOf(problem) ?? [], this.trainOn);
    });
  }

  examplesOf(row: Problem): Example[] {
    return this.#sequencesOf(row).map((sequence) => this.#sequences.encode(sequence));
  }

  /** A row is as long as its longest example. */
  measure(rows: readonly Problem[], limit: number): Measured<Problem> {
    const { lengths, files } = this.prompts;
    return lengths.measure(rows, limit, {
      texts: (row) =>
        this.#sequencesOf(row)
          .flat()
          .map((draft) => files.chat.textOf(draft)),
      tokens: (row) => largest(this.examplesOf(row).map(({ prompt, completion }) => prompt.length + completion.length)),
    });
  }

  #sequencesOf(row: Problem): Sequence[] {
    const shown = this.shownBy(row);
    // GRPO needs the same prompt, so it is rendered once.
    if (!row.earlier && !row.turns) shown[0]!.draft = this.prompts.draftOf(row);
    return this.#sequences.of(shown, this.prompts.optionsOf(row));
  }
}
