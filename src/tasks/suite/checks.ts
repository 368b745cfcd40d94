/** Holds one answer to the checks of its case. */

import { withoutThought } from "../../engine/text/thinking.js";
import type { Answered } from "../../scoring/judges/item.js";
import type { RubricResult } from "../../scoring/judges/rubric.js";
import { exactMatch } from "../../scoring/metrics/exact.js";
import { tokenF1 } from "../../scoring/metrics/f1.js";
import { keywordCoverage } from "../../scoring/metrics/keywords.js";
import { lengthScore } from "../../scoring/metrics/length.js";
import type { Completion } from "../../scoring/reward.js";
import { briefly, oneLine } from "../../support/errors.js";
import { mean } from "../../support/numbers.js";
import { withTimeout } from "../../support/timeout.js";
import { quoteAnswer } from "../task.js";
import { type Case, conversationOf } from "./settings.js";

export interface CheckResult {
  name: "complete" | "exact" | "f1" | "keywords" | "any_keywords" | "forbidden_keywords" | "length" | "check" | "judge";
  /** From 0 to 1. A judge's 1 is 0, and its 5 is 1. */
  score: number;
  /** Why it failed. Absent if it passed. */
  failure?: string;
}

export interface CaseResult {
  name: string;
  tags: readonly string[];
  /** `error` if it could not be run or judged, whatever its other checks found. */
  status: "passed" | "failed" | "error";
  /** The mean of its checks' scores, or 0 for an answer that is empty or cut off. Null for an error. */
  score: number | null;
  checks: CheckResult[];
  /** Of its `keywords`. */
  missing_keywords?: string[];
  /** The scores from 1 to 5, with their reasons. */
  judge?: RubricResult;
  error?: string;
}

export interface CheckOptions {
  thinking: boolean;
  /** Needed if the case has a `min_judge_score`. */
  judge?: (item: Answered, criteria: Case["criteria"]) => Promise<RubricResult>;
}

const CHECK_SECONDS = 30;
/** A mean such as (3.3 + 4.7) / 2 may fall short of its limit by this much. */
const ROUNDING = 1e-9;

const listed = (words: readonly string[]) => words.map((word) => JSON.stringify(word)).join(", ");
/** Rounded down, so that a score never seems to reach the limit that it missed. */
const short = (score: number) => Math.floor(100 * score + ROUNDING) / 100;

function result(name: CheckResult["name"], score: number, failure: string | false): CheckResult {
  return failure === false ? { name, score } : { name, score, failure };
}

function incompleteness({ allow_cut_off }: Case, said: string, { finishReason }: Completion): string | undefined {
  if (finishReason !== "length") return said === "" ? "the answer is empty" : undefined;
  if (said === "") return "the token limit left nothing of the answer: raise max_new_tokens";
  return allow_cut_off ? undefined : "the token limit cut the answer off: raise max_new_tokens, or set allow_cut_off";
}

function referenceChecks({ answer = [], exact, min_f1, case_sensitive }: Case, said: string): CheckResult[] {
  const checks: CheckResult[] = [];
  if (exact) {
    const isSame = exactMatch(said, answer, { caseSensitive: case_sensitive });
    checks.push(
      result("exact", Number(isSame), !isSame && `the answer is not ${answer.map(quoteAnswer).join(" or ")}`),
    );
  }
  if (min_f1) {
    const f1 = tokenF1(said, answer);
    checks.push(result("f1", f1, f1 < min_f1 - ROUNDING && `token F1 is ${short(f1)}, under ${min_f1}`));
  }
  return checks;
}

function keywordChecks(each: Case, said: string): { checks: CheckResult[]; missing?: string[] } {
  const options = { caseSensitive: each.case_sensitive, wholeWords: each.whole_words };
  const [all, any, none] = [each.keywords, each.any_keywords, each.forbidden_keywords].map((list) =>
    list?.length ? keywordCoverage(said, list, options) : undefined,
  );
  const checks: CheckResult[] = [];
  if (all) checks.push(result("keywords", all.score, all.score < 1 && `missing ${listed(all.missing)}`));
  if (any) checks.push(result("any_keywords", Math.ceil(any.score), !any.score && `none of ${listed(any.missing)}`));
  if (none)
    checks.push(result("forbidden_keywords", 1 - none.score, none.score > 0 && `forbidden ${listed(none.found)}`));
  return { checks, missing: all?.missing };
}

