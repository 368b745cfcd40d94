/** A run's preference pairs: their splits, and their tokens. */
import { type Problem, SIDES } from "../data/problem.js";
import { columnSettings } from "../data/settings.js";
import { hasThought, type Sequence, Sequences } from "../engine/text/sequences.js";
import { evaluatedProblems } from "../eval/evaluate.js";
import { InputError } from "../support/errors.js";
import { largest } from "../support/numbers.js";
import { downloadProgress, type Observer } from "../support/observer.js";
import { withLoggedCalls } from "../tasks/logged-calls.js";
import { type PreparedData, prepareData } from "../tasks/prepare.js";
import { Prompts } from "../tasks/prompts.js";
import { messagesWith } from "../tasks/task.js";
import type { Pair, PairExample } from "../train/dpo.js";
import type { Config, EvalConfig } from "./config/config.js";
import type { Limit, SftJob } from "./sft-examples.js";
import { agentUse, isPosedByPairs, sharedSystem } from "./task.js";

export type PairSplits<T = Problem> = Record<"train" | "validation" | "test", T[]>;

async function preparedApart(config: EvalConfig, data: PreparedData, observer: Observer): Promise<PreparedData> {
  const { seed, prompt, dpo } = config;
  const { validation_samples } = dpo;
  const prepared = await prepareData(
    { train: dpo.data!, test: null, columns: columnSettings.parse({}), max_samples: null, validation_samples },
    {
      seed,
      prompt,
      task: { kind: "text" },
      use: { ...agentUse(config), environment: false },
      pairs: dpo.columns,
      heldOut: [...data.validation, ...data.test],
      onProgress: downloadProgress(observer, "the pairs"),
    },
  );
  data.report.notes.push(...prepared.report.notes.map((note) => `Pairs: ${note}`));
  return prepared;
}

/**
 * The config's pairs, which the data's report then counts. Where they pose the run's problems, they have those splits.
 * Otherwise they are split by themselves, without any whose prompt the run holds out.
 */
export async function pairsOf(
  config: EvalConfig,
  data: PreparedData,
  observer: Observer,
): Promise<PairSplits | undefined> {
  if (config.dpo.data === null) return undefined;
  const prepared = isPosedByPairs(config) ? data : await preparedApart(config, data, observer);
  const { train, validation, test } = prepared.pairs!;
  const { rows_read, findings } = prepared.report;
  const counts = { train: train.length, validation: validation.length, test: test.length };
  data.report.pairs = { rows_read: rows_read.train, ...counts, findings };
  return { train, validation, test };
}

/** `longest` is the most tokens of a prompt with one reply, and `longestPair` with both. */
export type DpoExamples = PairSplits<Pair> & { longest: number; longestPair: number; notes: string[] };

export const NO_PAIRS: DpoExamples = { train: [], validation: [], test: [], longest: 0, longestPair: 0, notes: [] };

/** Up to this many pairs, each keeps its tokens for the next epoch. */
const MOST_KEPT = 10_000;

class PairEncoder {
  readonly #sequences: Sequences;

  constructor(readonly prompts: Prompts) {
    this.#sequences = new Sequences(prompts.files.chat);
  }

  /** If either reply thinks, both follow the prompt that allows it. */
  sequencesOf(row: Problem): Sequence[] {
    const { task, files } = this.prompts;
    const [prompt, given] = [task.messages(row), this.prompts.optionsOf(row)];
    const thinks = files.chat.template.hasThinking && SIDES.some((side) => row.sides![side].some(hasThought));
    const options = { ...given, thinking: given.thinking || thinks };
    const draft = files.chat.draftPrompt(prompt, options);
    return SIDES.map((side) => this.#sequences.of([{ prompt, turns: row.sides![side], draft }], options)[0]!);
  }

  exampleOf(row: Problem): PairExample {
    const [chosen, rejected] = this.sequencesOf(row) as [Sequence, Sequence];
    const { prompt, ...first } = this.#sequences.encode(chosen);
    return { prompt, ...first, more: [{ prompt, ...this.#sequences.encodeTurns(rejected) }] };
  }

  pairOf(row: Problem, isKept: boolean): Pair {
    let kept: PairExample | undefined;
    const example = () => {
      const made = kept ?? this.exampleOf(row);
      if (isKept) kept = made;
      return made;
    };
    return { example };
  }
}

/** Pairs beside other data are asked as the exported model will be, without what the task adds to its own problems. */
function promptsOf({ config, data, prompts }: SftJob): Prompts {
  if (isPosedByPairs(config)) return prompts;
  const { files, task, thinking } = prompts;
  const messages = messagesWith(config.prompt, sharedSystem({ config, data, task }));
  return new Prompts(files, withLoggedCalls({ ...task, messages, offered: undefined }), thinking);
}

function rowsOf({ dpo, eval: evaluation }: Config, { train, validation, test }: PairSplits): PairSplits {
  return { train: train.slice(0, dpo.max_samples ?? undefined), validation, test: evaluatedProblems(test, evaluation) };
}

/** Pairs with a side over the limit are left out. */
export function dpoExamples(job: SftJob, pairs: PairSplits, { tokens: limit, cause, cure }: Limit): DpoExamples {
  const encoder = new PairEncoder(promptsOf(job));
  const { lengths, files } = job.prompts;
  const rows = rowsOf(job.config, pairs);
  let longestPair = 0;
  const { longest, over } = lengths.measure(Object.values(rows).flat(), limit, {
    // These bound the whole pair, so none that is longer than the longest side goes unseen.
    texts(row) {
      const [chosen, rejected] = encoder.sequencesOf(row) as [Sequence, Sequence];
      return [...chosen, ...rejected.slice(1)].map((draft) => files.chat.textOf(draft));
    },
    tokens(row) {
      const { prompt, completion, more } = encoder.exampleOf(row);
      const replies = [completion.length, more[0].completion.length] as const;
      const tokens = prompt.length + largest(replies);
      if (tokens <= limit) longestPair = Math.max(longestPair, prompt.length + replies[0] + replies[1]);
      return tokens;
    },
  });
  const tooLong = new Set(over);
  const fitting = (all: Problem[]) =>
    all.filter((row) => !tooLong.has(row)).map((row) => encoder.pairOf(row, all.length <= MOST_KEPT));
  const train = fitting(rows.train);
  if (train.length === 0)
    throw new InputError(`Every training pair has over ${limit} tokens, such as ${over[0]!.origin}. ${cure}`);
  const notes = over
    .slice(0, 1)
    .map(
      ({ origin }) => `DPO leaves out the pairs of over ${limit} tokens (${cause}): ${over.length}, such as ${origin}.`,
    );
  return { train, validation: fitting(rows.validation), test: fitting(rows.test), longest, longestPair, notes };
}
