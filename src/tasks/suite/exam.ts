/** A suite as an evaluation: its cases are the problems, and its checks score them. */
import { asTrained } from "../../chat/trained-prompt.js";
import type { Problem } from "../../data/problem.js";
import { withoutThought } from "../../engine/text/thinking.js";
import type { Completion } from "../../scoring/reward.js";
import type { Score, Scorer } from "../../scoring/scorer.js";
import type { Exam } from "../exam.js";
import { matchPredictions } from "../matching.js";
import {
  bareCompletion,
  nameOf,
  type Predictions,
  predictionIn,
  readPredictionLines,
  type StoredAnswers,
} from "../predictions.js";
import type { Sample } from "../sample.js";
import { type CaseResult, type CheckOptions, checkCase, faultsOf } from "./checks.js";
import { type Case, conversationOf } from "./settings.js";

const caseOf = ({ detail }: Problem) => detail as Case;

function problemOf(each: Case): Problem {
  const { name: id, prompt: question, origin, tags } = each;
  const answer = each.answer?.[0] ?? null;
  const row = tags.length > 0 ? { tags: tags.join(", ") } : {};
  return { id, question, answer, writtenAnswer: answer, solution: null, detail: each, row, origin };
}

/** Lines in order are for `all` the suite's cases. One for no case is passed over, and a case with none is an error. */
async function readAnswers(
  given: Predictions,
  all: readonly Problem[],
  chosen: readonly Problem[],
): Promise<StoredAnswers> {
  const lines = (await readPredictionLines(given)).map(predictionIn);
  const stored = matchPredictions(all, lines, given);
  const absent = {
    row: {},
    origin: nameOf(given),
    reply: bareCompletion(""),
    error: `${nameOf(given)} has none of this name`,
  };
  return { ...stored, answers: new Map(chosen.map((problem) => [problem, stored.answers.get(problem) ?? absent])) };
}

/** A case is right if it passed. Its score is the reward, and its checks are the terms. */
async function scoreCase(problem: Problem, reply: Completion, options: CheckOptions): Promise<Score> {
  const result = await checkCase(caseOf(problem), reply, options);
  const { status, score, checks, missing_keywords, error } = result;
  const terms = checks.filter(({ name }) => name !== "complete").map(({ name, score }) => [name, score]);
  const grade = {
    answer: withoutThought(reply.text, options.thinking) || null,
    correct: status === "error" ? null : status === "passed",
    metrics: {},
    failure: status === "failed" ? { type: "failed_check", message: faultsOf(result).join("; ") } : undefined,
  };
  return { grade, total: score, terms: Object.fromEntries(terms), error, notes: { missing_keywords, result } };
}

export interface SuiteExam extends Exam {
  scorer(judge: CheckOptions["judge"]): Pick<Scorer, "terms" | "score">;
  /** Each case's result, once the samples are there. */
  results(): CaseResult[];
}

export async function suiteExam(
  all: readonly Case[],
  cases: readonly Case[],
  predictions: Predictions | undefined,
): Promise<SuiteExam> {
  const [every, isChosen] = [all.map(problemOf), new Set(cases)];
  const problems = every.filter((problem) => isChosen.has(caseOf(problem)));
  const results = new Map<Problem, CaseResult>();
  let thinking = false;
  return {
    problems,
    stored: predictions === undefined ? undefined : await readAnswers(predictions, every, problems),
    needsNoScore: true,
    outlastsModel: true,
    task(prompt) {
      ({ thinking } = prompt);
      return {
        kind: "suite",
        messages: (problem) => asTrained(conversationOf(caseOf(problem)), prompt),
        grade: () => ({ answer: null, correct: null, metrics: {} }),
        whyUngradable: () => null,
      };
    },
    scorer: (judge) => ({
      terms: [],
      score: (problem, replies) => Promise.all(replies.map((reply) => scoreCase(problem, reply, { thinking, judge }))),
    }),
    // A result travels in its sample, so that the journal keeps it.
    amend({ result, ...sample }: Sample & { result?: CaseResult }, problem) {
      const { name, tags } = caseOf(problem);
      const error = `no answer: ${sample.request_error}`;
      results.set(problem, result ?? { name, tags, status: "error", score: null, checks: [], error });
      return result ? sample : { ...sample, reward_error: error };
    },
    results: () => problems.map((problem) => results.get(problem)!),
  };
}
