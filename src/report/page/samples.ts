/** The sample browser: each test problem with every policy's reply, a page at a time. */
import type { Tested, TestProblem, TestReply, Tests } from "./data.js";
import { button, type Child, element, muted, numberText, section } from "./dom.js";
import { completionView } from "./turns.js";

const PAGE_SIZE = 5;

function markedText({ completion, error }: TestReply): Child[] {
  if (!error?.falseStep) return [completion];
  const { start, end } = error.falseStep;
  return [completion.slice(0, start), element("mark", "", completion.slice(start, end)), completion.slice(end)];
}

const textsOf = ({ completion, turns }: TestReply) => turns?.map(({ text }) => text) ?? [completion];

function replyView(reply: TestReply, { policy, name }: Tested): HTMLElement {
  const { correct, error, predicted, reward, tokens, verdicts = [] } = reply;
  const verdict = correct
    ? element("span", "pill good", "right")
    : error && element("span", "pill bad", error.category);
  const facts = [
    predicted !== null && predicted.length <= 20 && `answers ${predicted}`,
    tokens !== null && `${tokens} tokens`,
    `reward ${numberText(reward)}`,
  ];
  return element(
    "div",
    "reply stack",
    element("div", "row", element("h3", `policy ${policy}`, name), verdict),
    error && element("p", "evidence muted", error.evidence),
    completionView(reply.completion, reply.turns, markedText(reply)),
    ...verdicts.map(({ headline, reasons }) =>
      element("div", "verdict", element("strong", "", headline), element("p", "text muted", reasons)),
    ),
    muted(facts.filter(Boolean).join(" · ")),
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

function problemView({ id, question, answer, solution, level, replies }: TestProblem, policies: readonly Tested[]) {
  return element(
    "article",
    "card stack",
    problemHeading(id, question, answer, level && element("span", "pill muted", level)),
    element("div", "grid fit", ...replies.map((reply, i) => replyView(reply, policies[i]!))),
    solution && element("details", "", element("summary", "muted", "Reference solution"), element("pre", "", solution)),
  );
}

/** A drop-down list whose choices stand for values. */
function choice<Value>(label: string, choices: readonly (readonly [string, Value])[]) {
  const list = element("select", "", ...choices.map(([text]) => element("option", "", text)));
  list.ariaLabel = label;
  return { list: choices.length > 1 && list, chosen: () => choices[list.selectedIndex]![1] };
}

/** Tests a reply, given the reply of the policy before. */
type ReplyFilter = (reply: TestReply, earlier: TestReply | undefined) => boolean;

function outcomesOf({ policies, problems }: Tests): [string, ReplyFilter][] {
  const replies = problems.flatMap((problem) => problem.replies);
  const categories = [...new Set(replies.flatMap(({ error }) => error?.category ?? []))].sort();
  const graded: [string, ReplyFilter][] = [
    ["Right", ({ correct }) => correct === true],
    ["Wrong", ({ correct }) => correct === false],
    ...categories.map((name): [string, ReplyFilter] => [`Wrong: ${name}`, ({ error }) => error?.category === name]),
  ];
  if (policies.length > 1) {
    graded.push(
      ["Fixed by its stage", ({ correct }, earlier) => correct === true && earlier?.correct === false],
      ["Broken by its stage", ({ correct }, earlier) => correct === false && earlier?.correct === true],
    );
  }
  return [["Any outcome", () => true], ...(replies.some(({ correct }) => correct !== null) ? graded : [])];
}

export function samplesSection(tests: Tests): HTMLElement {
  const { policies, problems, total } = tests;
  const search = Object.assign(element("input", ""), {
    type: "search",
    placeholder: "Search questions and replies",
    ariaLabel: "Search",
  });
  const each = policies.length > 1 ? policies.map(({ name }, i) => [name, [i]] as const) : [];
  const model = choice<readonly number[]>("Model", [["Any model", [...policies.keys()]], ...each]);
  const outcome = choice("Outcome", outcomesOf(tests));
  const levels = Object.keys(policies[0]!.analysis.difficulty ?? {});
  const level = choice<string | null>("Difficulty", [
    ["Any difficulty", null],
    ...levels.map((name) => [name, name] as const),
  ]);

  const list = element("div", "stack");
  const count = Object.assign(muted(""), { role: "status" });
  const [back, next] = [
    button("Previous", () => show(first - PAGE_SIZE)),
    button("Next", () => show(first + PAGE_SIZE)),
  ];
  let [found, first] = [problems, 0];

  function show(from: number): void {
    first = from;
    const shown = found.slice(first, first + PAGE_SIZE);
    list.replaceChildren(...shown.map((problem) => problemView(problem, policies)));
    // A false step may lie far down a long reply.
    requestAnimationFrame(() => {
      for (const mark of list.querySelectorAll("mark")) {
        const box = mark.parentElement!;
        box.scrollTop = mark.offsetTop - box.clientHeight / 2;
      }
    });
    count.textContent =
      shown.length > 0 ? `${first + 1}–${first + shown.length} of ${found.length}` : "No problem matches";
    [back.disabled, next.disabled] = [first === 0, first + PAGE_SIZE >= found.length];
  }

  function matches({ id, question, level: itsLevel, replies }: TestProblem): boolean {
    const phrase = search.value.trim().toLowerCase();
    const has = (text: string) => text.toLowerCase().includes(phrase);
    const passing = model.chosen().filter((i) => outcome.chosen()(replies[i]!, replies[i - 1]));
    return (
      (level.chosen() ?? itsLevel) === itsLevel &&
      passing.some((i) => has(id) || has(question) || textsOf(replies[i]!).some(has))
    );
  }

  const controls = element("div", "controls", search, model.list, outcome.list, level.list, back, next, count);
  controls.oninput = () => {
    found = problems.filter(matches);
    show(0);
  };
  show(0);
  const isMath = "calculation" in policies[0]!.analysis.errors;
  const marked = isMath ? ", with the first false equation marked" : "";
  const cut =
    problems.length < total ? `; the first ${problems.length} of ${total} are here, and all are in samples.jsonl` : "";
  return section("Samples", `greedy replies to the test problems${marked}${cut}`, controls, list);
}
