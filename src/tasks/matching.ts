/** Finds the problem that each stored answer is for. */
import type { Problem, Row, SourceRow } from "../data/problem.js";
import { column } from "../data/row.js";
import { InputError, oneLine } from "../support/errors.js";
import { groupBy } from "../support/groups.js";
import { nameOf, type Prediction, type Predictions, type StoredAnswers } from "./predictions.js";
import { isFixedSample } from "./selection.js";
import { quoteAnswer } from "./task.js";

/** The columns in which a line's id always stands. Any other counts if the data has it too. */
const LINE_IDS = ["id", "task_id"];
const ID_COLUMN = /^(idx|index|uid|uuid|qid)$|(^|[ _-])id$|[a-z]I[dD]$/;
/** A column that may hold a row's number. */
const PLACE_COLUMN = /^(idx|index)$/i;
/** The ids that rows are given by their place, which another order of the data changes. */
const BY_PLACE = /^(train|test)-\d+$/;

/** Texts are equal whatever their spacing, and however their accents are encoded. */
function plain(value: unknown): string | null {
  return ["string", "number", "bigint"].includes(typeof value) ? oneLine(String(value)).normalize() || null : null;
}

const cell = (source: SourceRow, name: string) => plain(column(source, name));
/** Whether a line is from a `samples.jsonl`. */
const isOwnSample = ({ row }: SourceRow) => "reward_terms" in row;
const idOf = (line: SourceRow) => cell(line, "task_id") ?? cell(line, "id");

/** The question of a line or a row: a text, or the last user message of a conversation. */
function questionOf(source: SourceRow): string | null {
  const given = column(source, "question") ?? column(source, "prompt") ?? column(source, "messages");
  return plain(Array.isArray(given) ? given.findLast((message) => message?.role === "user")?.content : given);
}

/** For lines that are the data's rows with a completion added: by the columns that the question is made of. */
function byQuestionColumns(first: Problem, line: SourceRow): Way | false {
  const names = Object.keys(first.row).filter((name) => {
    const text = typeof first.row[name] === "string" && cell(first, name);
    const isAsked = text && text !== plain(first.writtenAnswer) && plain(first.question)?.includes(text);
    return isAsked && column(line, name) !== undefined && name.toLowerCase() !== "completion";
  });
  const keyOf = (source: SourceRow) => names.map((name) => cell(source, name)).join(" ");
  return names.length > 0 && { ofLine: keyOf, ofProblem: keyOf };
}

function idColumnsOf(row: Row = {}): string[] {
  const names = Object.keys(row).map((name) => name.trim());
  return names.filter((name) => ID_COLUMN.test(name) || ID_COLUMN.test(name.toLowerCase()));
}

/** What a line and a problem have in common if they belong together. Each also gets its place in its list. */
interface Way {
  ofLine(line: SourceRow, place: number): string | null;
  ofProblem(problem: Problem, place: number): string | null;
  /** It counts only if it matches everything. */
  isGuess?: true;
}

const inColumn = (name: string) => (source: SourceRow) => cell(source, name);
const byColumn = (name: string): Way => ({ ofLine: inColumn(name), ofProblem: inColumn(name) });
const byNumber = (ofLine: Way["ofLine"]) =>
  [0, 1].map((first): Way => ({ ofLine, ofProblem: (_, i) => `${first + i}`, isGuess: true }));
const IN_ORDER: Way = { ofLine: (_, i) => `${i}`, ofProblem: (_, i) => `${i}`, isGuess: true };

/** The ways that these lines allow, the surest first. */
function waysFor(problems: readonly Problem[], lines: readonly SourceRow[]): Way[] {
  const [first, line] = [problems[0]!, lines[0]];
  if (!line) return [IN_ORDER];
  const [hasIds, hasQuestions] = [lines.some(idOf), lines.some(questionOf)];
  const isNamed = !BY_PLACE.test(first.id);
  const isDistinct = (name: string) => new Set(problems.map(inColumn(name))).size === problems.length;
  const columns = idColumnsOf(first.row).filter((name) => LINE_IDS.includes(name.toLowerCase()) || isDistinct(name));
  const byId: Way = { ofLine: idOf, ofProblem: ({ id }) => plain(id) };
  /** A column that only the lines have may hold the data's ids under another name, or the rows' numbers. */
  const byOwnColumn = (name: string): Way[] => {
    if (PLACE_COLUMN.test(name)) return byNumber(inColumn(name));
    const given = new Set(lines.map(inColumn(name)));
    if (given.size < lines.length) return [];
    return [({ id }: Problem) => plain(id), ...columns.map(inColumn)]
      .filter((ofProblem) => problems.some((problem) => given.has(ofProblem(problem))))
      .map((ofProblem) => ({ ofLine: inColumn(name), ofProblem }));
  };
  // A line's "answer" may be the model's own, which would lead each line to a problem that it gets right.
  const isKey = (name: string) =>
    name.toLowerCase() !== "completion" &&
    cell(line, name) !== null &&
    ![first.answer, first.writtenAnswer].map(plain).includes(cell(first, name)) &&
    isDistinct(name);
  const ways: (Way | false)[] = [
    hasIds && isNamed && byId,
    ...columns.flatMap((name) => [
      lines.some(inColumn(name)) && byColumn(name),
      hasIds && { ofLine: idOf, ofProblem: inColumn(name) },
    ]),
    hasQuestions &&
      !(hasIds && isNamed && !BY_PLACE.test(idOf(line) ?? "")) && {
        ofLine: questionOf,
        ofProblem: ({ question }) => plain(question),
      },
    !(hasIds && isNamed) && byQuestionColumns(first, line),
    ...Object.keys(first.row).map((name) => isKey(name) && ({ ...byColumn(name), isGuess: true } as const)),
    hasIds && !isNamed && byId,
    ...(hasIds && !isNamed && columns.length === 0 ? byNumber(idOf) : []),
    ...(hasIds ? [] : idColumnsOf(line.row).filter((name) => column(first, name) === undefined)).flatMap(byOwnColumn),
  ];
  const usable = ways.filter((way) => way !== false);
  return hasQuestions || usable.every(({ isGuess }) => isGuess) ? [...usable, IN_ORDER] : usable;
}

