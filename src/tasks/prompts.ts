import type { Problem } from "../data/problem.js";
import type { ChatFiles } from "../engine/model/files/open.js";
import type { Message, PromptOptions } from "../engine/text/chat-format.js";
import { translateCalls } from "../engine/text/tool-calls.js";
import { InputError } from "../support/errors.js";
import { Lengths } from "./lengths.js";
import type { Task } from "./task.js";

const MOST_LISTED = 5;
/** An episode's prompt must leave at least this much room, unless replies are shorter still. */
const LEAST_EPISODE_ROOM = 32;

/** Each problem's prompt as token ids, encoded when it is first needed. */
export class Prompts {
  readonly lengths: Lengths;
  readonly #texts = new Map<Problem, string>();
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

  /** A problem's solution, with any calls in the syntax of this model. */
  solutionOf({ solution }: Problem): string {
    return this.task.offered ? translateCalls(solution!, "tags", this.files.chat.toolFormat.syntax) : solution!;
  }

  textOf(problem: Problem): string {
    const text =
      this.#texts.get(problem) ?? this.files.chat.renderPrompt(this.#messagesOf(problem), this.optionsOf(problem));
    this.#texts.set(problem, text);
    return text;
  }

  of(problem: Problem): number[] {
    const tokens =
      this.#tokens.get(problem) ?? this.files.chat.encodePrompt(this.#messagesOf(problem), this.optionsOf(problem));
    this.#tokens.set(problem, tokens);
    return tokens;
  }

  /**
   * The most tokens of a prompt, and of a whole episode. Prompts that leave no room for a reply of `newTokens`, the value
   * of `setting`, are refused.
   */
  measure(problems: readonly Problem[], newTokens: number, setting: string): { prompt: number; sequence: number } {
    const { maxPositions } = this.files.architecture;
    const limit = this.task.agent?.limits.max_tokens;
    const room = Math.min(maxPositions, limit ?? Infinity);
    const needed = limit === undefined ? newTokens : Math.min(newTokens, LEAST_EPISODE_ROOM);
    const { longest, over } = this.lengths.measure(problems, room - needed, {
      texts: (problem) => [this.textOf(problem)],
      tokens: (problem) => this.of(problem).length,
    });
    if (over.length === 0) return { prompt: longest, sequence: limit === undefined ? longest + newTokens : room };
    const episodeAdvice = room < maxPositions ? "Raise episode.max_tokens, or offer" : "Offer";
    throw new InputError(
      `${over.length} of ${problems.length} prompts are too long: ${this.#list(over)}. ` +
        (limit === undefined
          ? `${this.files.name} has room for ${room} tokens in all, and ${setting} is ${newTokens}. Lower ${setting}, `
          : `An episode has room for ${room} tokens in all. ${episodeAdvice} fewer tools, `) +
        "or shorten or remove those rows.",
    );
  }

  /** What an environment's start will ask is not known yet. */
  #messagesOf(problem: Problem): Message[] {
    return this.task.messages(problem.isUnasked ? { ...problem, question: "" } : problem);
  }

  /** Where the longest few of some problems stand, and their prompts' lengths. */
  #list(problems: readonly Problem[]): string {
    const longest = problems.toSorted((a, b) => this.of(b).length - this.of(a).length).slice(0, MOST_LISTED);
    const listed = longest.map((problem) => `${problem.origin} (${this.of(problem).length} tokens)`).join(", ");
    return problems.length > MOST_LISTED ? `${listed} and ${problems.length - MOST_LISTED} more` : listed;
  }
}
