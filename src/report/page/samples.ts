/** The sample browser: each test problem with every policy's reply, a page at a time. */
import type { Tested, TestProblem, TestReply, Tests } from "./data.js";
import { button, type Child, element, muted, section, tagged } from "./dom.js";
import { redraw } from "./live.js";
import { choicesIn, folded, problemsMatching, replyFacts, type SampleFilter } from "./sample-filter.js";
import { completionView, verdictViews } from "./turns.js";

const PAGE_SIZE = 5;
const FILTER_LISTS = [
  ["model", "Model"],
  ["outcome", "Outcome"],
  ["category", "Error"],
  ["level", "Difficulty"],
] as const;

const chosenFilter: SampleFilter = { phrase: "", model: "", outcome: "", category: "", level: "" };
/** The place of the first problem in view among all of them, so that it stays if an update lets more match. */
let firstInView = 0;

function markedText({ completion, error }: TestReply): Child[] {
  if (!error?.falseStep) return [completion];
  const { start, end } = error.falseStep;
  return [completion.slice(0, start), element("mark", "", completion.slice(start, end)), completion.slice(end)];
}

function replyView(reply: TestReply, { policy, name }: Tested): HTMLElement {
  const { correct, error, verdicts } = reply;
  const verdict = correct
    ? element("span", "pill good", "right")
    : error && element("span", "pill bad", error.category);
  return element(
    "div",
    "reply stack",
    element("div", "row", element("h3", `policy ${policy}`, name), verdict),
    error && element("p", "evidence muted", error.evidence),
    completionView(reply.completion, reply.turns, markedText(reply)),
    ...verdictViews(verdicts),
    muted(replyFacts(reply)),
  );
}

/** The heading and the question of a problem. */
export function problemHeading(title: string, question: string, answer: string | null, ...extra: Child[]): HTMLElement {
  return element(
    "div",
    "",
    element("div", "row", element("h3", "", title), ...extra),
    element("p", "text", question),
    answer !== null && element("p", "text muted", `Answer: ${answer}`),
  );
}

function solutionView(solution: string): HTMLElement {
  const phrase = folded(chosenFilter.phrase);
  const isFound = phrase !== "" && folded(solution).includes(phrase);
  const summary = element("summary", "muted", `Reference solution${isFound ? ", which has the searched text" : ""}`);
  return element("details", "", summary, element("pre", "", solution));
}

function problemView({ id, question, answer, solution, level, replies }: TestProblem, policies: readonly Tested[]) {
  const view = element(
    "article",
    "card stack",
    problemHeading(id, question, answer, level && element("span", "pill muted", level)),
    element(
      "div",
      "grid fit",
      ...replies.map((reply, i) => tagged(policies[i]!.policy, replyView(reply, policies[i]!))),
    ),
    solution && solutionView(solution),
  );
  // A false step may lie far down a long reply. One that was in the page already stays where the reader has put it.
  requestAnimationFrame(() => {
    for (const mark of view.querySelectorAll("mark")) {
      const box = mark.parentElement!;
      box.scrollTop = mark.offsetTop - box.clientHeight / 2;
    }
  });
  return tagged(id, view);
}

function filterControls(tests: Tests): Child[] {
  const control = <Made extends HTMLElement>(field: keyof SampleFilter, ariaLabel: string, made: Made) => {
    const oninput = ({ target }: Event) => {
      [chosenFilter[field], firstInView] = [(target as HTMLInputElement).value, 0];
      redraw();
    };
    return tagged(field, Object.assign(made, { ariaLabel, value: chosenFilter[field], oninput }));
  };
  const option = (value: string, text: string) => tagged(value, Object.assign(element("option", "", text), { value }));
  const choices = choicesIn(tests);
  const lists = FILTER_LISTS.map(([field, label]) => {
    // A stage that trains for longer takes its test away.
    if (!choices[field].includes(chosenFilter[field])) chosenFilter[field] = "";
    const options = [option("", `Any ${label.toLowerCase()}`), ...choices[field].map((each) => option(each, each))];
    return options.length > 1 && control(field, label, element("select", "", ...options));
  });
  const search = Object.assign(element("input", ""), { type: "search", placeholder: "Search problems and replies" });
  return [control("phrase", "Search", search), ...lists];
}

export function samplesSection(tests: Tests): HTMLElement {
  const { policies, problems, total } = tests;
  const filters = filterControls(tests);
  const found = problemsMatching(tests, chosenFilter);
  const later = new Set(problems.slice(firstInView));
  const first = Math.max(
    0,
    found.findIndex((problem) => later.has(problem)),
  );
  const shown = found.slice(first, first + PAGE_SIZE);
  const turn = (text: string, to: TestProblem | undefined) => {
    const go = () => {
      firstInView = problems.indexOf(to!);
      redraw();
    };
    return Object.assign(button(text, go), { disabled: !to });
  };
  const count = shown.length > 0 ? `${first + 1}–${first + shown.length} of ${found.length}` : "No problem matches";
  const controls = element(
    "div",
    "controls",
    ...filters,
    turn("Previous", first > 0 ? found[Math.max(0, first - PAGE_SIZE)] : undefined),
    turn("Next", found[first + PAGE_SIZE]),
    Object.assign(muted(count), { role: "status" }),
  );
  const list = element("div", "stack", ...shown.map((problem) => problemView(problem, policies)));
  const isMath = "calculation" in policies[0]!.analysis.errors;
  const marked = isMath ? ", with the first false equation marked" : "";
  const cut =
    problems.length < total ? `; the first ${problems.length} of ${total} are here, and all are in samples.jsonl` : "";
  return section("Samples", `greedy replies to the test problems${marked}${cut}`, controls, list);
}
