/** A suite's own files. */
import { jsonText } from "../../support/files.js";
import { masked } from "../../support/masking.js";
import type { Output } from "../../support/own-files.js";
import type { Sample } from "../../tasks/sample.js";
import type { SuiteResult } from "../../tasks/suite/results.js";
import { JUNIT_MARK, junitXml } from "./junit.js";
import { MARKDOWN_MARK, suiteMarkdown } from "./markdown.js";

export const SUITE: Output = {
  maker: "suite",
  marks: { "suite.json": '"objections":', "junit.xml": JUNIT_MARK, "report.md": MARKDOWN_MARK },
};

/** The text of each. Keys are masked first, as escaping or cutting could hide one from the masking. */
export function suiteFiles(given: SuiteResult, all: readonly Sample[]): Record<string, string> {
  const [result, samples] = [masked(given), masked(all)];
  return {
    "junit.xml": junitXml(result, samples),
    "report.md": suiteMarkdown(result, samples),
    "suite.json": jsonText(result),
  };
}
