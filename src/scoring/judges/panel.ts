/** Opens the judges that a config's rewards name, and turns their verdicts into terms from 0 to 1. */

import { isDeepStrictEqual } from "node:util";
import { checkKeyHosts } from "../../chat/endpoint-key.js";
import type { ModelSpec } from "../../chat/spec.js";
import { allMessages, messageText } from "../../chat/transcript.js";
import { parseJson } from "../../data/json-value.js";
import type { Problem } from "../../data/problem.js";
import { column, missingColumn } from "../../data/row.js";
import { withOpeningTag } from "../../engine/text/thinking.js";
import { InputError } from "../../support/errors.js";
import { failureCounter } from "../failures.js";
import { whyNoAnswer } from "../grade.js";
import type { JudgedAnswer, JudgedSettings, Judges } from "../rewards/judged.js";
import { termName } from "../settings.js";
import { type Judge, type OpenJudgeOptions, openRewardJudge, type RewardJudge } from "./open.js";
import type { RankResult } from "./ranking.js";
import type { JudgeResult } from "./report.js";

export interface JudgesOptions extends OpenJudgeOptions {
  /** Whose answers are judged. */
  subject?: ModelSpec;
  /** The problems to come. One that cannot be judged is refused before any judge is opened. */
  problems: readonly Problem[];
  /** Whether episodes bring results of tools, which can stand for a context. */
  hasTools?: boolean;
  /** Whether a prompt may have opened the thinking that a completion closes. */
  thinking?: boolean;
  /** Asks each remote judge one question at the start, for a job that needs it only after hours of work. */
  checks?: boolean;
}

const isRag = ({ type }: JudgedSettings) => type === "faithfulness" || type === "context_recall";

/** The passages in a row's column: a text, a list, or a list's JSON. */
export function passagesOf(problem: Problem, name: string): string[] {
  const cell = column(problem, name);
  if (cell === undefined) throw missingColumn(problem, name, 'Add it, or name the column of passages in "context".');
  const list = typeof cell === "string" && cell.trimStart().startsWith("[") ? parseJson(cell)?.value : undefined;
  const written = (_: string, value: unknown) => (typeof value === "bigint" ? String(value) : value);
  return [list ?? cell ?? []].flat().map((each) => (typeof each === "string" ? each : JSON.stringify(each, written)));
}

function contextOf(entry: JudgedSettings, problem: Problem, results: string[] | undefined): string[] | undefined {
  if (entry.context !== null) return passagesOf(problem, entry.context);
  return isRag(entry) ? (results ?? passagesOf(problem, "context")) : undefined;
}

export const referenceText = ({ solution, answer }: Pick<Problem, "solution" | "answer">) => solution ?? answer;

function check(entry: JudgedSettings, problem: Problem, hasTools = false): void {
  contextOf(entry, problem, hasTools ? [] : undefined);
  if (referenceText(problem) === null && ["pairwise", "context_recall"].includes(entry.type))
    throw new InputError(`${problem.origin}: ${entry.type} needs a reference, and ${whyNoAnswer(problem)}.`);
}

/** All that came before the completion. A lone question stands as it is. */
export function conversationText(messages: JudgedAnswer["messages"]): string {
  const before = messages.slice(
    0,
    Math.max(
      1,
      messages.findLastIndex(({ role }) => role === "assistant"),
    ),
  );
  if (before.length === 1) return before[0]!.content;
  return before.map((message) => `${message.role}: ${messageText(message)}`).join("\n\n");
}

function ask(
  judge: Judge,
  entry: Exclude<JudgedSettings, { type: "ranking" }>,
  problem: Problem,
  input: JudgedAnswer,
  training: boolean,
): Promise<JudgeResult> {
  const { completion: answer, finishReason, episode } = input;
  const results =
    episode &&
    allMessages(episode)
      .filter(({ role }) => role === "tool")
      .map(({ content }) => content);
  const context = contextOf(entry, problem, results);
  const reference = referenceText(problem);
  // The prompt may hold the context itself, so these two get the bare question.
  if (entry.type === "faithfulness")
    return judge.faithfulness({ question: problem.question, answer, context: context!, finishReason });
  if (entry.type === "context_recall")
    return judge.contextRecall({ question: problem.question, reference: reference!, context: context! });
  const question = conversationText(input.messages);
  const options = { criteria: entry.criteria, reasons: entry.reasons && !training };
  if (entry.type === "pairwise")
    return judge.compare({ question, context, a: answer, b: reference!, finishReasons: { a: finishReason } }, options);
  return judge.score(
    { question, context, answer, finishReason, reference: entry.reference ? reference : null },
    { ...options, repeats: entry.repeats, g_eval: entry.type === "g_eval" },
  );
}

