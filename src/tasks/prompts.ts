import { episodeTokens } from "../agents/settings.js";
import type { Problem } from "../data/problem.js";
import type { ChatFiles } from "../engine/model/files/open.js";
import type { Draft, Message, PromptOptions } from "../engine/text/chat-format.js";
import { InputError } from "../support/errors.js";
import { Lengths } from "./lengths.js";
import type { Task } from "./task.js";

const MOST_LISTED = 5;
/** An episode's prompt must leave at least this much room, unless replies are shorter still. */
const LEAST_EPISODE_ROOM = 32;

/** How many problems' prompts are kept. Those of a larger source are made again when they are needed. */
const MOST_KEPT = 20_000;

function kept<T>(known: Map<Problem, T>, problem: Problem, make: () => T): T {
  const value = known.get(problem) ?? make();
  if (known.size < MOST_KEPT) known.set(problem, value);
  return value;
}

/** Each problem's prompt as token ids, encoded when it is first needed. */
export class Prompts {
  readonly lengths: Lengths;
  readonly #drafts = new Map<Problem, Draft>();
  readonly #tokens = new Map<Problem, number[]>();

  constructor(
    readonly files: ChatFiles,
    readonly task: Task,
    readonly thinking: boolean,
  ) {
    this.lengths = new Lengths(files.chat);
  }

  optionsOf(problem: Problem): PromptOptions {
    return { thinking: this.thinking, tools: this.task.agent?.toolsOf(problem) ?? this.task.offered?.(problem) };
  }

  draftOf(problem: Problem): Draft {
    return kept(this.#drafts, problem, () =>
      this.files.chat.draftPrompt(this.#messagesOf(problem), this.optionsOf(problem)),
    );
  }

  textOf(problem: Problem): string {
    return this.files.chat.textOf(this.draftOf(problem));
  }

  of(problem: Problem): number[] {
    return kept(this.#tokens, problem, () => this.files.chat.encodeDraft(this.draftOf(problem)));
  }

  /**
   * The most tokens of a prompt, and of a whole episode. Prompts that leave no room for a reply of `newTokens`, the value
   * of `setting`, are refused.
   */
  measure(problems: readonly Problem[], newTokens: number, setting: string): { prompt: number; sequence: number } {
    const { maxPositions } = this.files.architecture;
    const limit = this.task.agent?.limits;
    const room = Math.min(maxPositions, limit?.max_tokens ?? Infinity);
    const needed = limit === undefined ? newTokens : Math.min(newTokens, LEAST_EPISODE_ROOM);
    const { longest, over } = this.lengths.measure(problems, room - needed, {
      texts: (problem) => [this.textOf(problem)],
      tokens: (problem) => this.of(problem).length,
    });
    if (over.length === 0 && !limit) return { prompt: longest, sequence: longest + newTokens };
    if (over.length === 0) {
      const prompt = longest && Math.min(longest + this.#addedByAgent(room - needed), room - needed);
      return { prompt, sequence: Math.min(room, episodeTokens(limit!, prompt)) };
    }
    const episodeAdvice = room < maxPositions ? "Raise episode.max_tokens, or offer" : "Offer";
    throw new InputError(
      `${over.length} of ${problems.length} prompts are too long: ${this.#list(over)}. ` +
        (limit === undefined
          ? `${this.files.name} has room for ${room} tokens in all, and ${setting} is ${newTokens}. Lower ${setting}, `
          : `An episode has room for ${room} tokens in all. ${episodeAdvice} fewer tools, `) +
        "or shorten or remove those rows.",
    );
  }

  /** A user's agent writes its own prompts, so one of its requests stands for what it adds to each. It may have `most`. */
  #addedByAgent(most: number): number {
    const { messages, tools } = this.task.agent?.specimen ?? {};
    const tokens = messages ? this.files.chat.encodePrompt(messages, { thinking: this.thinking, tools }).length : 0;
    if (tokens <= most) return tokens;
    throw new InputError(
      `The rollout's first request has ${tokens} tokens, and there is room for ${most}. Shorten the agent's prompt, ` +
        "or raise episode.max_tokens if the model's context holds more.",
    );
  }

  /** What an environment's start will ask is not known yet. */
  #messagesOf(problem: Problem): Message[] {
    return this.task.messages(problem.isUnasked ? { ...problem, question: "" } : problem);
  }

  /** Where the longest few of some problems stand, and their prompts' lengths. */
  #list(problems: readonly Problem[]): string {
    const sized = problems
      .slice(0, MOST_KEPT)
      .map((problem) => ({ origin: problem.origin, tokens: this.of(problem).length }));
    const longest = sized.sort((a, b) => b.tokens - a.tokens).slice(0, MOST_LISTED);
    const listed = longest.map(({ origin, tokens }) => `${origin} (${tokens} tokens)`).join(", ");
    return problems.length > MOST_LISTED ? `${listed} and ${problems.length - MOST_LISTED} more` : listed;
  }
}
