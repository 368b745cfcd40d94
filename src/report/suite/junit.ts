/** A suite's result as JUnit XML, in the form that Jenkins, GitLab and GitHub's actions read. */
import type { Sample } from "../../tasks/sample.js";
import { faultsOf } from "../../tasks/suite/checks.js";
import type { SuiteResult } from "../../tasks/suite/results.js";
import { clipped } from "../clip.js";
import { troublesOf } from "./view.js";

/** Tells our file from another program's. */
export const JUNIT_MARK = "<!-- Written by rl-train suite. -->";

/** XML 1.0 has no way to write these, not even as references. */
const UNWRITABLE = /[^\t\n\r\u0020-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu;

function escaped(text: string, special = /[&<>\r]/g): string {
  return text.replace(UNWRITABLE, "\uFFFD").replace(special, (character) => `&#${character.charCodeAt(0)};`);
}

/** `content` is XML already. */
function element(name: string, attributes: Record<string, string | number>, content = ""): string {
  const written = Object.entries(attributes).map(([key, value]) => ` ${key}="${escaped(`${value}`, /[&<>"\t\n\r]/g)}"`);
  return `<${name}${written.join("")}${content === "" ? "/>" : `>${content}</${name}>`}`;
}

/** A test for each case. A fall of the mean score, which no one case shows, is one more that fails. */
export function junitXml(suite: SuiteResult, samples: readonly Sample[]): string {
  const faults = new Map(
    troublesOf(suite).map(({ index, result, standing }) => {
      const { question, completion } = samples[index]!;
      const message = clipped(faultsOf(result).join("; "));
      const detail = escaped(`${message}\n\nPrompt:\n${clipped(question)}\n\nAnswer:\n${clipped(completion)}`);
      return [index, element(standing === "error" ? "error" : "failure", { type: standing, message }, detail)];
    }),
  );
  const test = (name: string, fault?: string) => element("testcase", { classname: suite.name, name }, fault);
  const drops = suite.objections.filter(({ kind }) => kind === "score_drop");
  const tests = [
    ...suite.cases.map(({ name }, index) => test(name, faults.get(index))),
    ...drops.map(({ message }) => test("(mean score)", element("failure", { type: "regressed", message }))),
  ];
  const totals = {
    name: suite.name,
    tests: tests.length,
    failures: suite.failed + drops.length,
    errors: suite.errors,
    time: suite.seconds.toFixed(3),
  };
  const inner = element("testsuite", { ...totals, skipped: 0 }, `\n    ${tests.join("\n    ")}\n  `);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${JUNIT_MARK}\n${element("testsuites", totals, `\n  ${inner}\n`)}\n`;
}
