/**
 * Reads a row as a preference pair. Each layout becomes two whole conversations, and the prompt is what they have in
 * common. The pair is the problem that its prompt poses, with the chosen reply as its answer.
 */
import { isToolTurn, type Message } from "../engine/text/message.js";
import { Cells, NAMES, PAIR_NAMES } from "./columns.js";
import { conversationOf, listOf, problemsIn } from "./conversation.js";
import { parseJson } from "./json-value.js";
import { checked, noProblem, PYTHON_MESSAGES, type Reading, toolsOf } from "./layouts.js";
import { isMessage, isPadded, messageListIn, roleOf } from "./messages.js";
import { type Problem, SIDES, type SourceRow } from "./problem.js";
import { historyOf, questionOf, shownBy, systemOf } from "./question.js";
import { missingColumn, textOf, UnusableRow } from "./row.js";
import type { PairColumns } from "./settings.js";
import { spoken } from "./splits.js";
import { writtenConversation, writtenTurns } from "./written-turns.js";

/** What a cell holds: messages, or text. */
type Written = unknown[] | string;

const SECTION = "dpo.columns";
/** Where a prompt that two texts begin with may end, from the likeliest: at a line's end, a sentence's, or a word's. */
const PROMPT_ENDS = [/^.*\S\s*\n/s, /^.*[.?!]\s/s, /^.*[。？！]/s, /^.*\S\s/s];

