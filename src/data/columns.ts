/** Finds which column of a row does which job, and keeps track of those that do none. */
import { InputError } from "../support/errors.js";
import { messageListIn } from "./messages.js";
import type { SourceRow } from "./problem.js";
import { column, columnsFound, missingColumn } from "./row.js";
import type { ColumnSettings, PairColumns } from "./settings.js";

type Job = keyof (ColumnSettings & PairColumns);

/** The usual names for each job, in lower case. A list counts only in a row that has no name of an earlier one. */
export const NAMES = {
  question: [
    ["question.stem"],
    ["question", "prompt", "messages", "conversations", "conversation"],
    ["request.messages", "body.messages", "input.messages"],
    ["problem", "instruction", "input", "text"],
    ["question_stem", "ctx"],
  ],
  answer: [
    ["answer", "completion"],
    ["answerkey", "reward_model.ground_truth", "choices.0.message"],
    ["chosen", "preferred_output"],
    ["final_answer"],
  ],
  /** Beside a question or a reply, such a column is more likely to be meant for a reward. */
  likelyAnswer: [
    ["response", "output", "target", "label"],
    ["reference_answer", "expected_answer", "ideal"],
  ],
  solution: [["solution"], ["generated_solution"]],
  system: [["system", "system_prompt"]],
  tools: [
    ["tools", "functions"],
    ["request.tools", "body.tools", "input.tools", "request.functions", "body.functions"],
  ],
};

/** The same for the two replies of a preference pair. */
export const PAIR_NAMES = {
  chosen: [
    ["chosen"],
    ["preferred_output", "chosen_response", "response_chosen", "text_chosen", "response_j"],
    ["preferred", "accepted"],
  ],
  rejected: [
    ["rejected"],
    ["non_preferred_output", "rejected_response", "response_rejected", "text_rejected", "response_k"],
    ["non_preferred", "dispreferred"],
  ],
};

/** The columns that are sent with the question, before it and after it. */
export const BESIDE_QUESTION = {
  before: ["instruction", "context", "passage", "body", "story", "article"],
  after: ["input"],
};

export const USUAL_COLUMNS: readonly string[] = [
  ...NAMES.question,
  ...NAMES.answer,
  ...NAMES.likelyAnswer,
  ...NAMES.solution,
].flat();

/** The name of the column at a position, counted from 1, in a file with no header. */
export const nameAt = (position: number) => `column ${position}`;

/** Under these names, plain text is something else than the question. */
export const ONLY_CHATS = ["conversations", "conversation"];

const topOf = (name: string) => name.split(".", 1)[0]!;

export class Cells {
  /** The row's columns that have not been read, by their names in lower case. */
  readonly unread = new Map<string, string>();
  readonly #names: Set<string>;

  constructor(
    readonly source: SourceRow,
    readonly settings: Partial<ColumnSettings & PairColumns>,
    /** What messages call the settings. */
    readonly section = "data.columns",
  ) {
    for (const key of Object.keys(source.row)) this.unread.set(key.trim().toLowerCase(), key);
    this.#names = new Set(this.unread.keys());
  }

  /** The value under one of the usual names. */
  peek(name: string): unknown {
    return this.#names.has(name) || (name.includes(".") && this.#names.has(topOf(name)))
      ? column(this.source, name)
      : undefined;
  }

  read(name: string | undefined): unknown {
    if (name === undefined) return undefined;
    const lower = name.toLowerCase();
    this.unread.delete(this.#names.has(lower) ? lower : topOf(lower));
    return column(this.source, name);
  }

  /** The column that the settings give for `key`, by its name or its position. */
  named(key: Job): string | undefined {
    const given = this.settings[key] ?? undefined;
    return typeof given === "number" ? (Object.keys(this.source.row)[given - 1] ?? nameAt(given)) : given;
  }

  /** Those of `names` that the row has, and that have no job yet. */
  free(names: readonly string[]): string[] {
    const isNamed = (name: string) =>
      Object.keys(this.settings).some((key) => this.named(key as Job)?.toLowerCase() === name);
    return names.filter(
      (name) => this.peek(name) !== undefined && (name.includes(".") || this.unread.has(name)) && !isNamed(name),
    );
  }

  /** The column that the settings give for `key`, or else the only one with a usual name and no other job. */
  find(key: Job, usual: readonly (readonly string[])[]): string | undefined {
    const { source } = this;
    const named = this.named(key);
    if (named && column(source, named) === undefined)
      throw missingColumn(source, named, `Set ${this.section}.${key} to one of those.`);
    if (named) return named;
    for (const names of usual) {
      const found = this.free(names).filter((name) => !ONLY_CHATS.includes(name) || this.#isChat(name));
      const [name, other] = found.length > 1 ? this.#rivals(key, found) : found;
      if (other !== undefined) throw this.#ambiguity(key, name!, other);
      if (name !== undefined) return name;
    }
    return undefined;
  }

  #isChat(name: string): boolean {
    const value = this.peek(name);
    return Array.isArray(value) || /^\s*\[\s*\{/.test(String(value));
  }

  /** Without the columns that only add to the question, or repeat it in another form. */
  #rivals(key: Job, all: string[]): string[] {
    // A table of rows in several layouts gives each row the columns of all.
    const filled = all.filter((name) => this.peek(name) !== null);
    const names = filled.length > 0 ? filled : all.slice(0, 1);
    if (key !== "question") return names;
    const repeats = (whole: string, part: string) => {
      const [within, text] = [this.peek(whole), this.peek(part)];
      return (
        typeof text === "string" &&
        JSON.stringify(messageListIn(within) ?? within).includes(JSON.stringify(text.trim()).slice(1, -1))
      );
    };
    const chat = names.find((name) => messageListIn(this.peek(name)));
    if (chat) return names.filter((name) => name === chat || !repeats(chat, name));
    // Alpaca's "text" is the whole row in a prompt of its own.
    const asks = names[0] === "problem" || names[0] === "instruction";
    return names.filter((name, i) => i === 0 || !asks || (name === "text" && !repeats(name, names[0]!)));
  }

  #ambiguity(key: string, name: string, other: string): InputError {
    const isChat = key === "question" && messageListIn(this.peek(other)) !== undefined;
    const { section } = this;
    const keys =
      isChat && section === "data.columns" ? `${section}.question or ${section}.messages` : `${section}.${key}`;
    const both =
      key === "question" && !isChat ? `, and to send both, prompt.template to "{{${name}}}\\n\\n{{${other}}}"` : "";
    const { origin } = this.source;
    return new InputError(
      `${origin}: "${name}" and "${other}" could both be the ${key}, among ${columnsFound(this.source)}. Set ${keys}${both}.`,
    );
  }
}
