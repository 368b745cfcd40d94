/** BFCL as an evaluation: of a model, in stages if those are wanted, or of official result files. */
import type { Problem } from "../../data/problem.js";
import { InputError } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { either, option } from "../../support/wording.js";
import type { Exam, ExamRequest } from "../exam.js";
import type { Sample } from "../sample.js";
import { entryOf } from "./entry.js";
import { officialTexts } from "./official-files.js";
import { readResults } from "./predictions.js";
import { readBfcl } from "./problems.js";
import { type BfclChoice, type BfclSettings, protocolOf, sizeOf, THRESHOLD } from "./settings.js";
import { type BfclScore, bfclScores, scoreOf } from "./summary.js";
import { bfclTask } from "./task.js";

type Request = ExamRequest<BfclChoice, { own: BfclSettings }>;

const absentCategory = (problems: readonly Problem[], { categories }: BfclChoice) =>
  categories?.find((category) => !problems.some((problem) => entryOf(problem).category === category));

function readData({ options, settings, source: test }: Request): Promise<Problem[]> {
  const source = options.data ?? test;
  if (source === null || source.length === 0)
    throw new InputError(
      `BFCL needs its data. Give its folder, or a category's question file, as ${either("data.test", "--data or data.test")}.`,
    );
  const rows =
    typeof source === "string" ? source : source.map((row, i) => ({ row, origin: `data.test row ${i + 1}` }));
  return readBfcl(rows, protocolOf(settings.own));
}

async function chooseProblems(request: Request): Promise<Problem[]> {
  const { options } = request;
  const problems = (options.data === undefined && request.problems) || (await readData(request));
  const absent = absentCategory(problems, options);
  if (absent) throw new InputError(`The data has no problem of the category ${absent}. Give the folder that has it.`);
  return problems.filter((problem) => options.categories?.includes(entryOf(problem).category) ?? true);
}

/** The stages, which note their scores as they go. */
function stagesOf({ stages, threshold = THRESHOLD }: BfclChoice, observer: Observer) {
  if (!stages) return undefined;
  const scores: BfclScore[] = [];
  const record = { scores, threshold, stopped: false };
  function goesOn(samples: readonly Sample[], isLast: boolean): boolean {
    const score = scoreOf(samples);
    scores.push(score);
    observer.info?.(`Stage ${scores.length}: ${score.correct} of ${score.total} right.`);
    record.stopped = !isLast && !(score.accuracy > threshold);
    return !record.stopped;
  }
  return { sizes: stages.map(sizeOf), goesOn, record };
}

export async function bfclExam(request: Request): Promise<Exam> {
  const { options, predictions, isApi, observer } = request;
  const { partial = false } = options;
  if (predictions === undefined && partial)
    throw new InputError(`There are no predictions, so leave out ${option("partial")}.`);
  if (predictions !== undefined && options.stages)
    throw new InputError("Stages save a model's time, and predictions take none. Leave the stages out.");
  const all = await chooseProblems(request);
  const results = predictions === undefined ? undefined : await readResults(predictions, all, partial);
  const problems = all.filter((problem) => results?.stored.answers.has(problem) ?? true);
  const absent = absentCategory(problems, options);
  if (absent && !partial)
    throw new InputError(`The predictions have no result of ${absent}. Add them, or leave that category out.`);
  const own = { ...request.settings.own, ...(options.mode && { mode: options.mode }) };
  // An API may refuse functions in any form but OpenAI's.
  const protocol = protocolOf(own, results?.protocol ?? { tool_form: isApi ? "openai" : "bfcl" });
  const stages = stagesOf(options, observer);
  const begun = new Set(problems.map(({ stratum }) => stratum));
  return {
    problems,
    sampledFrom: all.filter(({ stratum }) => begun.has(stratum)).length,
    stored: results?.stored,
    stages,
    task: (prompt) => ({
      ...bfclTask(prompt, protocol, results?.official),
      summarize: (samples) => ({
        bfcl: { ...bfclScores(samples, problems, protocol), ...(stages && { stages: stages.record }) },
      }),
    }),
    files: async (samples, model) => officialTexts(samples, { problems, protocol, model, stored: results?.official }),
  };
}
