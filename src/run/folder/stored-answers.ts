/** Answers to judge: those of a stored evaluation, or the rows of a file. */
import { basename } from "node:path";
import { USUAL_COLUMNS } from "../../data/columns.js";
import { EXTENSIONS, isDataFile, readDataFiles } from "../../data/formats/index.js";
import { problemOf } from "../../data/layouts.js";
import type { Problem, Row, SourceRow } from "../../data/problem.js";
import { column, missingColumn } from "../../data/row.js";
import { InputError } from "../../support/errors.js";
import { option } from "../../support/wording.js";
import { finishReasonIn } from "../../tasks/predictions.js";
import { isUnscored, referenceOf, type Sample } from "../../tasks/sample.js";
import { storedSummary } from "../evaluation/conditions.js";
import type { Policy } from "./results.js";
import { configOf, findEvaluations, loadSamples, problemsOf } from "./stored-evaluations.js";

/** A run's or an evaluation's folder; or a data file or rows, with a question and its `completion`. */
export type AnswerSource = string | readonly object[];

export interface Judgeable {
  /** With the problem that each answers. */
  answers: { sample: Sample; problem: Problem }[];
  /** Of an evaluation: its folder, and the model that answered, if that is on record. */
  folder?: string;
  model?: string;
}

/** No config comes with a file of answers, so its columns cannot be named in one. */
function problemIn(source: SourceRow, id: string): Problem {
  try {
    return problemOf(source, id);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `${error.message} A file of answers has no config, so name its columns "question" and "answer".`,
    );
  }
}

function answerIn(source: SourceRow, index: number): Judgeable["answers"][number] {
  const cell = column(source, "completion");
  if (cell === undefined)
    throw missingColumn(source, "completion", "Put the answer to judge in a column of that name.");
  if (typeof cell === "object" && cell !== null)
    throw new InputError(`${source.origin}: "completion" is not text. Write it as a string, empty for no reply.`);
  const row = Object.fromEntries(
    Object.entries(source.row).filter(([name]) => name.trim().toLowerCase() !== "completion"),
  );
  const problem = problemIn({ ...source, row }, `test-${index + 1}`);
  if (problem.question === "")
    throw new InputError(`${source.origin}: the question is empty. Fill it in, or remove the row.`);
  const { id, question, answer } = problem;
  const sample: Sample = {
    id,
    question,
    answer,
    ...referenceOf(problem, false),
    completion: String(cell ?? "").replaceAll("\r\n", "\n"),
    predicted: null,
    correct: null,
    metrics: {},
    tokens: null,
    finish_reason: finishReasonIn(source),
    reward: null,
    reward_terms: {},
  };
  return { sample, problem };
}

async function rowsOf(source: AnswerSource): Promise<SourceRow[]> {
  if (typeof source !== "string") return source.map((row, i) => ({ row: row as Row, origin: `answers row ${i + 1}` }));
  const isColumnName = (name: string) => USUAL_COLUMNS.includes(name.trim().toLowerCase());
  return readDataFiles([{ path: source, name: source, isColumnName }], source);
}

/** Of a run, the answers of `stage`, or else of its latest. Faults and failed requests have no answer to judge. */
export async function loadAnswers(
  source: AnswerSource,
  { stage, data }: { stage?: Policy; data?: string },
): Promise<Judgeable> {
  if (typeof source !== "string" || (isDataFile(source) && basename(source) !== "samples.jsonl")) {
    const name = typeof source === "string" ? source : "The list of answers";
    if (stage ?? data)
      throw new InputError(`${name} is no evaluation, so it takes no ${stage ? "stage" : "data"}. Leave that out.`);
    const answers = (await rowsOf(source)).map(answerIn);
    if (answers.length === 0) throw new InputError(`${name} has no rows. Add some answers.`);
    return { answers };
  }
  const places = await findEvaluations(source, stage).catch((error) => {
    if (stage || !(error instanceof InputError)) throw error;
    throw new InputError(`${error.message} A file of answers (${EXTENSIONS}) will do too.`);
  });
  const place = places.at(-1)!;
  const { folder } = place;
  const samples = (await loadSamples(place, {})).filter((sample) => !isUnscored(sample));
  if (samples.length === 0)
    throw new InputError(`${folder} has no answer to judge, as every request or episode failed.`);
  const rows = data === undefined ? undefined : await problemsOf(place, samples, data);
  const answers = samples.map((sample, i) => {
    const { id, question, answer, solution = null, columns = {} } = sample;
    const {
      row = columns,
      origin = `${folder}, ${id} (long columns come from ${option("data")})`,
      history,
    } = rows?.[i] ?? {};
    return { sample, problem: { id, question, answer, writtenAnswer: answer, solution, row, origin, history } };
  });
  const model = (await configOf(place))?.model.base_model ?? (await storedSummary(folder)).model;
  return { answers, folder, ...(typeof model === "string" && { model }) };
}
