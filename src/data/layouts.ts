/** Reads a row in any layout as a problem: question and answer, prompt and completion, Alpaca's, verl's, or messages. */
import { isDeepStrictEqual } from "node:util";
import { isToolTurn } from "../engine/text/message.js";
import { isJsonObject } from "../engine/text/tool-calls.js";
import { Cells, NAMES, ONLY_CHATS } from "./columns.js";
import { conversationOf, listOf, type Posed, problemsIn } from "./conversation.js";
import { isMessage, isOff, isPadded, messageListIn, roleOf } from "./messages.js";
import type { Problem, SourceRow } from "./problem.js";
import { renderTemplate } from "./prompt.js";
import { type Asking, historyOf, questionOf, shownBy, systemOf } from "./question.js";
import { textOf, UnusableRow } from "./row.js";
import { isHeldTool, isPlainlyTools, isRunnable, toolsIn } from "./row-tools.js";
import type { ColumnSettings } from "./settings.js";

export interface Reading extends Asking {
  columns?: Partial<ColumnSettings>;
  /** The usual names that do not hold the answer in this data. */
  notAnswers?: readonly string[];
  /** Whether a "label" of 0 marks an unwanted reply, as one of false does. */
  hasVerdicts?: boolean;
  /** Hears of each column that has a value and no job, and of each such key of a message. */
  onUnread?(name: string, isColumn: boolean, problem: Problem): void;
}

