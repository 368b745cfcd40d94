/** Which of the replies to a problem, the model's own or a teacher's, SFT trains on. */
import { z } from "zod";
import { allMessages } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import type { ChatFormat } from "../engine/text/chat-format.js";
import { withoutThinking } from "../engine/text/thinking.js";
import { firstFalseEquation } from "../eval/analysis/equations.js";
import type { Episode, Group } from "../tasks/group.js";
import { readAnswer } from "../tasks/maths/answer.js";
import { findNumbers, parseNumber, plainMath } from "../tasks/maths/number.js";
import type { Task } from "../tasks/task.js";
import { successes } from "./prompt-choice.js";

export const selfSettings = z
  .strictObject({
    num_generations: z.int().min(1).max(1024).default(4).describe("Replies sampled for each problem."),
    temperature: z.number().min(0).max(100).default(0.8).describe("The temperature of those replies. 0 is greedy."),
    max_new_tokens: z
      .int()
      .positive()
      .default(512)
      .describe("The token limit of each reply. A reply that is cut off is never kept."),
    keep_per_problem: z
      .int()
      .positive()
      .default(2)
      .describe("The most replies kept of one problem, so that easy problems do not swamp the rest."),
    drop_guesses: z
      .boolean()
      .default(true)
      .describe("In maths, drops a right answer that has a false equation or no working behind it."),
    min_reward: z
      .number()
      .nullable()
      .default(null)
      .describe("If set, a reply counts as right when its reward is at least this."),
  })
  .refine(({ temperature, num_generations }) => temperature > 0 || num_generations === 1, {
    path: ["temperature"],
    error: "must be above 0, unless num_generations is 1",
  })
  .prefault({})
  .describe('How replies are sampled and kept when source is "self" or "teacher".');
export type SelfSettings = z.output<typeof selfSettings>;

/** What becomes of a reply. The last five are right replies. */
export const SAMPLE_FATES = [
  "no_reply",
  "cut_off",
  "no_reward",
  "wrong",
  "guess",
  "too_long",
  "duplicate",
  "surplus",
  "kept",
] as const;
export type SampleFate = (typeof SAMPLE_FATES)[number];

export interface KeptSample {
  completion: string;
  /** What the reply earned as it was sampled. */
  reward: number;
  /** Whether the line with the final answer was added. */
  answer_added: boolean;
  /** The sampled ids, with those of an added line before the last. */
  token_ids: number[];
  /** Of an episode, whose `completion` holds every turn: its prompt, and which of `token_ids` were sampled. */
  prompt_token_ids?: readonly number[];
  mask?: readonly boolean[];
  /** The other sequences of a user's agent. */
  more?: Pick<KeptSample, "completion" | "token_ids" | "prompt_token_ids" | "mask">[];
}

export interface Choice {
  /** For each episode. */
  verdicts: SampleFate[];
  /** How many replies were right, kept or not. */
  right: number;
  kept: KeptSample[];
}

export interface ChoiceOptions {
  task: Task;
  chat: Pick<ChatFormat, "encodeReply" | "decode" | "openedThinking">;
  settings: SelfSettings;
  /** The most tokens that a kept completion may have. An episode's prompt counts too, as it may differ each time. */
  room: number;
}

/**
 * Whether a right answer is down to luck: the working has a false equation, or the answer neither comes up before it
 * is given nor is the result of an equation. Thinking counts as working, and may have mistakes that it takes back.
 */
function isGuess(completion: string, answer: string): boolean {
  if (firstFalseEquation(withoutThinking(completion))) return true;
  const text = plainMath(completion).replace(/\bstep ?\d+/gi, "");
  const value = parseNumber(answer);
  // Only a number can be looked for in the working.
  if (value === null) return false;
  const [first, second] = findNumbers(text).filter((number) => number.value === value);
  return !second && !/\d[^=]*= ?$/.test(text.slice(0, first?.start).slice(-80));
}