interface Matching {
  answers: Map<Problem, Prediction>;
  /** The lines that are for none of the problems. */
  strays: Prediction[];
  fault?: string;
}

/** A line's question may have a template around it, or be the row's own, without the columns that are sent with it. */
function mayAnswer(line: SourceRow, problem: Problem): boolean {
  const asked = questionOf(line);
  const question = plain(problem.question) ?? "";
  if (asked === null || asked === question || asked === questionOf(problem)) return true;
  return !isOwnSample(line) && asked.includes(question);
}

/** Of problems that a way cannot tell apart, a line takes one with its reference answer, and of those with its id. */
function bestOf(candidates: readonly Problem[], line: SourceRow): number {
  const hasAnswer = ({ answer }: Problem) => plain(answer) === cell(line, "answer");
  const tests = [(each: Problem) => each.id === idOf(line) && hasAnswer(each), hasAnswer, () => true];
  for (const fits of tests) {
    const found = candidates.findIndex((each) => fits(each) && mayAnswer(line, each));
    if (found >= 0) return found;
  }
  return -1;
}

function matchBy(way: Way, problems: readonly Problem[], lines: readonly Prediction[]): Matching {
  const places = new Map(problems.map((problem, i) => [problem, i]));
  const open = groupBy(problems, (problem) => way.ofProblem(problem, places.get(problem)!));
  const matching: Matching = { answers: new Map(), strays: [] };
  // Different questions with one id can be told apart only if every line stands where its problem does.
  let doubt: string | undefined;
  let isInOrder = true;
  for (const [i, line] of lines.entries()) {
    const key = way.ofLine(line, i);
    const candidates = key === null ? undefined : open.get(key);
    const best = bestOf(candidates ?? [], line);
    if (best >= 0) {
      const [problem] = candidates!.splice(best, 1) as [Problem];
      matching.answers.set(problem, line);
      isInOrder &&= places.get(problem) === i;
      if (questionOf(line) === null && candidates!.some(({ question }) => question !== problem.question))
        doubt ??= `${line.origin}: several problems have the id ${quoteAnswer(key!)}. Add each line's "question".`;
    } else if (key === null) matching.fault ??= `${line.origin} lacks the id or question that others have. Add it.`;
    else if (candidates?.length !== 0) matching.strays.push(line);
    else matching.fault ??= `${line.origin}: ${quoteAnswer(key)} is also in an earlier line. Keep one answer to it.`;
  }
  if (!isInOrder) matching.fault ??= doubt;
  return matching;
}

export function strayError(line: Prediction): InputError {
  const [id, question] = [idOf(line), questionOf(line)];
  const what = [id && `the id ${quoteAnswer(id)}`, question && `the question ${quoteAnswer(question)}`].filter(Boolean);
  return new InputError(
    `${line.origin}: no problem has ${what.join(" and ") || "its id"}. Give the data that was answered. Lines with ` +
      "no id and no question go by their order.",
  );
}

/**
 * Matches lines to problems by id, or by question, or where they have neither by their order. A line with a question
 * is never matched to another. Whether `strays` and unanswered problems are faults is for the caller to say.
 */
export function matchPredictions(
  problems: readonly Problem[],
  lines: readonly Prediction[],
  given: Predictions,
): StoredAnswers & Matching {
  const source = { lines, files: typeof given === "string" ? [given] : [] };
  let best: Matching | undefined;
  for (const way of waysFor(problems, lines)) {
    const matching = matchBy(way, problems, lines);
    const { size } = matching.answers;
    if (!matching.fault && size === problems.length && size === lines.length) return { ...matching, ...source };
    if (!way.isGuess && size > (best?.answers.size ?? -1)) best = matching;
  }
  if (best?.fault) throw new InputError(best.fault);
  if (best?.answers.size) return { ...best, ...source };
  if (best) throw strayError(best.strays[0]!);
  throw new InputError(
    `${nameOf(given)}: the number of predictions is ${lines.length}, and of problems ${problems.length}. Give one for each ` +
      'problem in the data\'s order, or give each its "id" or "question".',
  );
}

/** Whether these are the samples of an evaluation that had a limit, which are then all that is scored. */
export function isSampleOf(problems: readonly Problem[], answers: Matching["answers"]): boolean {
  return [...answers.values()].every(isOwnSample) && isFixedSample(answers, problems);
}