function termOf(verdict: JudgeResult): number {
  if ("winner" in verdict) return { a: 1, tie: 0.5, b: 0 }[verdict.winner!];
  return "criteria" in verdict ? (verdict.score! - 1) / 4 : verdict.score!;
}

async function checkReachable(judge: Judge): Promise<void> {
  const { error } = await judge.score({ question: "What is 1 + 1?", answer: "2" }, { criteria: ["factual_accuracy"] });
  if (error?.kind === "request") throw new InputError(`The judge ${judge.name} cannot be used: ${error.message}`);
}

/** Entries with equal settings share one judge, and so its memory and its rate limit. */
export async function openJudges(entries: readonly JudgedSettings[], options: JudgesOptions): Promise<Judges> {
  const { subject, problems, hasTools, thinking, checks, ...opening } = options;
  for (const entry of entries) for (const problem of problems) check(entry, problem, hasTools);
  checkKeyHosts([subject, ...entries.map(({ judge }) => judge)]);
  const open: { settings: JudgedSettings["judge"]; judge: RewardJudge; warning: string | undefined }[] = [];
  const find = (entry: JudgedSettings) => open.find(({ settings }) => isDeepStrictEqual(settings, entry.judge));
  const close = async () => void (await Promise.all(open.map(({ judge }) => judge.close())));
  const memory: Record<string, number> = {};
  try {
    for (const entry of entries) {
      if (find(entry)) continue;
      const judge = await openRewardJudge(entry.judge, opening);
      open.push({ settings: entry.judge, judge, warning: subject && judge.warnIfSelf(subject) });
      if (checks && (entry.judge.endpoint ?? entry.judge.servers ?? entry.judge.agent)) await checkReachable(judge);
      for (const [kind, bytes] of Object.entries(judge.memory ?? {})) memory[kind] = (memory[kind] ?? 0) + bytes;
    }
  } catch (error) {
    await close();
    throw error;
  }
  const advice = "Use another judge, or raise its retries or the reward's max_failures.";
  const terms = new Map(
    entries.map((entry) => [
      entry,
      { ...find(entry)!, count: failureCounter(termName(entry), entry.max_failures, advice) },
    ]),
  );
  return {
    memory,
    async score(entry, problem, inputs, training) {
      const { judge, count } = terms.get(entry)!;
      const isJudged = ({ finishReason, episode }: JudgedAnswer) =>
        !(training && finishReason === "length" && !entry.reward_cut_off) &&
        !(entry.type === "ranking" && episode?.ending === "failed");
      const judged = inputs.filter(isJudged);
      const episodes = judged.map((input) =>
        thinking ? { ...input, completion: withOpeningTag(input.completion) } : input,
      );
      const failureOf = ({ error }: JudgeResult) => error && `got no verdict, as ${error.message}`;
      const counted = (verdict: JudgeResult) => {
        const stop = count(failureOf(verdict));
        if (stop && verdict.error) throw stop;
        return verdict;
      };
      let verdicts: JudgeResult[];
      if (entry.type === "ranking") {
        const reference = entry.reference ? referenceText(problem) : null;
        const group = { episodes, reference, context: contextOf(entry, problem, undefined) };
        verdicts = await judge.rank(group, { ...entry, reasons: entry.reasons && !training });
        // A group is one call, which has failed if no episode got a score.
        const asked = (verdicts as RankResult[]).filter(({ among }) => among > 0);
        if (asked.length > 0) counted(asked.find(({ error }) => !error) ?? asked[0]!);
      } else
        verdicts = await Promise.all(episodes.map((each) => ask(judge, entry, problem, each, training).then(counted)));
      return inputs.map((input) => {
        const judgement = verdicts[judged.indexOf(input)];
        if (!judgement) return 0;
        const failure = failureOf(judgement);
        return { ...(failure ? { failure } : { value: termOf(judgement) }), judgement };
      });
    },
    meter() {
      const meters = Array.from(terms, ([entry, { judge, warning }]) => {
        const usage = judge.meter();
        return () => [
          termName(entry),
          { type: entry.type, judge: judge.name, usage: usage(), ...(warning && { warning }) },
        ];
      });
      return () => Object.fromEntries(meters.map((read) => read()));
    },
    close,
  };
}
