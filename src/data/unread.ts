/** Says what a source's rows hold that the model is not sent, and what it is sent unasked. */
import { PAIR_NAMES } from "./columns.js";
import type { Problem } from "./problem.js";
import { columnsIn, renderTemplate } from "./prompt.js";

/** How many of a column's values are looked for in their prompts. */
const SAMPLE = 20;
const MOST_NAMED = 12;
/** A column on one reply of a pair, such as its score, is no part of the question. */
const OF_A_SIDE = /chosen|rejected/i;

function textsIn(value: unknown): string[] {
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(textsIn) : [String(value ?? "")];
}

const squeezed = (texts: string[]) => texts.join("").replace(/\s/g, "");

function listed(names: readonly string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return (
    names
      .slice(0, MOST_NAMED)
      .map((name) => JSON.stringify(name))
      .join(", ") + more
  );
}

export class Unread {
  readonly #columns = new Map<string, Problem[]>();
  readonly #keys = new Map<string, Problem[]>();

  readonly add = (name: string, isColumn: boolean, problem: Problem): void => {
    const found = isColumn ? this.#columns : this.#keys;
    const problems = found.get(name) ?? [];
    if (problems.length < SAMPLE) found.set(name, [...problems, problem]);
  };

  /** `read` gives a problem as its task has it, which may send more of the row. */
  notes(template: string, read: (problem: Problem) => Problem): string[] {
    const isSent = (name: string, written: Problem) => {
      const problem = read(written);
      const { history, since, turns, writtenAnswer, detail } = problem;
      const sent = squeezed(textsIn([history, renderTemplate(template, problem), since, turns, writtenAnswer, detail]));
      return textsIn(problem.row[name]).every((text) => sent.includes(squeezed([text])));
    };
    const named = ["id", ...columnsIn(template).flatMap((path) => [path, path.split(".")[0]])];
    const unsent = [...this.#columns].filter(
      ([name, problems]) => !named.includes(name.trim().toLowerCase()) && !problems.every((each) => isSent(name, each)),
    );
    const rejected = unsent.find(
      ([name, [row]]) => !row!.sides && PAIR_NAMES.rejected.flat().includes(name.trim().toLowerCase()),
    );
    const columns = unsent.filter(([name, [row]]) => name !== rejected?.[0] && !(row!.sides && OF_A_SIDE.test(name)));
    const notes: string[] = [];
    if (rejected)
      notes.push(
        `The column ${listed([rejected[0]])} is not used (${rejected[1][0]!.origin}). If the rows are preference pairs, dpo.data trains on both replies.`,
      );
    if (columns.length > 0) {
      const names = columns.map(([name]) => name);
      const [subject, pronoun] =
        names.length === 1 ? [`column ${listed(names)} is`, "it"] : [`columns ${listed(names)} are`, "one"];
      const { origin, sides } = columns[0]![1][0]!;
      notes.push(
        `The ${subject} not sent to the model (${origin}). If the question needs ${pronoun}, put it in ` +
          `prompt.template, as {{${names[0]}}}.${sides ? "" : " If it is the answer, set data.columns.answer."}`,
      );
    }
    const [first] = this.#keys.values();
    if (first)
      notes.push(
        `Messages have ${listed([...this.#keys.keys()])}, for which training has no use (${first[0]!.origin}).`,
      );
    return notes;
  }
}

/** A note on the columns that are sent with the question although the template does not name them. */
export function joinedNotes(template: string, problems: readonly Problem[]): string[] {
  const named = columnsIn(template);
  const problem = problems.find(({ joined }) => joined && !joined.columns.some((name) => named.includes(name)));
  if (!problem || !named.includes("question")) return [];
  const section = problem.sides ? "dpo" : "data";
  return [
    `The question is sent together with ${listed(problem.joined!.columns)} (${problem.origin}). To send it alone, set ${section}.columns.question.`,
  ];
}
