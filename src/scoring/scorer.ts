import { repliesOf, type Transcript } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import { InputError } from "../support/errors.js";
import { sum } from "../support/numbers.js";
import type { Grade, Task } from "../tasks/task.js";
import { type CustomReward, openCustomReward } from "./custom.js";
import type { RewardOutcome } from "./invoke.js";
import type { Attempt, BuiltIn } from "./rewards/built-in.js";
import type { JudgedSettings, Judgement, Judges } from "./rewards/judged.js";
import {
  BUILT_INS,
  type BuiltInSettings,
  isCustom,
  isJudged,
  type RewardEntry,
  type RewardSettings,
  termName,
  withImpliedAccuracy,
} from "./settings.js";
import type { RewardInput } from "./types.js";

/** A reply, or a text of which nothing more is known. */
export interface Completion extends Pick<RewardInput, "tokenCount" | "finishReason"> {
  text: string;
  transcript?: Transcript;
}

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
}

export interface ScoreOptions {
  training: boolean;
  /** For completions of which only the grade is wanted. No judge is asked, so they have no total. */
  skipsJudges?: boolean;
}

export interface Scorer {
  /** The names of the terms, an implied `accuracy` included. */
  readonly terms: readonly string[];
  /** Present if any reward has a judge. */
  readonly judges?: Pick<Judges, "memory" | "meter">;
  /** Scores the completions of one problem. No reward sees an episode with a fault. Rejects once one has failed too often. */
  score(problem: Problem, completions: readonly Completion[], options: ScoreOptions): Promise<Score[]>;
  /** Ends the modules' processes, which would keep this one alive, and frees the judges. */
  close(): Promise<void>;
}

export interface ScorerOptions {
  task: Task;
  /** The problems to come. One that the rewards cannot score is then refused at the start, not when its turn comes. */
  problems?: readonly Problem[];
  /** Without it, a reward that needs a judge is refused. */
  openJudges?(entries: readonly JudgedSettings[]): Promise<Judges>;
}

const NEED_NO_ANSWER = ["environment", "keywords", "length"];

function builtInOutcome(entry: BuiltInSettings, attempt: Attempt): RewardOutcome {
  const builtIn: BuiltIn<BuiltInSettings> = BUILT_INS[entry.type];
  return builtIn.term(attempt, entry) ?? { failure: "needs a token count, which is unknown" };
}

function rewardInputs(
  task: Task,
  problem: Problem,
  completions: readonly Completion[],
): Omit<RewardInput, "options">[] {
  const messages = task.messages(problem);
  return completions.map(({ text, tokenCount, finishReason, transcript: episode }) => ({
    prompt: (episode?.prompt ?? messages).at(-1)!.content,
    completion: text,
    answer: problem.answer,
    row: problem.row,
    messages: episode ? [...episode.prompt, ...episode.messages] : [...messages, { role: "assistant", content: text }],
    ...(episode && { episode }),
    tokenCount,
    finishReason,
  }));
}

/** An episode is judged by its environment, or else by its last reply. Steps of reasoning count in every turn. */
function gradeOf(task: Task, problem: Problem, { text, transcript }: Completion): Grade {
  const grade = task.grade(problem, text);
  if (!transcript) return grade;
  if (transcript.ending === "fault") return { ...task.grade({ ...problem, answer: null }, ""), correct: null };
  const said = repliesOf(transcript).map(({ content }) => content);
  const { steps } = task.grade(problem, said.join("\n"));
  return { ...grade, correct: transcript.succeeded ?? grade.correct, ...(steps !== undefined && { steps }) };
}

function combine(entries: readonly RewardEntry[], outcomes: readonly RewardOutcome[]): Omit<Score, "grade"> {
  const names = entries.map(termName);
  const values = outcomes.map((outcome) => (typeof outcome === "number" ? outcome : null));
  const terms = Object.fromEntries(names.map((name, i) => [name, values[i] ?? null]));
  const failures = outcomes.flatMap((outcome, i) =>
    typeof outcome === "number" ? [] : `${names[i]} ${outcome.failure}`,
  );
  if (failures.length > 0) return { total: null, terms, error: failures.join("; ") };
  const total = sum(entries.map(({ weight }, i) => weight * values[i]!));
  return Number.isFinite(total) ? { total, terms } : { total: null, terms, error: "the weighted sum overflowed" };
}