/** The columns that hold one reply of many that would do, where others hold the one right answer. */
const REPLY_NAMES = ["completion", "response", "output", "chosen", "choices.0.message"];
/** Messages as pandas writes them to a CSV file, which is no JSON, and no question either. */
export const PYTHON_MESSAGES = /^\[\{'(?:role|content|from)':/;

interface ApiResponse {
  choices?: { message?: unknown; finish_reason?: string }[];
  error?: unknown;
}

/** A reply that ended for one of these reasons would teach the model to stop halfway. */
const UNFINISHED = ["length", "content_filter", "error"];
/** A "solution" that is the answer itself, as in TRL's maths sets: short, and with no sentence, box or equation. */
const BARE_SOLUTION = /^(?!.*(?:\\boxed|####|(?<![\\a-z])[a-z]{2,} |=))[^\n]{1,120}$/i;

/** The row's tools, and the row with only their names in place of any code, so that it can be stored and sent. */
export function toolsOf(
  cells: Cells,
  { use }: Reading,
  showsTools: boolean,
  isPadded = false,
): Pick<Problem, "tools" | "row"> {
  const { row, origin } = cells.source;
  const name = cells.named("tools") ?? cells.free(NAMES.tools.flat())[0];
  const isExpected = Boolean(cells.settings.tools) || (name === "tools" && (showsTools || use?.tools));
  if (!name || !(isExpected || isPlainlyTools(cells.peek(name), use?.builtIn ?? []))) return { row };
  const cell = cells.read(name);
  const tools = toolsIn(cell, `${origin}: "${name}"`, isPadded);
  if (!tools) return { row };
  if (!tools.some(isHeldTool)) return { row, tools };
  const names = tools.map((tool) => (isHeldTool(tool) ? tool.name : tool));
  const entries = Object.entries(row).map(([key, value]) => [key, value === cell ? names : value]);
  return { row: Object.fromEntries(entries), tools };
}

class RowReader {
  readonly cells: Cells;
  readonly unreadKeys = new Set<string>();

  constructor(
    readonly source: SourceRow,
    readonly id: string,
    readonly reading: Reading,
  ) {
    this.cells = new Cells(source, reading.columns ?? {});
  }

  read(): Problem {
    const { cells } = this;
    const isNamedChat = Boolean(cells.settings.messages);
    const name = cells.find(isNamedChat ? "messages" : "question", NAMES.question);
    const value = cells.read(name) ?? "";
    const isUsualChat = !cells.settings.question && (name === "messages" || ONLY_CHATS.includes(name!));
    const holdsChat = messageListIn(value) || (typeof value === "string" && PYTHON_MESSAGES.test(value));
    if (value !== "" && (isNamedChat || isUsualChat || holdsChat))
      return this.#chat(listOf(value, this.#where(name)), name);
    const answerName = this.#answerName(cells.peek("question") !== undefined);
    const replies = this.#repliesIn(answerName);
    if (replies && name === undefined) return this.#withReplies([], replies, answerName);
    const asked = questionOf(cells, name, this.reading);
    const history = historyOf(cells, this.reading);
    if (replies) return this.#withReplies([...history, { role: "user", content: asked.question }], replies, answerName);
    const hasTurns = history.some(({ role }) => role === "assistant");
    const answer = this.#answer(answerName);
    const isReply = answer !== null && REPLY_NAMES.includes(answerName!.toLowerCase());
    if (hasTurns && isReply)
      return this.#chat(
        [...history, { role: "user", content: asked.question }, { role: "assistant", content: answer }],
        name,
      );
    const posed = { ...asked, ...(history.length > 0 && { history }), reply: isReply ? answer : null };
    return this.#problem([posed], isReply ? null : answer, toolsOf(cells, this.reading, false));
  }

  #where(name: string | undefined): string {
    return `${this.source.origin}: "${name}"`;
  }

  /** The messages that an answer's cell holds: a list of them, one, or a response of OpenAI's API. */
  #repliesIn(name: string | undefined): unknown[] | undefined {
    const cell = this.cells.read(name);
    const isLog = name === "choices.0.message" || name === "response";
    const logged = name === "choices.0.message" ? this.source.row : cell;
    const response = isJsonObject(logged) ? ((logged.body ?? logged) as ApiResponse) : undefined;
    const { message = cell, finish_reason: end = "" } = response?.choices?.[0] ?? {};
    if (UNFINISHED.includes(end) || (isLog && isJsonObject(response?.error)))
      throw new UnusableRow(
        `${this.#where(name)} is no finished reply: it ended with ${JSON.stringify(end || "error")}.`,
      );
    return isMessage(message) && roleOf(message) === "assistant" ? [message] : messageListIn(cell);
  }

  /** A value that the prompt gives away is no answer. */
  #answerName(isLikelyForReward: boolean): string | undefined {
    const barred = [...shownBy(this.reading), ...(this.reading.notAnswers ?? [])];
    const usual = isLikelyForReward ? NAMES.answer : [...NAMES.answer, ...NAMES.likelyAnswer];
    return this.cells.find(
      "answer",
      usual.map((names) => names.filter((name) => !barred.includes(name))),
    );
  }

  #answer(name: string | undefined): string | null {
    const cell = this.cells.read(name);
    // verl's may be anything that its reward needs, such as the numbers of a puzzle.
    const isForReward = name === "reward_model.ground_truth" && !this.cells.settings.answer && typeof cell === "object";
    if (name === "final_answer" && Array.isArray(cell)) return textOf(cell.join(", "));
    return isForReward ? null : textOf(cell);
  }

  #chat(list: unknown[], name: string | undefined): Problem {
    const isAnswered = roleOf(list.at(-1)) === "assistant";
    const answerName = isAnswered ? this.cells.find("answer", NAMES.answer.slice(0, 2)) : this.#answerName(false);
    const replies = this.#repliesIn(answerName);
    if (replies && !isDeepStrictEqual(replies.at(-1), list.at(-1))) return this.#withReplies(list, replies, name);
    const answer = replies ? null : this.#answer(answerName);
    if (answer !== null && !isAnswered && REPLY_NAMES.includes(answerName!.toLowerCase()))
      return this.#withReplies(list, [{ role: "assistant", content: answer }], name);
    // Turns before a question that has its answer in a column are examples, or context.
    return this.#conversation(list, answer !== null && !isAnswered ? list.length : 0, answer, name);
  }

  /** A prompt and its completion. Only the completion is trained. */
  #withReplies(prompt: unknown[], replies: unknown[], name: string | undefined): Problem {
    // Preference data may have the whole conversation in place of the completion.
    if (roleOf(replies[0]) !== "assistant") return this.#conversation(replies, 0, null, name);
    return this.#conversation([...prompt, ...replies], prompt.length, null, name);
  }

  /** The first `given` items of `list` are not trained. */
  #conversation(list: unknown[], given: number, answer: string | null, name: string | undefined): Problem {
    const items = list.map((item, i) => (i < given && isJsonObject(item) ? { ...item, weight: 0 } : item));
    const conversation = conversationOf(items, this.#where(name));
    const { messages, unread } = conversation;
    if (messages[0]!.role !== "system") messages.unshift(...systemOf(this.cells, this.reading));
    for (const key of unread) this.unreadKeys.add(key);
    const own = toolsOf(this.cells, this.reading, messages.some(isToolTurn), isPadded(list));
    const { use } = this.reading;
    const player = use?.environment ? "environment" : use?.tools || own.tools?.some(isRunnable) ? "tools" : "data";
    // A reference answer still answers the question that an unwanted reply got wrong.
    if (answer !== null && conversation.unwanted.has(messages.at(-1)!)) messages.pop();
    return this.#problem(problemsIn(conversation, player), answer, own);
  }

  /** Whether the row marks its reply as one not to give, as data for KTO does. */
  #isUnwanted(): boolean {
    return this.cells.free(["label", "kto_tag", "weight"]).some((name) => {
      if (shownBy(this.reading).includes(name)) return false;
      const cell = String(this.cells.peek(name)).trim().toLowerCase();
      const isVerdict =
        /^(?:true|false)$/.test(cell) || (/^[01]$/.test(cell) && (name !== "label" || this.reading.hasVerdicts));
      return isVerdict && isOff(this.cells.read(name));
    });
  }

  /** The last of `posed`, with the others as its earlier turns. `answer` is that of a column. */
  #problem(posed: Posed[], answer: string | null, own: Pick<Problem, "tools" | "row">): Problem {
    const { id, source, cells } = this;
    const last = posed.at(-1);
    if (!last || ((last.reply !== null || last.turns) && this.#isUnwanted()))
      return noProblem(source, id, { kind: "unwanted" });
    const problemOf = ({ reply, ...asked }: Posed, turn: string, given: string | null): Problem => {
      const written = given ?? reply;
      const problem: Problem = {
        id: turn,
        ...asked,
        answer: written,
        writtenAnswer: written,
        solution: written,
        ...own,
        origin: source.origin,
      };
      if (given === null && reply !== null) problem.isReply = true;
      return problem;
    };
    const solution = textOf(cells.read(cells.find("solution", NAMES.solution)));
    const isBare =
      answer === null && last.reply === null && !cells.settings.solution && BARE_SOLUTION.test(solution ?? "");
    // An answer belongs to the end of a conversation, which a call is not.
    const problem = problemOf(last, id, last.call ? null : isBare ? solution : answer);
    const working = (isBare ? null : solution) ?? (problem.isReply ? null : last.reply);
    if (working !== null) problem.working = { text: working, isNamed: Boolean(cells.settings.solution) };
    if (posed.length > 1)
      problem.earlier = posed.slice(0, -1).map((each, i) => problemOf(each, `${id}.${i + 1}`, null));
    return problem;
  }
}