/** A last line that copies a prompt's `Final Answer:` or `Final Answer: N` as it stands. */
const PLACEHOLDER = /[*#" ]{0,4}[Ff]inal [Aa]nswer[*: ]{1,6}N?[*."\s]{0,8}$/;

/**
 * The reply with its right last number marked as the answer, in place of a copied placeholder if it ends in one. A
 * reply that tried in any other way to mark an answer, and failed, is not mended.
 */
function withAnswerLine(problem: Problem, { grade, reply }: Episode, task: Task): string | undefined {
  const text = reply.text.replace(PLACEHOLDER, "");
  if (!grade.lenientCorrect || grade.correct || /final answer/i.test(text)) return undefined;
  const marked = `${text}${text.endsWith("\n") ? "" : "\n"}Final Answer: ${readAnswer(text).lenient?.written}`;
  return task.grade(problem, marked).correct ? marked : undefined;
}

/** The ids of `text`: the sampled ones for as long as they spell it, then the rest encoded, then the sampled end token. */
function idsOf(text: string, sampled: readonly number[], chat: ChoiceOptions["chat"]): number[] {
  const kept = sampled.slice(0, -1);
  while (!text.startsWith(chat.decode(kept))) kept.pop();
  return [...kept, ...chat.encodeReply(text.slice(chat.decode(kept).length)).slice(0, -1), sampled.at(-1)!];
}

/**
 * Keeps the distinct right replies with the highest rewards. Among equals the first sampled wins and not the shortest,
 * which is the likeliest to be a guess.
 */
export function chooseSamples(group: Group, { task, chat, settings, room }: ChoiceOptions): Choice {
  const { problem, episodes } = group;
  const { min_reward, drop_guesses, keep_per_problem } = settings;
  const succeeded = successes(group);
  const choice: Choice = { verdicts: [], right: 0, kept: [] };
  const seen = new Set<string>();

  function judge(episode: Episode, index: number): SampleFate {
    const { reply, reward, grade } = episode;
    if (reply.finishReason === "length") return reply.tokenCount === 0 ? "no_reply" : "cut_off";
    if (reward === null) return "no_reward";
    const { transcript } = reply;
    const marked = min_reward === null && !transcript ? withAnswerLine(problem, episode, task) : undefined;
    if (!(min_reward === null ? marked || succeeded[index] : reward >= min_reward)) return "wrong";
    choice.right++;
    const working = transcript
      ? allMessages(transcript)
          .map(({ content }) => content)
          .join("\n")
      : reply.text;
    if (drop_guesses && grade.lenientCorrect && isGuess(working, problem.answer!)) return "guess";
    const { promptTokens, mask, more: traces = [] } = reply.trace!;
    const own = marked?.slice(chat.openedThinking(promptTokens).length);
    const ids = own ? idsOf(own, reply.trace!.tokens, chat) : [...reply.trace!.tokens];
    if (ids.length + (transcript ? promptTokens.length : 0) > room) return "too_long";
    if (traces.some((each) => each.promptTokens.length + each.tokens.length > room)) return "too_long";
    const completion = chat.decode(ids);
    const more = traces.map(({ promptTokens: prompt_token_ids, tokens, mask }) => {
      return { completion: chat.decode(tokens), token_ids: [...tokens], prompt_token_ids, mask };
    });
    const words = [completion, ...more.map((each) => each.completion)].join("\n").trim().replace(/\s+/g, " ");
    if (seen.has(words)) return "duplicate";
    seen.add(words);
    if (choice.kept.length === keep_per_problem) return "surplus";
    const turns = transcript && { prompt_token_ids: promptTokens, mask, ...(more.length > 0 && { more }) };
    choice.kept.push({ completion, reward, answer_added: marked !== undefined, token_ids: ids, ...turns });
    return "kept";
  }

  const bestFirst = [...episodes.entries()].sort(([, a], [, b]) => (b.reward ?? 0) - (a.reward ?? 0));
  for (const [index, episode] of bestFirst) choice.verdicts[index] = judge(episode, index);
  return choice;
}

/** What to change when no reply was kept, going by what became of them. */
export function nothingKeptAdvice(counts: Record<SampleFate, number>, settings: SelfSettings): string {
  const { no_reply, cut_off, no_reward, wrong, guess, too_long } = counts;
  if (too_long > 0) return "The right ones are too long: raise sft.max_length or sft.self.max_new_tokens.";
  if (guess > 0)
    return "The right ones show no sound working: ask for it in prompt.system, or set sft.self.drop_guesses to false.";
  if (no_reply > cut_off + wrong + no_reward) return "Most got no reply: fix what makes the requests fail.";
  if (cut_off > wrong + no_reward) return "Most were cut off: raise sft.self.max_new_tokens.";
  if (no_reward > wrong) return "Most got no reward: fix the reward that fails.";
  if (settings.min_reward !== null)
    return "None earned sft.self.min_reward: lower it, or raise sft.self.num_generations.";
  return (
    "None was right: raise sft.self.num_generations or sft.max_samples, let the rewards decide with " +
    'sft.self.min_reward, use a stronger model, or set sft.source to "data".'
  );
}
