/** Grades the completions of a problem, and sums their rewards. */
import { repliesOf } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import { withoutThought } from "../engine/text/thinking.js";
import { InputError } from "../support/errors.js";
import { known, sum } from "../support/numbers.js";
import { openCustomReward } from "./custom.js";
import type { Grade, Grader } from "./grade.js";
import type { JudgesOptions } from "./judges/panel.js";
import type { Attempt, Completion, Reward, RewardKind, RewardOutcome, ScoreOptions } from "./reward.js";
import { type Judgement, type Judges, judgedReward } from "./rewards/judged.js";
import { type Entry, isCustom, isJudged, kindOf, termName, withImpliedAccuracy } from "./settings.js";

export interface Score {
  grade: Grade;
  /** The weighted sum of the terms. Null if any of them is. */
  total: number | null;
  /** Each reward's value before its weight. Null where it gave none. */
  terms: Record<string, number | null>;
  /** Which rewards gave no value, and why. */
  error?: string;
  /** What each judge said, by its term. */
  judgements?: Record<string, Judgement>;
  /** The rewards' fields for the completion's line in `samples.jsonl`. */
  notes?: object;
}

export interface Scorer {
  /** The names of the terms, an implied `accuracy` included. */
  readonly terms: readonly string[];
  /** Present if any reward has a judge. */
  readonly judges?: Pick<Judges, "memory" | "meter">;
  /** Scores the completions of one problem. No reward sees an episode with a fault. Rejects once one has failed too often. */
  score(problem: Problem, completions: readonly Completion[], options: ScoreOptions): Promise<Score[]>;
  /** Grades a completion while its group is still being sampled, so that `score` keeps the device waiting for less. */
  gradeAhead?(problem: Problem, completion: Completion): void;
  /** Ends the modules' processes, which would keep this one alive, and frees the judges. */
  close(): Promise<void>;
}

export interface ScorerOptions {
  task: Grader;
  /** The problems to come. One that the rewards cannot score is then refused at the start, not when its turn comes. */
  problems?: readonly Problem[];
  /** Whether a prompt may have opened the thinking that a completion closes. */
  thinking?: boolean;
  /** The kinds of reward besides the built-in ones. */
  kinds?: readonly RewardKind[];
  judging?: Omit<JudgesOptions, "problems" | "thinking">;
}

/** An episode is judged by its environment, or else by its last reply. Steps of reasoning count in every turn. */
function gradeOf(task: Grader, problem: Problem, { text, transcript }: Completion): Grade {
  let grade = task.grade(problem, text);
  if (!transcript) return grade;
  // A number that a user's agent returns is its answer, with no mark.
  const isBare = transcript.model_calls && grade.answer === null && grade.lenientAnswer && !/\s/.test(text.trim());
  if (isBare) grade = task.grade(problem, `Final Answer: ${text.trim()}`);
  if (transcript.ending === "fault") return { ...task.grade({ ...problem, answer: null }, ""), correct: null };
  const correct = transcript.succeeded ?? grade.correct;
  if (transcript.ending === "failed") return { ...grade, correct: task.whyUngradable(problem) === null ? false : null };
  const said = repliesOf(transcript).map(({ content }) => content);
  const { steps } = task.grade(problem, said.join("\n"));
  return { ...grade, correct, ...(steps !== undefined && { steps }) };
}

function combine(entries: readonly Entry[], outcomes: readonly RewardOutcome[]): Omit<Score, "grade"> {
  const score: Omit<Score, "grade"> = { total: null, terms: {} };
  const failures: string[] = [];
  for (const [i, given] of outcomes.entries()) {
    const name = termName(entries[i]!);
    const outcome: Exclude<RewardOutcome, number> = typeof given === "number" ? { value: given } : given;
    score.terms[name] = "value" in outcome ? outcome.value : null;
    if ("failure" in outcome) failures.push(`${name} ${outcome.failure}`);
    if (outcome.judgement) score.judgements = { ...score.judgements, [name]: outcome.judgement };
    if (outcome.notes) score.notes = { ...score.notes, ...outcome.notes };
  }
  if (failures.length > 0) return { ...score, error: failures.join("; ") };
  const total = sum(entries.map((entry) => entry.weight * score.terms[termName(entry)]!));
  return Number.isFinite(total) ? { ...score, total } : { ...score, error: "the weighted sum overflowed" };
}