/** Loads the rewards. A module that is no reward, or a problem that they cannot score, is an InputError. */
export async function openScorer(settings: RewardSettings, options: ScorerOptions): Promise<Scorer> {
  const { task, problems = [], openJudges } = options;
  const entries = withImpliedAccuracy(settings);
  const accuracy = entries.find((entry) => entry.type === "accuracy");
  const needsAnswers = entries.find(
    (entry) => !isCustom(entry) && !isJudged(entry) && !NEED_NO_ANSWER.includes(entry.type),
  );

  function check(problem: Problem): void {
    const why = needsAnswers && task.whyUngradable(problem);
    if (!why) return;
    const advice = 'Fix the row, or list only rewards that need no answer in "rewards".';
    throw new InputError(`${problem.origin}: the ${needsAnswers.type} reward cannot score it, as ${why}. ${advice}`);
  }
  problems.forEach(check);

  const customs = new Map<RewardEntry, CustomReward>();
  const judged = entries.filter(isJudged);
  if (judged[0] && !openJudges) throw new InputError(`The ${judged[0].type} reward cannot be used here. Remove it.`);
  let judges: Judges | undefined;
  async function close(): Promise<void> {
    await Promise.all([...Array.from(customs.values(), (custom) => custom.close()), judges?.close()]);
  }
  try {
    for (const entry of entries.filter(isCustom)) customs.set(entry, await openCustomReward(entry));
    if (judged.length > 0) judges = await openJudges!(judged);
  } catch (error) {
    await close();
    throw error;
  }

  return {
    terms: entries.map(termName),
    judges,
    async score(problem, completions, { training, skipsJudges }) {
      check(problem);
      const whole = completions.filter(({ transcript }) => transcript?.ending !== "fault");
      const attempts = whole.map((completion): Attempt => {
        const { tokenCount, finishReason, transcript } = completion;
        const grade = gradeOf(task, problem, completion);
        const counts = !training || finishReason !== "length" || accuracy?.reward_cut_off === true;
        return {
          grade,
          counts,
          right: counts && grade.correct === true,
          tokenCount,
          transcript,
          accuracyWeight: accuracy?.weight ?? 0,
        };
      });
      const verdicts = new Map<RewardEntry, { judgement?: Judgement }[]>();
      const outcomesOf = async (entry: RewardEntry): Promise<RewardOutcome[]> => {
        if (isCustom(entry)) return customs.get(entry)!.score(rewardInputs(task, problem, whole));
        if (!isJudged(entry)) return attempts.map((attempt) => builtInOutcome(entry, attempt));
        if (skipsJudges) return whole.map(() => ({ failure: "was not asked" }));
        const inputs = rewardInputs(task, problem, whole);
        const results = await Promise.all(inputs.map((input) => judges!.score(entry, problem, input, training)));
        verdicts.set(entry, results);
        return results.map(({ outcome }) => outcome);
      };
      const outcomes = await Promise.all(entries.map(outcomesOf));
      let next = 0;
      return completions.map((completion) => {
        const error = completion.transcript?.fault;
        if (error !== undefined) {
          const terms = Object.fromEntries(entries.map((entry) => [termName(entry), null]));
          return { grade: gradeOf(task, problem, completion), total: null, terms, error };
        }
        const i = next++;
        const own = outcomes.map((term) => term[i]!);
        const said = judged.flatMap((entry) => {
          const judgement = verdicts.get(entry)?.[i]?.judgement;
          return judgement ? [[termName(entry), judgement] as const] : [];
        });
        const judgements = said.length > 0 && { judgements: Object.fromEntries(said) };
        return { grade: attempts[i]!.grade, ...combine(entries, own), ...judgements };
      });
    },
    close,
  };
}
