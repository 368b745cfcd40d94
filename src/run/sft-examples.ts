/** What SFT trains on in the data: worked solutions, and conversations with tools or an environment. */

import type { Problem } from "../data/problem.js";
import type { Example } from "../engine/model/micro-batches.js";
import { Sequences } from "../engine/text/sequences.js";
import { InputError } from "../support/errors.js";
import { largest } from "../support/numbers.js";
import type { PreparedData } from "../tasks/prepare.js";
import type { Prompts } from "../tasks/prompts.js";
import type { Config } from "./config/config.js";

/** `longest` is the most tokens of an example. */
export type SftExamples = Record<"train" | "validation", Example[]> & { longest: number };

type Taught = Example & { problem: Problem };

/** A problem's worked solution as an example, which is encoded when it is first read. */
class WorkedExample implements Taught {
  #completion: number[] | undefined;

  constructor(
    readonly problem: Problem,
    readonly prompts: Prompts,
  ) {}

  get prompt(): number[] {
    return this.prompts.of(this.problem);
  }

  get completion(): number[] {
    this.#completion ??= this.prompts.files.chat.encodeReply(this.prompts.solutionOf(this.problem));
    return this.#completion;
  }
}

/** A problem's turns, in which only the assistant's are trained, or else its solution. Undefined if it has neither. */
export function taughtExample(problem: Problem, prompts: Prompts): Taught | undefined {
  const shown = prompts.task.agent?.demonstration(problem);
  if (!shown) return problem.solution === null || problem.isUnasked ? undefined : new WorkedExample(problem, prompts);
  const sequences = new Sequences(prompts.files.chat);
  return { problem, ...sequences.encode(sequences.of([shown], prompts.optionsOf(problem))[0]!) };
}

const lengthOf = ({ prompt, completion }: Example) => prompt.length + completion.length;
const isWorked = (example: Taught) => example instanceof WorkedExample;

function examplesOf(problems: readonly Problem[], most: number | null, limit: number, prompts: Prompts) {
  const all: Taught[] = [];
  for (const problem of problems) {
    const example = all.length === most ? undefined : taughtExample(problem, prompts);
    if (example) all.push(example);
  }
  const worked = prompts.lengths.measure<Taught>(all.filter(isWorked), limit, {
    texts: ({ problem }) => [prompts.textOf(problem), prompts.solutionOf(problem)],
    tokens: lengthOf,
  });
  const shown = all.filter((example) => !isWorked(example));
  const tooLong = new Set([...worked.over, ...shown.filter((example) => lengthOf(example) > limit)]);
  return {
    examples: all.filter((example) => !tooLong.has(example)),
    longest: largest([worked.longest, ...shown.map(lengthOf).filter((length) => length <= limit)]),
    over: [...tooLong],
  };
}

/** Examples that are too long are left out, and noted in the data's report. */
export function sftExamples(config: Config, data: PreparedData, prompts: Prompts): SftExamples {
  const { notes } = data.report;
  const limit = Math.min(config.sft.max_length, prompts.files.architecture.maxPositions);
  const train = examplesOf(data.train, config.sft.max_samples, limit, prompts);
  if (train.examples.length === 0 && train.over.length > 0)
    throw new InputError(
      `Every SFT example has over ${limit} tokens, such as ${train.over[0]!.problem.origin}. Raise sft.max_length.`,
    );
  const room = Math.min(config.grpo.max_new_tokens, config.eval.max_new_tokens);
  const unreachable = prompts.lengths.measure<Taught>(
    data.task.kind === "math" ? [] : train.examples.filter(isWorked),
    room,
    {
      texts: ({ problem }) => [prompts.solutionOf(problem)],
      tokens: ({ completion }) => completion.length,
    },
  ).over.length;
  if (unreachable > 0)
    notes.push(`${unreachable} answers have over ${room} tokens, so no reply can match them. Raise max_new_tokens.`);
  if (prompts.task.agent && train.examples.length > 0 && train.examples.every(isWorked)) {
    notes.push(
      "Every SFT example answers in one turn, which teaches the model to do without its tools. Add conversations " +
        'that use them, set sft.source to "self", or leave SFT out with --stages.',
    );
  }
  const validation = examplesOf(data.validation, null, limit, prompts);
  const tooLong = [...train.over, ...validation.over];
  if (tooLong.length > 0) {
    notes.push(
      `SFT leaves out the examples of over ${limit} tokens (sft.max_length): ${tooLong.length}, such as ${tooLong[0]!.problem.origin}.`,
    );
  }
  return {
    train: train.examples,
    validation: validation.examples,
    longest: Math.max(train.longest, validation.longest),
  };
}