/** An episode that has failed earns no more than any other of its group, and is not left out if a reward fails on it. */
function withFailuresLast(scores: readonly Score[], attempts: readonly Attempt[]): Score[] {
  const totals = known(scores.map(({ total }) => total));
  return scores.map((score, i) => {
    if (attempts[i]!.transcript?.ending !== "failed") return score;
    const { error, ...rest } = score;
    const terms = Object.fromEntries(Object.entries(score.terms).map(([name, value]) => [name, value ?? 0]));
    return { ...rest, terms, total: Math.min(score.total ?? 0, ...totals) };
  });
}

/** Loads the rewards. A module that is no reward, or a problem that they cannot score, is an InputError. */
export async function openScorer(listed: readonly Entry[], options: ScorerOptions): Promise<Scorer> {
  const { task, problems = [], thinking, kinds, judging } = options;
  const entries = withImpliedAccuracy(listed, kinds);
  const accuracy: (Entry & { reward_cut_off?: boolean }) | undefined = entries.find(({ type }) => type === "accuracy");
  const context = {
    messages: (problem: Problem) => task.messages(problem),
    accuracyWeight: accuracy?.weight ?? 0,
    isAlone: entries.length === 1,
  };
  const needsAnswers = entries.find((entry) => kindOf(entry, kinds) && !kindOf(entry, kinds)!.needsNoAnswer);
  const rewards = new Map<Entry, Reward>();
  const graded = new WeakMap<Completion, { problem: Problem; grade: Grade }>();
  let judges: Judges | undefined;

  function check(problem: Problem): void {
    for (const reward of rewards.values()) reward.check?.(problem);
    const why = needsAnswers && task.whyUngradable(problem);
    if (!why) return;
    const advice = 'Fix the row, or list only rewards that need no answer in "rewards".';
    throw new InputError(`${problem.origin}: the ${needsAnswers.type} reward cannot score it, as ${why}. ${advice}`);
  }

  async function close(): Promise<void> {
    await Promise.all([...Array.from(rewards.values(), (reward) => reward.close?.()), judges?.close()]);
  }

  try {
    for (const entry of entries.filter((each) => !isJudged(each))) {
      const opening = isCustom(entry)
        ? openCustomReward(entry, context)
        : kindOf(entry, kinds)!.open({ ...entry }, context);
      rewards.set(entry, await opening);
    }
    problems.forEach(check);
    // Last, as a judge may take minutes to load.
    const judged = entries.filter(isJudged);
    if (judged.length > 0)
      judges = await (await import("./judges/panel.js")).openJudges(judged, { ...judging, problems, thinking });
    for (const entry of judged) rewards.set(entry, judgedReward(judges!, entry, context));
  } catch (error) {
    await close();
    throw error;
  }

  function attemptOf(problem: Problem, completion: Completion, training: boolean): Attempt {
    const { text, tokenCount, finishReason, transcript } = completion;
    const ahead = graded.get(completion);
    const grade = ahead?.problem === problem ? ahead.grade : gradeOf(task, problem, completion);
    const counts = !training || finishReason !== "length" || accuracy?.reward_cut_off === true;
    const right = counts && grade.correct === true;
    return {
      problem,
      text,
      said: withoutThought(text, thinking),
      tokenCount,
      finishReason,
      transcript,
      grade,
      counts,
      right,
    };
  }

  return {
    terms: entries.map(termName),
    judges,
    gradeAhead(problem, completion) {
      check(problem);
      graded.set(completion, { problem, grade: gradeOf(task, problem, completion) });
    },
    async score(problem, completions, how) {
      check(problem);
      const attempts = completions.map((completion) => attemptOf(problem, completion, how.training));
      const whole = attempts.filter(({ transcript }) => transcript?.ending !== "fault");
      const outcomes = await Promise.all(entries.map((entry) => rewards.get(entry)!.score(whole, how)));
      const scores = attempts.map((attempt): Score => {
        const { grade, transcript } = attempt;
        const i = whole.indexOf(attempt);
        if (i >= 0)
          return {
            grade,
            ...combine(
              entries,
              outcomes.map((term) => term[i]!),
            ),
          };
        const terms = Object.fromEntries(entries.map((entry) => [termName(entry), null]));
        return { grade, total: null, terms, error: transcript!.fault };
      });
      return withFailuresLast(scores, attempts);
    },
    close,
  };
}
