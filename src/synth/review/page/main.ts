/** The review page. It runs in the browser, linked with its imports by `../app.ts`. */
import { DIMENSIONS, STATUSES, type Status, titleOf } from "../../../data/review-terms.js";
import { element, muted } from "../../../report/page/dom.js";
import { judgeCard, problemCard, qualityCards, TONES } from "./cards.js";
import { type Given, keyed, SCORES, STATUS_KEYS, verdictForm } from "./form.js";
import type { View } from "./view.js";

const KEY_HELP =
  "1–5 score the marked row · ↑ ↓ mark another · c comment, Esc leaves it · x takes the verdict back · ← → move";

let view: View | undefined;
let given: Given = { status: null, scores: {}, comment: "" };
/** Only changes are sent, so this page undoes nothing that another has saved since it showed the problem. */
let unsaved: Partial<Given> | undefined;
let markedRow = 0;
let asSource = false;

async function call(path: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(path, init).catch(() => {
    throw new Error("rl-train review does not answer. Start it again on this port.");
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function save(): Promise<void> {
  if (!unsaved) return;
  const sent = unsaved;
  await call(`verdicts/${view!.problem.key}`, { method: "PUT", body: JSON.stringify(sent), keepalive: true });
  if (unsaved === sent) unsaved = undefined;
  await save();
}

/** The page leaves a problem only when all that was given for it is saved. */
async function go(number: number | undefined): Promise<void> {
  await save();
  const next: View = await (await call(`view?number=${number ?? ""}`)).json();
  await save();
  const hasMoved = next.problem.key !== view?.problem.key;
  view = next;
  if (hasMoved) {
    const { status = null, scores = {}, comment = "" } = view.problem.verdict ?? {};
    given = { status, scores, comment };
    markedRow = 0;
    scrollTo(0, 0);
  }
  history.replaceState(null, "", `#${view.number}`);
  draw(view);
}

let queue = Promise.resolve();
/** Actions run in order, so that keys typed ahead reach the next problem. A failure drops those that wait. */
function act(action: () => unknown): void {
  const failuresBefore = failures;
  queue = queue.then(async () => {
    if (failures !== failuresBefore) return;
    try {
      await action();
      if (!unsaved) trouble.textContent = "";
    } catch (error) {
      failures++;
      trouble.textContent = `${unsaved ? "Not saved: " : ""}${(error as Error).message}`;
    }
    savedNote.textContent = unsaved ? "Not saved" : "All saved";
  });
}
let failures = 0;

function change(changes: Partial<Given>): void {
  given = { ...given, ...changes, scores: { ...given.scores, ...changes.scores } };
  unsaved = { ...unsaved, ...changes, scores: { ...unsaved?.scores, ...changes.scores } };
  savedNote.textContent = "Saving…";
  form.show(given, markedRow);
}

/** The number of the next problem with this mark, from the top again if need be. */
function nextWith(mark: string): number {
  const { marks, number } = view!;
  return marks.indexOf(mark, number) + 1 || marks.indexOf(mark) + 1 || number;
}

const moveBy = (step: number) => act(() => go(Math.max(1, view!.number + step)));
const seek = (standing: string) => act(() => go(nextWith(standing[0]!)));

const score = (value: number, row?: number) =>
  act(() => {
    const dimension = DIMENSIONS[row ?? markedRow]!;
    markedRow = Math.min((row ?? markedRow) + 1, DIMENSIONS.length - 1);
    change({ scores: { [dimension]: value } });
    return given.status ? go(view!.number) : save();
  });

const decide = (status: Status | null) =>
  act(() => {
    change({ status });
    return go(status ? nextWith("u") : view!.number);
  });

const markRow = (step: number) =>
  act(() => {
    markedRow = (markedRow + step + DIMENSIONS.length) % DIMENSIONS.length;
    form.show(given, markedRow);
  });

function toggleSource(): void {
  asSource = !asSource;
  sourceButton.ariaPressed = String(asSource);
  draw(view!);
}

const form = verdictForm({
  score,
  decide,
  comment(comment) {
    change({ comment });
    act(save);
  },
});
const heading = element("h1", "");
const counts = element("div", "controls counts");
const trouble = Object.assign(element("p", "card bad trouble"), { role: "alert" });
const savedNote = Object.assign(muted(""), { role: "status" });
const total = muted("");
const place = Object.assign(element("input", "place"), {
  type: "number",
  min: "1",
  ariaLabel: "Problem number",
  onchange() {
    const number = Math.max(1, Number(place.value));
    place.blur();
    act(() => go(number));
  },
});
const sourceButton = keyed("Source", "s", toggleSource);
const shown = element("div", "stack");
const opinion = element("div", "stack");
const figures = element("div", "grid fit");

function draw(current: View): void {
  const { file, number, marks, quality } = current;
  document.title = `${file} · rl-train review`;
  heading.textContent = file;
  place.value = String(number);
  total.textContent = `of ${marks.length}`;
  counts.replaceChildren(
    ...([...STATUSES, "unreviewed"] as const).map((standing) =>
      Object.assign(element("button", `pill ${TONES[standing]}`, `${titleOf(standing)} ${quality.review[standing]}`), {
        title: "Go to the next one",
        onclick: () => seek(standing),
      }),
    ),
  );
  shown.replaceChildren(problemCard(current, asSource));
  opinion.replaceChildren(judgeCard(current));
  figures.replaceChildren(...qualityCards(current));
  form.show(given, markedRow);
}

const KEYS = new Map<string, () => void>([
  ...SCORES.map((value) => [String(value), () => score(value)] as const),
  ...STATUSES.map((status) => [STATUS_KEYS[status], () => decide(status)] as const),
  ["x", () => decide(null)],
  ["arrowup", () => markRow(-1)],
  ["arrowdown", () => markRow(1)],
  ["arrowleft", () => moveBy(-1)],
  ["arrowright", () => moveBy(1)],
  ["u", () => seek("unreviewed")],
  ["s", toggleSource],
  ["c", () => form.box.focus()],
]);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target === form.box || target === place) return void (key === "Escape" && (target as HTMLElement).blur());
  const action = view && !event.ctrlKey && !event.metaKey && !event.altKey && KEYS.get(key.toLowerCase());
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not approve a row of problems that nobody has read.
  if (!event.repeat || key.startsWith("Arrow")) action();
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
const followAddress = () => act(() => go(Number(location.hash.slice(1)) || undefined));
addEventListener("hashchange", followAddress);

const moves = [
  keyed("Back", "←", () => moveBy(-1)),
  place,
  total,
  keyed("Next", "→", () => moveBy(1)),
  keyed("Next unreviewed", "u", () => seek("unreviewed")),
];
document.body.append(
  element("header", "stack", element("div", "row", heading, savedNote), counts),
  element(
    "main",
    "stack review",
    trouble,
    element("div", "controls", ...moves, sourceButton),
    element("div", "desk", shown, element("div", "stack", form.card, opinion)),
    element("p", "muted keys", KEY_HELP),
    figures,
  ),
);
followAddress();
