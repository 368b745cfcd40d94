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
const lessonOf = ({ since, turns, solution, answer, sides }: Problem) =>
  JSON.stringify([spoken(since), spoken(turns), solution ?? answer, ...Object.values(sides ?? {}).map(spoken)]);

export const rowsOf = ({ first, others }: Group) => [first, ...(others ?? [])];

function join(group: Group, row: Problem): void {
  group.others ??= [];
  group.others.push(row);
}

const byPlace = (a: Group, b: Group) => a.place - b.place;
const SPLITS = 3;

export class Splitter {
  /** The prompts of so many rows that training cannot do without them, such as a greeting. */
  readonly #common = new Set<number>();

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
        groups.set(place, this.#groupOf(row, text, place));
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
        join(group, row);
      }
    }
    return groups;
  }

  /**
   * Parts the groups into those that may be held out, in that order, and those that are always trained, as they have
   * nothing to test on. Rows that only begin alike are parted where they differ.
   */
  pool(groups: readonly Group[]): { open: Group[]; kept: Group[] } {
    const limit = mostSharing(groups);
    const counts = new Map<number, number>();
    for (const group of groups)
      if (group.others || group.first.earlier)
        for (const key of rowsOf(group).flatMap((row) => this.#promptKeys(row))) {
          counts.set(key, (counts.get(key) ?? 0) + 1);
          if (counts.get(key)! > limit) this.#common.add(key);
        }
    const parted = groups.flatMap((group) =>
      (group.others?.length ?? 0) < limit ? group : this.#parted(group, (row) => spoken(row.since).join("\n")),
    );
    const isOpen = ({ first }: Group) => this.isTestable(first);
    const [open, kept] = [parted.filter(isOpen), parted.filter((group) => !isOpen(group))];
    if (open.length >= SPLITS) return { open: open.sort(byPlace), kept };
    // With hardly another prompt in the data, only replies can be held out.
    const replies = parted.flatMap((group) => (isOpen(group) ? group : this.#parted(group, lessonOf)));
    return { open: replies.sort(byPlace), kept: [] };
  }

  isTestable(problem: Problem): boolean {
    return !problem.isUngraded && !this.isCommon(problem);
  }

  isCommon(problem: Problem): boolean {
    return this.#common.size > 0 && this.#common.has(this.#promptKey(problem));
  }

  /** The rows of `training` without any turn whose prompt is one that `heldOut` is tested on. */
  trainedRows(training: readonly Group[], heldOut: readonly Group[]): Problem[] {
    const rows = training.flatMap((group) => (group.others ? rowsOf(group) : group.first));
    const heldRows = heldOut.flatMap(rowsOf);
    if (![rows, heldRows].some((each) => each.some(({ earlier }) => earlier))) return rows;
    const held = new Set(heldRows.flatMap((row) => this.#promptKeys(row)).filter((key) => !this.#common.has(key)));
    return rows.flatMap((row) => {
      const isHeld = this.#promptKeys(row).map((key) => held.has(key));
      if (!isHeld.includes(true)) return row;
      this.findings.add(isHeld.at(-1) ? "overlap" : "shared_turn", row);
      return isHeld.at(-1) ? [] : { ...row, earlier: row.earlier!.filter((_, turn) => !isHeld[turn]) };
    });
  }

  /** Says of a row whether it has the prompt of one of `problems`. */
  askedIn(problems: readonly Problem[]): (row: Problem) => boolean {
    const keys = new Set(problems.map((problem) => this.#promptKey(problem)));
    return (row) => keys.size > 0 && keys.has(this.#promptKey(row));
  }

  /** The first of the problems with each prompt. */
  distinct(problems: readonly Problem[]): Problem[] {
    const seen = new Set<number>();
    return problems.filter((problem) => seen.size < seen.add(this.#promptKey(problem)).size);
  }

  #groupOf(first: Problem, text: string, place = rankOf("split", text)): Group {
    return { first, others: undefined, place, order: rankOf(this.seed, text) };
  }

  /** A group for each text that `by` gives of the rows. */
  #parted(group: Group, by: (row: Problem) => string): Group[] {
    const parts = new Map<string, Group>();
    for (const row of rowsOf(group)) {
      const text = this.identity.prompt(row) + by(row);
      const part = parts.get(text);
      if (part) join(part, row);
      else parts.set(text, this.#groupOf(row, text));
    }
    return [...parts.values()];
  }

  #promptKeys(row: Problem): number[] {
    return turnsOf(row).map((turn) => this.#promptKey(turn));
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
