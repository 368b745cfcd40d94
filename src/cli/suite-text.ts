/** A suite's result as text for people. */

import { notesOn, tallyRows, troublesOf, verdictOf } from "../report/suite/view.js";
import { oneLine } from "../support/errors.js";
import { faultsOf } from "../tasks/suite/checks.js";
import type { SuiteResult } from "../tasks/suite/results.js";
import { groupTable, shown } from "./analysis-text.js";

const MOST_CASES = 20;

export function suiteText(result: SuiteResult, out: string): string {
  const troubles = troublesOf(result);
  const listed = troubles
    .slice(0, MOST_CASES)
    .flatMap(({ result: each, standing }) => [
      `${standing}: ${shown(each.name)}`,
      ...faultsOf(each).map((fault) => `  ${oneLine(fault).slice(0, 400)}`),
    ]);
  if (troubles.length > MOST_CASES) listed.push(`… and ${troubles.length - MOST_CASES} more, which --json lists.`);
  const [heading, ...rows] = tallyRows(result, shown);
  return [
    listed.join("\n"),
    groupTable(heading!, rows),
    [...notesOn(result, shown), `Samples, junit.xml and report.md: ${out}`].join("\n"),
    verdictOf(result),
  ]
    .filter(Boolean)
    .join("\n\n");
}