function writtenIn(cell: unknown, where: string): Written {
  const value = typeof cell === "string" && /^\s*\{/.test(cell) ? (parseJson(cell)?.value ?? cell) : cell;
  if (isMessage(value)) return [value];
  if (typeof cell === "string")
    return messageListIn(cell) ?? (PYTHON_MESSAGES.test(cell) ? listOf(cell, where) : textOf(cell) ? cell : "");
  if (!Array.isArray(cell)) return textOf(cell) ?? "";
  return cell.length === 0 ? "" : cell.some(roleOf) ? cell : JSON.stringify(cell);
}

const asReply = (side: Written) => (typeof side === "string" ? [{ role: "assistant", content: side }] : side);
const isSame = (a: Message, b: Message | undefined) => b !== undefined && spoken([a])[0] === spoken([b])[0];
const contentOf = (item: unknown) => textOf(Object(item).content ?? Object(item).value);

/** The start of two texts that is their prompt, if they have one. */
function commonPrompt(a: string, b: string): string | undefined {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return PROMPT_ENDS.map((end) => end.exec(a.slice(0, length))?.[0]).find(Boolean);
}

class PairReader {
  readonly cells: Cells;
  readonly #names: string[];
  readonly #sides: Written[];
  #joined: Problem["joined"];

  constructor(
    readonly source: SourceRow,
    readonly id: string,
    readonly reading: Reading,
    columns: Partial<PairColumns>,
  ) {
    this.cells = new Cells(source, columns, SECTION);
    this.#names = SIDES.map((side) => {
      const name = this.cells.find(side, PAIR_NAMES[side]);
      if (name === undefined)
        throw missingColumn(source, side, `Set ${SECTION}.${side} to the ${side} reply's column.`);
      return name;
    });
    this.#sides = this.#names.map((name) => writtenIn(this.cells.read(name), this.#where(name)));
  }

  read(): Problem {
    const { source, id, cells, reading } = this;
    const [first, second] = this.#sides;
    if (first === "" || second === "") return noProblem(source, id, { kind: "empty_side" });
    if (typeof first === "string" && textOf(first) === textOf(second))
      return noProblem(source, id, { kind: "same_sides" });
    const lists = this.#conversations();
    const [chosen, rejected] = lists.map((list, i) => conversationOf(list, this.#where(this.#names[i])).messages) as [
      Message[],
      Message[],
    ];
    const at = chosen.findIndex((message, i) => !isSame(message, rejected[i]));
    if (at < 0) return noProblem(source, id, { kind: chosen.length < rejected.length ? "empty_side" : "same_sides" });
    const prompt = chosen.slice(0, at);
    const isReply = (turn: Message) => turn.role === "assistant" && (turn.content !== "" || isToolTurn(turn));
    const turns = [chosen, rejected].map((messages) => messages.slice(at));
    const isOut = turns.some(([turn]) => turn && turn.role !== "assistant") || prompt.at(-1)?.role === "assistant";
    if (isOut || !prompt.some(({ role }) => role === "user")) {
      throw new UnusableRow(
        `${source.origin}: "${this.#names.join('" and "')}" part at message ${at + 1}, which is no reply to a prompt ` +
          "that both have. Give both the same messages up to the reply.",
      );
    }
    if (!turns.every(([turn]) => turn && isReply(turn))) return noProblem(source, id, { kind: "empty_side" });
    if (prompt[0]!.role !== "system") prompt.unshift(...this.#system());
    const messages = [...prompt, chosen[at]!];
    const { reply, ...asked } = problemsIn({ messages, unwanted: new Set(), unread: new Set() }, "data").at(-1)!;
    const [better, worse] = turns.map((all) => all.slice(0, all.findLastIndex(isReply) + 1));
    return {
      id,
      ...asked,
      ...(this.#joined && { joined: this.#joined }),
      ...toolsOf(cells, reading, [...chosen, ...rejected].some(isToolTurn), lists.some(isPadded)),
      answer: reply,
      writtenAnswer: reply,
      solution: reply,
      isReply: true,
      sides: { chosen: better!, rejected: worse! },
      origin: source.origin,
    };
  }

  #where(name: string | undefined): string {
    return `${this.source.origin}: "${name}"`;
  }

  /** A column's system message may have its marks around it, as the prompt has. */
  #system(): Message[] {
    return systemOf(this.cells, this.reading).map((message) => {
      const [only, other] = writtenTurns(message.content) ?? [];
      return only?.role === "system" && !other ? only : message;
    });
  }

  #conversations(): unknown[][] {
    const { cells } = this;
    const whole = this.#sides.map((side) => this.#whole(side));
    if (whole.every((list) => list !== undefined)) {
      // Such rows often have the prompt, or the chosen conversation, once more.
      for (const name of [cells.named("question"), ...cells.free(NAMES.question[1]!)]) cells.read(name);
      return whole;
    }
    const name = cells.find("question", NAMES.question);
    const isInTemplate = shownBy(this.reading).length > 0 && !shownBy(this.reading).includes("question");
    if (name === undefined && !isInTemplate) return this.#withoutPrompt();
    const answered = this.#answering(name);
    return this.#sides.map((side, i) => whole[i] ?? answered(side));
  }

  /** A side that has its prompt in it, as messages. A reply to a prompt that asks for a dialogue only looks like one. */
  #whole(side: Written): unknown[] | undefined {
    const prompt = this.cells.peek(this.cells.named("question")?.toLowerCase() ?? "prompt");
    if (typeof side === "string") {
      const start = typeof prompt === "string" ? textOf(prompt) : null;
      return start === null || textOf(side)!.includes(start) ? writtenConversation(side) : undefined;
    }
    const [opening] = messageListIn(prompt) ?? [];
    const hasPrompt = !opening || side.some((item) => contentOf(item) === contentOf(opening));
    return roleOf(side[0]) !== "assistant" && hasPrompt ? side : undefined;
  }

  /** Gives the whole conversation of a side that follows the prompt in column `name`. */
  #answering(name: string | undefined): (side: Written) => unknown[] {
    const { cells, reading } = this;
    const prompt = writtenIn(cells.read(name), this.#where(name));
    if (typeof prompt !== "string") {
      // A conversation that serves SFT too ends with the chosen reply.
      const isAnswered = contentOf(prompt.at(-1)) === contentOf(asReply(this.#sides[0]!)[0]);
      const asked = isAnswered && roleOf(prompt.at(-1)) === "assistant" ? prompt.slice(0, -1) : prompt;
      return (side) => [...asked, ...asReply(side)];
    }
    const turns = writtenConversation(prompt);
    if (turns) {
      const isOpen = turns.at(-1)!.role === "assistant";
      return (side) =>
        isOpen && typeof side === "string"
          ? writtenConversation(prompt + side)!
          : [...turns.filter(({ content }) => content !== ""), ...asReply(side)];
    }
    const { question, joined } = questionOf(cells, name, { ...reading, use: undefined });
    this.#joined = joined;
    const history = historyOf(cells, reading);
    return (side) => [...history, { role: "user", content: question }, ...asReply(side)];
  }

  #withoutPrompt(): unknown[][] {
    const [first, second] = this.#sides;
    const isText = typeof first === "string" && typeof second === "string";
    if (!isText && this.#sides.every((side) => asReply(side).length > 1)) return this.#sides.map(asReply);
    const prompt = isText && commonPrompt(first, second);
    if (!prompt) {
      const advice = `Set ${SECTION}.question to the prompt's column, or begin both replies with the prompt.`;
      throw missingColumn(this.source, "prompt", advice);
    }
    return [first, second].map((text) => [{ role: "user", content: prompt }, ...asReply(text.slice(prompt.length))]);
  }
}

export function isPair(source: SourceRow, columns: Partial<PairColumns>): boolean {
  const cells = new Cells(source, columns);
  const has = (name: string) => cells.peek(name.toLowerCase()) !== undefined;
  return SIDES.every((side) => [cells.named(side) ?? PAIR_NAMES[side].flat()].flat().some(has));
}

/** The pair in a row. It is `unusable` if a side is empty, or both are the same. */
export function pairOf(source: SourceRow, id: string, reading: Reading, columns: Partial<PairColumns>): Problem {
  const reader = new PairReader(source, id, reading, columns);
  return checked(reader.read(), reader.cells, reading);
}
