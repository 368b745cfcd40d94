/** What SFT trains on in the data: worked solutions and conversations. */

import type { Problem } from "../data/problem.js";
import type { Example } from "../engine/model/micro-batches.js";
import { SYNTAXES } from "../engine/text/call-syntaxes.js";
import type { Message } from "../engine/text/message.js";
import { hasThought } from "../engine/text/sequences.js";
import { splitThinking } from "../engine/text/thinking.js";
import { InputError } from "../support/errors.js";
import { option } from "../support/wording.js";
import { Lessons } from "../tasks/lessons.js";
import type { PreparedData } from "../tasks/prepare.js";
import type { Prompts } from "../tasks/prompts.js";
import type { Lesson } from "../train/sft.js";
import type { Config } from "./config/config.js";

/** `longest` is the most tokens of an example, and `notes` are for the data's report. */
export type SftExamples = Record<"train" | "validation", Lesson[]> & { longest: number; notes: string[] };

/** Up to this many rows, each keeps its tokens for the next epoch. */
const MOST_KEPT = 20_000;

/** A row that is encoded when it is first trained. */
class RowLesson {
  #examples: Example[] | undefined;

  constructor(
    readonly row: Problem,
    readonly lessons: Lessons,
    readonly isKept: boolean,
  ) {}

  examples(): Example[] {
    const examples = this.#examples ?? this.lessons.examplesOf(this.row);
    if (this.isKept) this.#examples = examples;
    return examples;
  }
}

/** The first `most` rows that teach anything, parted into those within `limit` tokens and those over it. */
function fitting(rows: readonly Problem[], most: number | null, limit: number, lessons: Lessons) {
  const teaching: Problem[] = [];
  for (const row of rows) if (teaching.length !== most && lessons.shownBy(row).length > 0) teaching.push(row);
  const { longest, over } = lessons.measure(teaching, limit);
  const tooLong = new Set(over);
  return { rows: teaching.filter((row) => !tooLong.has(row)), longest, over };
}

/** What the user may not expect of training on `rows`. */
function notesOn(rows: readonly Problem[], config: Config, data: PreparedData, lessons: Lessons): string[] {
  const { lengths, task, files, thinking } = lessons.prompts;
  const turnsIn = (row: Problem) => lessons.shownBy(row).flatMap(({ turns }) => turns);
  const notes: string[] = [];
  const room = Math.min(config.grpo.max_new_tokens, config.eval.max_new_tokens);
  // No text has more tokens than bytes.
  const answers =
    data.task.kind === "math"
      ? []
      : rows.filter(({ turns, solution }) => !turns && Buffer.byteLength(solution ?? "") + 2 > room);
  const { over } = lengths.measure(answers, room, {
    texts: ({ solution }) => [solution ?? ""],
    tokens: ({ solution }) => files.chat.encodeReply(solution ?? "").length,
  });
  if (over.length > 0)
    notes.push(`${over.length} answers have over ${room} tokens, so no reply can match them. Raise max_new_tokens.`);
  if (task.agent && rows.length > 0 && rows.every((row) => !row.turns && turnsIn(row).length === 1)) {
    notes.push(
      "Every SFT example answers in one turn, which teaches the model to do without its tools. Add conversations " +
        `that use them, set sft.source to "self", or leave SFT out with ${option("stages")}.`,
    );
  }
  const thinker =
    !thinking &&
    files.chat.template.hasThinking &&
    rows.find((row) => !row.isVerbatim && turnsIn(row).some(hasThought));
  if (thinker) {
    notes.push(
      `Replies that think, as in ${thinker.origin}, are trained with thinking on. To evaluate and export the model ` +
        "that way too, set prompt.thinking to true.",
    );
  }
  const greets = ({ history = [] }: Problem) => history.find(({ role }) => role !== "system")?.role === "assistant";
  const greeter = rows.find(greets);
  if (greeter)
    notes.push(`A greeting before the first user message, as in ${greeter.origin}, is context, and is not trained.`);
  const speaksAndCalls = (turn: Message) => turn.tool_calls && splitThinking(turn.content).said !== "";
  const speaker = rows.find((row) => (row.call || row.earlier || row.turns) && turnsIn(row).some(speaksAndCalls));
  if (speaker && SYNTAXES[files.chat.toolFormat.syntax].gap === undefined)
    notes.push(
      `This model's format has no place for text beside a call, as in ${speaker.origin}, so only the call is trained.`,
    );
  return notes;
}

export interface SftJob {
  config: Config;
  data: PreparedData;
  prompts: Prompts;
}

/** `cause` says what sets it, and `cure` what to do if nothing fits. */
export interface Limit {
  tokens: number;
  cause: string;
  cure: string;
}

/** Rows with an example over the limit are left out. */
export function sftExamples({ config, data, prompts }: SftJob, { tokens: limit, cause, cure }: Limit): SftExamples {
  const lessons = new Lessons(prompts, config.sft.train_on);
  const rows = data.taught ?? data;
  const train = fitting(rows.train, config.sft.max_samples, limit, lessons);
  if (train.rows.length === 0 && train.over.length > 0)
    throw new InputError(`Every SFT example has over ${limit} tokens, such as ${train.over[0]!.origin}. ${cure}`);
  const notes = notesOn(train.rows, config, data, lessons);
  const validation = fitting(rows.validation, null, limit, lessons);
  const tooLong = [...train.over, ...validation.over];
  if (tooLong.length > 0)
    notes.push(
      `SFT leaves out the examples of over ${limit} tokens (${cause}): ${tooLong.length}, such as ${tooLong[0]!.origin}.`,
    );
  const lessonsOf = (each: Problem[]) => each.map((row) => new RowLesson(row, lessons, each.length <= MOST_KEPT));
  const longest = Math.max(train.longest, validation.longest);
  return { train: lessonsOf(train.rows), validation: lessonsOf(validation.rows), longest, notes };
}
