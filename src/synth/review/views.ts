/** Where a move leads among the problems that a filter lets through, and what the page is sent for that place. */
import { STATUSES, type Standing } from "../../data/review-terms.js";
import { meanScore, PASS, reaches, standingOf } from "../quality.js";
import type { Snapshot } from "./files.js";
import type { Filter, Move, View } from "./page/view.js";
import type { ReviewedProblem, ReviewRow } from "./rows.js";

const LISTED = 7;
const EXCERPT = 160;

const folded = (text: string) => text.normalize().toLowerCase().replace(/\s+/g, " ");

/** Words, and phrases in double quotes. */
const termsOf = (search: string) =>
  Array.from(folded(search).matchAll(/"([^"]+)"?|[^\s"]+/g), ([word, phrase]) => phrase ?? word);

/** A file's texts are folded at its first search, and kept while its rows are. */
const searchable = new WeakMap<readonly ReviewRow[], string[]>();

function textsOf(rows: readonly ReviewRow[]): string[] {
  const texts =
    searchable.get(rows) ??
    rows.map(({ problem: { id, topic, question, solution, answer, columns } }) =>
      folded([id, topic, question, solution, answer, ...columns.map(([, text]) => text)].join(" ")),
    );
  searchable.set(rows, texts);
  return texts;
}

/** The numbers of the problems that have every term, in what the page shows of them or in their comment. */
function search({ rows, problems }: Snapshot, terms: readonly string[]): number[] {
  const all = problems.map((_, i) => i + 1);
  if (terms.length === 0) return all;
  const texts = textsOf(rows);
  return all.filter((number) => {
    const comment = problems[number - 1]!.verdict?.comment;
    return terms.every((term) => texts[number - 1]!.includes(term) || (comment && folded(comment).includes(term)));
  });
}

/** The number of the problem that `move` leads to. Undefined if it leads past the last. */
function destination(problems: readonly ReviewedProblem[], matches: readonly number[], move: Move, filter: Filter) {
  const { to, key } = move;
  const at = (number: number) => problems[number - 1]!;
  const asked = Math.max(0, Math.min(move.number, problems.length));
  // Rows may have been added or removed above the problem.
  const from = !key || problems[asked - 1]?.key === key ? asked : problems.findIndex((p) => p.key === key) + 1 || asked;
  const after = (numbers: readonly number[]) => numbers.find((number) => number > from);
  const isDecided = filter.standing !== "all" && filter.standing !== "unreviewed";
  if (to === "end") return undefined;
  if (to === "here") return Math.max(1, from);
  if (to === "next" || (to === "onward" && isDecided)) return after(matches);
  if (to === "previous" && key) return matches.findLast((number) => number < from) ?? from;
  if (to === "previous") return matches.findLast((number) => number <= from) ?? matches.at(-1);
  if (to === "found") {
    const wanted = filter.search.trim();
    if (wanted === "" && filter.standing === "all") return Math.max(1, from);
    return matches.find((number) => at(number).id === wanted) ?? matches[0];
  }
  const unreviewed = matches.filter((number) => standingOf(at(number)) === "unreviewed");
  return after(unreviewed) ?? unreviewed[0];
}

export function viewOf(snapshot: Snapshot, move: Move, filter: Filter): Omit<View, "file"> {
  const { problems } = snapshot;
  const standingAt = (number: number) => standingOf(problems[number - 1]!);
  const found = search(snapshot, termsOf(filter.search));
  const counts = Object.fromEntries([...STATUSES, "unreviewed"].map((each) => [each, 0])) as Record<Standing, number>;
  for (const number of found) counts[standingAt(number)]++;
  const matches = filter.standing === "all" ? found : found.filter((number) => standingAt(number) === filter.standing);
  const reached = destination(problems, matches, move, filter);
  const number = reached ?? Math.min(move.number, problems.length);
  const problem = reached === undefined ? null : problems[reached - 1]!;
  const score = meanScore(problem?.judge ?? null);
  const above = matches.findLastIndex((each) => each < number) + 1;
  const first = Math.max(0, Math.min(above - (LISTED >> 1), matches.length - LISTED));
  const { topics: _, ...quality } = snapshot.quality;
  return {
    number,
    problem,
    judged: score === null ? null : { score, passes: reaches(score, PASS) },
    counts: { ...counts, all: found.length },
    rank: problem && matches[above] === number ? above + 1 : null,
    nearby: matches.slice(first, first + LISTED).map((each) => {
      const { id, question } = problems[each - 1]!;
      return { number: each, id, standing: standingAt(each), excerpt: question.slice(0, EXCERPT) };
    }),
    quality,
  };
}
