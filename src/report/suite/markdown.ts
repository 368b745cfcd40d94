/** A suite's result as Markdown. Text from a user or a model stands in code, so it is never a link, a tag or a mention. */

import { oneLine } from "../../support/errors.js";
import { largest } from "../../support/numbers.js";
import type { Sample } from "../../tasks/sample.js";
import { faultsOf } from "../../tasks/suite/checks.js";
import type { SuiteResult } from "../../tasks/suite/results.js";
import { notesOn, tallyRows, troublesOf, verdictOf } from "./view.js";

/** Tells our file from one of the user's. */
export const MARKDOWN_MARK = "<!-- Written by rl-train suite. -->";

/** These keep the page well under the 1 MiB of a job's summary on GitHub. */
const MOST_SHOWN = 50;
const MOST_CHARACTERS = 1000;

const cut = (text: string) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text);

/** More backticks than the text has in a row. */
function fenceFor(text: string, least: number): string {
  return "`".repeat(Math.max(least, 1 + largest((text.match(/`+/g) ?? []).map(({ length }) => length))));
}

function span(text: string): string {
  const line = cut(oneLine(text));
  const fence = fenceFor(line, 1);
  return line.includes("`") ? `${fence} ${line} ${fence}` : `${fence}${line}${fence}`;
}

function block(text: string): string {
  const fence = fenceFor(cut(text), 3);
  return `${fence}text\n${cut(text).replace(/[^\P{Cc}\r\n\t]/gu, "\uFFFD")}\n${fence}`;
}

function table([heading, ...rows]: string[][]): string {
  const line = (cells: string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [heading!, heading!.map(() => "---"), ...rows].map(line).join("\n");
}

const TITLES = { regressed: "Regressed", error: "Error", failed: "Failed", known: "Failed, as in the baseline" };

export function suiteMarkdown(suite: SuiteResult, samples: readonly Sample[]): string {
  const troubles = troublesOf(suite);
  const details = troubles.slice(0, MOST_SHOWN).flatMap(({ index, result, standing }) => {
    const { question, completion } = samples[index]!;
    const faults = faultsOf(result).map((fault) => `- ${span(fault)}`);
    const answer = completion === "" ? [] : ["Answer:", block(completion)];
    return [`## ${TITLES[standing]}: ${span(result.name)}`, faults.join("\n"), "Prompt:", block(question), ...answer];
  });
  const parts = [
    `# Suite ${span(suite.name)}`,
    `**${verdictOf(suite)}**`,
    table(tallyRows(suite, span).slice(0, MOST_SHOWN + 2)),
    ...notesOn(suite, span),
    ...details,
    ...(troubles.length > MOST_SHOWN ? [`\`suite.json\` has the other ${troubles.length - MOST_SHOWN}.`] : []),
    MARKDOWN_MARK,
  ];
  return `${parts.join("\n\n")}\n`;
}