export function noProblem({ row, origin }: SourceRow, id: string, unusable: Problem["unusable"]): Problem {
  return { id, question: "", answer: null, writtenAnswer: null, solution: null, row, origin, unusable };
}

/** What `read` makes of a row, or else a problem that says why the row is of no use. */
export function orUnusable(source: SourceRow, id: string, read: () => Problem): Problem {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof UnusableRow)) throw error;
    return noProblem(source, id, { kind: "unreadable", message: error.message });
  }
}

/**
 * The problem in a row, with its answer as it is written, for a task to read. Its question may be empty and its answer
 * null: the caller decides what to do with those.
 */
export function problemOf(source: SourceRow, id: string, reading: Reading = {}): Problem {
  const reader = new RowReader(source, id, reading);
  return checked(reader.read(), reader.cells, reading, reader.unreadKeys);
}

/** A problem that has been read from `cells`, once `reading` has heard of what was left. */
export function checked(problem: Problem, cells: Cells, reading: Reading, unreadKeys: Iterable<string> = []): Problem {
  // A row that lacks a column of the template is of no use.
  if (reading.prompt && !problem.unusable && shownBy(reading).some((name) => name !== "question"))
    renderTemplate(reading.prompt.template, problem);
  if (problem.unusable || !reading.onUnread) return problem;
  for (const key of cells.unread.values())
    if ((cells.source.row[key] ?? "") !== "") reading.onUnread(key, true, problem);
  for (const key of unreadKeys) reading.onUnread(key, false, problem);
  return problem;
}
