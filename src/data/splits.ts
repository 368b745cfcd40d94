/**
 * Splits rows so that nothing which is held out is trained. Rows with one prompt stay together, and a conversation stays
 * whole. Where a row goes depends on its text alone, so reordering the file moves nothing between splits.
 */
import type { Message } from "../engine/text/message.js";
import { writeToolCalls } from "../engine/text/tool-calls.js";
import { streamWords } from "../support/random.js";
import { type Problem, turnsOf } from "./problem.js";
import type { Findings } from "./report.js";

/** How a task tells problems apart. */
export interface Identity {
  /** All that the model is shown up to the question. */
  prompt(problem: Problem): string;
  /** What two problems with one prompt must agree on. */
  outcome(problem: Problem): string | null;
}

/** The rows that have one prompt. `place` orders the groups for the split, and `order` for training. */
export interface Group {
  first: Problem;
  others: Problem[] | undefined;
  place: number;
  order: number;
}

export const spoken = (messages: readonly Message[] = []) =>
  messages.map(({ role, content, tool_calls = [] }) => `${role}: ${writeToolCalls(content, tool_calls)}`);

/** The first 53 bits of a text's hash. */
function rankOf(stream: string | number, text: string): number {
  const [high, low] = streamWords(["data", stream, text]);
  return high * 2 ** 21 + (low >>> 11);
}

/** What a problem's reply teaches. */
const lessonOf = ({ since, turns, solution, answer }: Problem) =>
  JSON.stringify([spoken(since), spoken(turns), solution ?? answer]);

export const rowsOf = ({ first, others }: Group) => [first, ...(others ?? [])];

export class Splitter {
  /** The prompts of so many rows that no split can do without them, such as a greeting. */
  readonly common: Problem[] = [];

  constructor(
    readonly identity: Identity,
    readonly seed: number,
    readonly findings: Findings,
  ) {}

  /** The usable rows of a source, by their place. Repeats are left out. */
  grouped(rows: readonly Problem[]): Map<number, Group> {
    const groups = new Map<number, Group>();
    const lessons = new Set<number>();
    const taughtLater = new Set(rows.flatMap(({ earlier = [] }) => earlier.map((turn) => this.#lessonKey(turn))));
    for (const row of rows) {
      if (taughtLater.size > 0 && taughtLater.has(this.#lessonKey(row))) {
        this.findings.add("continued", row);
        continue;
      }
      const text = this.identity.prompt(row);
      const place = rankOf("split", text);
      const group = groups.get(place);
      if (!group) {
        groups.set(place, { first: row, others: undefined, place, order: rankOf(this.seed, text) });
        continue;
      }
      if (!group.others) lessons.add(this.#lessonKey(group.first));
      const lesson = this.#lessonKey(row);
      const agrees = this.identity.outcome(row) === this.identity.outcome(group.first);
      // A prompt has many good replies, and tools may give other results, but a question has one answer.
      if (!agrees && !(row.isReply || row.turns || row.since)) this.findings.add("conflicting_duplicate", row);
      else if (lessons.has(lesson) || (row.solution === null && !row.turns)) this.findings.add("duplicate", row);
      else {
        lessons.add(lesson);
        group.others ??= [];
        group.others.push(row);
      }
    }
    return groups;
  }

  /** In the order in which they are held out. Each row of a common prompt is a group of its own. */
  pool(groups: readonly Group[]): Group[] {
    const limit = mostSharing(groups);
    return groups
      .flatMap((group) => {
        if ((group.others?.length ?? 0) < limit) return group;
        this.common.push(group.first);
        return rowsOf(group).map((first) => {
          const text = this.identity.prompt(first) + lessonOf(first);
          return { first, others: undefined, place: rankOf("split", text), order: rankOf(this.seed, text) };
        });
      })
      .sort((a, b) => a.place - b.place);
  }

  /** The rows of `training` without any turn whose prompt is one of `heldOut`'s, unless that prompt is common. */
  trainedRows(training: readonly Group[], heldOut: readonly Group[]): Problem[] {
    const all = [...training, ...heldOut];
    if (!all.some(({ first }) => first.earlier) && !all.some(({ others }) => others?.some(({ earlier }) => earlier)))
      return training.flatMap((group) => (group.others ? rowsOf(group) : group.first));
    const rows = training.flatMap(rowsOf);
    const keys = rows.map((row) => turnsOf(row).map((turn) => this.#promptKey(turn)));
    const held = heldOut.flatMap(rowsOf).flatMap((row) => turnsOf(row).map((turn) => this.#promptKey(turn)));
    const counts = new Map(held.map((key) => [key, 0]));
    for (const key of [...held, ...keys.flat()]) if (counts.has(key)) counts.set(key, counts.get(key)! + 1);
    const limit = mostSharing(all);
    const isHeldOut = (key: number) => counts.has(key) && counts.get(key)! <= limit;
    return rows.flatMap((row, i) => {
      const own = keys[i]!;
      if (!own.some(isHeldOut)) return row;
      this.findings.add(isHeldOut(own.at(-1)!) ? "overlap" : "shared_turn", row);
      return isHeldOut(own.at(-1)!)
        ? []
        : { ...row, earlier: row.earlier!.filter((_, turn) => !isHeldOut(own[turn]!)) };
    });
  }

  /** The first of the problems with each prompt. */
  distinct(problems: readonly Problem[]): Problem[] {
    const seen = new Set<number>();
    return problems.filter((problem) => seen.size < seen.add(this.#promptKey(problem)).size);
  }

  #promptKey(problem: Problem): number {
    return rankOf("prompt", [this.identity.prompt(problem), ...spoken(problem.since)].join("\n"));
  }

  #lessonKey(problem: Problem): number {
    return rankOf("lesson", this.identity.prompt(problem) + lessonOf(problem));
  }
}

/** The most rows that may share a prompt which is held out: a tenth of all, or a few. */
function mostSharing(groups: readonly Group[]): number {
  return Math.max(4, groups.reduce((rows, { others }) => rows + 1 + (others?.length ?? 0), 0) / 10);
}