function lengthCheck(limits: NonNullable<Case["length"]>, said: string, { tokenCount }: Completion): CheckResult {
  const { min, max, unit } = limits;
  if (unit === "tokens" && tokenCount === null)
    throw new Error("the answer's length in tokens is unknown: count characters or words");
  const { score, length } = lengthScore(said, { min, max, unit, tokenCount });
  const limit = min && length < min ? `under ${min}` : `over ${max}`;
  return result("length", score, score < 1 && `the length in ${unit} is ${length}, ${limit}`);
}

async function ownCheck(each: Case, said: string): Promise<CheckResult> {
  const call = async () => each.check!({ completion: said, messages: conversationOf(each) });
  const verdict = await withTimeout(call(), CHECK_SECONDS).catch((error) => {
    throw new Error(`its check threw: ${briefly(error)}`);
  });
  if (typeof verdict !== "boolean" && typeof verdict !== "string")
    throw new Error("its check returned neither true, false nor a text");
  return result("check", Number(verdict === true), verdict !== true && (oneLine(verdict || "") || "its check failed"));
}

/** The judge sees the whole conversation, as the system prompt says what a good answer is. */
function judgedItem(each: Case, said: string, { finishReason }: Completion): Answered {
  const messages = conversationOf(each);
  const question = messages.length === 1 ? each.prompt : messages.map((m) => `${m.role}: ${m.content}`).join("\n\n");
  return { question, answer: said, reference: each.answer?.join("\nor\n"), context: each.context, finishReason };
}

function judgeCheck(least: number, { score, criteria, error }: RubricResult): CheckResult {
  if (score === null) throw new Error(`no verdict: ${error?.message}`);
  const [name, { reason }] = Object.entries(criteria).reduce((a, b) => (b[1].score < a[1].score ? b : a));
  const why = reason ? ` (${name}: ${oneLine(reason)})` : "";
  const failure = score < least - ROUNDING && `the judge's score is ${short(score)}, under ${least}${why}`;
  return result("judge", (score - 1) / 4, failure);
}

/** Never rejects: whatever keeps a check from its verdict makes the case an error. */
export async function checkCase(each: Case, answer: Completion, options: CheckOptions): Promise<CaseResult> {
  const outcome: CaseResult = { name: each.name, tags: each.tags, status: "error", score: null, checks: [] };
  const { checks } = outcome;
  const said = withoutThought(answer.text, options.thinking);
  const incomplete = incompleteness(each, said, answer);
  if (incomplete) checks.push(result("complete", 0, incomplete));
  const keywords = keywordChecks(each, said);
  checks.push(...referenceChecks(each, said), ...keywords.checks);
  if (keywords.missing) outcome.missing_keywords = keywords.missing;
  try {
    if (each.length) checks.push(lengthCheck(each.length, said, answer));
    if (each.check) checks.push(await ownCheck(each, said));
    if (each.min_judge_score) {
      outcome.judge = await options.judge!(judgedItem(each, said, answer), each.criteria);
      checks.push(judgeCheck(each.min_judge_score, outcome.judge));
    }
  } catch (error) {
    return { ...outcome, error: briefly(error) };
  }
  outcome.status = checks.some(({ failure }) => failure) ? "failed" : "passed";
  outcome.score = incomplete ? 0 : mean(checks.map(({ score }) => score));
  return outcome;
}

/** All that went wrong with a case, each in a few words. */
export function faultsOf({ checks, error }: CaseResult): string[] {
  return [...(error === undefined ? [] : [error]), ...checks.flatMap(({ failure }) => failure ?? [])];
}
