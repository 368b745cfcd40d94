/** Gets a problem's answers, from a model or from those that were stored, and scores them as a sample. */
import { type ChatModel, RequestFailed } from "../chat/chat-model.js";
import { metErrors } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import type { Completion } from "../scoring/reward.js";
import type { Scorer } from "../scoring/scorer.js";
import { briefly, oneLine } from "../support/errors.js";
import { type GroupOptions, type GroupPlayer, rollGroup, rollReply } from "../tasks/group.js";
import { bareCompletion, type Prediction } from "../tasks/predictions.js";
import { hasFault, isUnscored, type Sample, type Scored, sampleOf } from "../tasks/sample.js";
import type { Task } from "../tasks/task.js";
import { NO_JOURNAL, type Remembering } from "./journal.js";
import type { EvalSettings } from "./settings.js";

export interface AnswerOptions {
  task: Task;
  scorer: Scorer;
  settings: EvalSettings;
  seed: number;
  /** Who answers, unless the answers are `stored`. */
  model?: ChatModel & GroupPlayer;
  stored?: ReadonlyMap<Problem, Prediction>;
  journal?: Remembering;
  /** Whether an error of the model's costs only its own problem. By default, a failed request does. */
  isOwnFailure?(error: unknown): boolean;
}

/** The greedy try and the sampled ones, or why there is no reply. */
type Tries = [first: Scored, ...others: Scored[]] | { error: string };

/** All that a model is told of a problem. Tools and environments also see its row. */
function askedOf({ task }: AnswerOptions, problem: Problem): unknown[] {
  const tools = task.agent ? [task.agent.toolsOf(problem), problem.row] : task.offered?.(problem);
  return [problem.id, task.messages(problem), tools];
}

/** A sampled try keeps no reward, so no judge is paid for one. */
async function scoreTries(
  { scorer }: AnswerOptions,
  problem: Problem,
  [first, ...others]: Completion[],
): Promise<Tries> {
  const score = async (replies: Completion[], skipsJudges: boolean) => {
    const scores = replies.length === 0 ? [] : await scorer.score(problem, replies, { training: false, skipsJudges });
    return scores.map(({ total, ...rest }, i): Scored => ({ ...rest, reply: replies[i]!, reward: total }));
  };
  return (await Promise.all([score([first!], false), score(others, true)])).flat() as Tries;
}

async function askOnce(options: AnswerOptions, group: GroupOptions, i: number): Promise<Completion> {
  const { problem, temperature, key, maxNewTokens } = group;
  return (options.journal ?? NO_JOURNAL).remember(
    "reply",
    () => [askedOf(options, problem), maxNewTokens, temperature, key, i],
    async () => {
      const { text, tokenCount = null, finishReason = null, transcript } = await rollReply(group, i);
      if (typeof text !== "string") throw new RequestFailed("its reply has no text", false);
      return { text, tokenCount, finishReason, ...(transcript && { transcript }) };
    },
    ({ transcript }) => !isUnscored({ episode: transcript }) && !metErrors(transcript),
  );
}

/** Answers greedily, and `settings.k - 1` more times by sampling. */
async function ask(options: AnswerOptions, problem: Problem): Promise<Tries> {
  const { task, scorer, settings, seed, isOwnFailure = (error) => error instanceof RequestFailed } = options;
  const model = options.model!;
  const shared = {
    model,
    task,
    scorer,
    problem,
    maxNewTokens: settings.max_new_tokens,
    startKey: [seed, "eval"],
    training: false,
  };
  const groups = [
    { ...shared, size: 1, temperature: 0, key: [seed, "eval"], skipsJudges: false },
    {
      ...shared,
      size: settings.k - 1,
      temperature: settings.temperature,
      key: [seed, "eval-tries"],
      skipsJudges: true,
    },
  ].filter(({ size }) => size > 0);
  if (model.playGroup || model.playReplies)
    return (await Promise.all(groups.map(rollGroup))).flatMap(({ episodes }) => episodes) as unknown as Tries;
  // A failed try waits for the others, so that they are kept.
  const failures: unknown[] = [];
  const fail = (error: unknown) => (isOwnFailure(error) ? void failures.push(error) : Promise.reject(error));
  const replies = await Promise.all(
    groups.flatMap((group) => Array.from({ length: group.size }, (_, i) => askOnce(options, group, i).catch(fail))),
  );
  return failures.length > 0 ? { error: briefly(failures[0]) } : scoreTries(options, problem, replies as Completion[]);
}

function unanswered({ task, scorer, settings }: AnswerOptions, problem: Problem, error: string): Sample {
  const grade = { ...task.grade({ ...problem, answer: null }, ""), correct: null, failure: undefined };
  const terms = Object.fromEntries(scorer.terms.map((name) => [name, null]));
  const sample = sampleOf(problem, { reply: bareCompletion(""), grade, reward: null, terms }, [], settings.columns);
  return { ...sample, request_error: oneLine(error) };
}

export function answerProblem(options: AnswerOptions, problem: Problem): Promise<Sample> {
  const { settings, seed, stored } = options;
  const { reply, tries: others = [], error } = stored?.get(problem) ?? {};
  const answer = async (): Promise<Tries> => {
    if (error !== undefined) return { error };
    return reply ? scoreTries(options, problem, [reply, ...others]) : ask(options, problem);
  };
  return (options.journal ?? NO_JOURNAL).remember(
    "sample",
    () => [
      askedOf(options, problem),
      problem.answer,
      problem.row,
      reply,
      others,
      { ...settings, max_samples: null },
      seed,
    ],
    async () => {
      const tries = await answer();
      if ("error" in tries) return unanswered(options, problem, tries.error);
      return sampleOf(problem, tries[0], tries.slice(1), settings.columns);
    },
    (sample) =>
      !hasFault(sample) &&
      sample.reward !== null &&
      ![sample, ...(sample.tries ?? [])].some(({ episode }) => metErrors(episode)),
  );
}
