/** The review page. It runs in the browser, linked with its imports by `../app.ts`. `state.ts` decides, and this draws. */
import { STATUSES } from "../../../data/review-terms.js";
import { element, muted } from "../../../report/page/dom.js";
import { carry } from "./calls.js";
import { finishCard, judgeCard, nearbyCard, noticeCard, problemCard, qualityCards, standingPill } from "./cards.js";
import { addressOf, finder, placeAt } from "./finder.js";
import { keyed, SCORES, STATUS_KEYS, verdictForm } from "./form.js";
import { firstState, type Happening, type Input, isSaved, isStalled, stateAfter } from "./state.js";
import type { View } from "./view.js";

const KEY_HELP =
  "1–5 score the marked row · ↑ ↓ mark another · c comment · / search · Esc leaves either · Space scrolls";
/** How soon the page shows what other pages have saved, and notices that its server has gone or is back. */
const REFRESH_MS = 2000;

const opening = placeAt(location.hash);
let current = firstState(opening.filter, opening.number);
let asSource = false;

function happen(happening: Happening): void {
  const before = current;
  current = stateAfter(before, happening);
  if (current.call && current.call !== before.call) void carry(current.call, happen);
  if (current.view?.problem?.key !== before.view?.problem?.key) scrollTo(0, 0);
  draw();
}

const goTo = (number: number) => happen({ kind: "move", to: "here", number });

function showUnreviewed(): void {
  happen({ kind: "filter", filter: { standing: "unreviewed", search: "" } });
}

function toggleSource(): void {
  asSource = !asSource;
  sourceButton.ariaPressed = String(asSource);
  draw();
}

/** A part of the page that is made anew only when what it shows has changed, so that a selection in it lasts. */
function slot(className: string) {
  const node = element("div", className);
  let drawn: string | undefined;
  const show = (shows: unknown, make: () => (Node | string)[]) => {
    const text = JSON.stringify(shows);
    if (text !== drawn) node.replaceChildren(...make());
    drawn = text;
  };
  return { node, show };
}

const heading = element("h1", "");
const savedNote = Object.assign(muted(""), { role: "status" });
const sourceButton = keyed("Source", "s", toggleSource);
const [alerts, shown, standingNow] = [slot("stack alerts"), slot("stack shown"), slot("standing")];
const [opinion, nearbyList, figures] = [slot("stack"), slot("stack list"), slot("grid fit")];
alerts.node.role = "alert";
shown.node.tabIndex = -1;
/** A button that kept the focus would be pressed again by Space, for the next problem. */
const focusProblem = () => shown.node.focus({ preventScroll: true });
const form = verdictForm(happen, focusProblem);
const finding = finder(happen);

function troubleText(): string | null {
  if (!current.trouble) return null;
  const pause = isStalled(current) ? ", and takes no more verdicts until it gets through" : "";
  return `${isSaved(current) ? "" : "Not saved yet: "}${current.trouble.replace(/\.?$/, ".")} The page keeps trying${pause}.`;
}

function drawView(view: View): void {
  const { draft, filter, move } = current;
  const { problem, quality } = view;
  document.title = `${view.file} · rl-train review`;
  heading.textContent = view.file;
  standingNow.show(draft.status, () => [standingPill(draft.status ?? "unreviewed")]);
  if (problem)
    shown.show([problem.key, problem.id, problem.columns, asSource], () => [
      problemCard(problem, asSource, standingNow.node),
    ]);
  else if (!move) shown.show([view, filter], () => [finishCard(view, filter, showUnreviewed)]);
  opinion.show([problem?.key, problem?.judge, draft.status], () => (problem ? [judgeCard(view, draft.status)] : []));
  nearbyList.show([view.nearby, problem && view.number], () =>
    view.nearby.length > 0 ? [nearbyCard(view, goTo)] : [],
  );
  figures.show(quality, () => qualityCards(view));
  if (!move && addressOf(current) !== (location.hash || "#")) history.replaceState(null, "", addressOf(current));
}

function draw(): void {
  const { view, notices } = current;
  const trouble = troubleText();
  const note = isSaved(current) ? "All saved" : trouble ? "Not saved" : "Saving…";
  if (savedNote.textContent !== note) savedNote.textContent = note;
  alerts.show([trouble, notices], () => [
    ...(trouble ? [element("p", "card bad trouble", trouble)] : []),
    ...notices.map((notice) => noticeCard(notice, goTo, () => happen({ kind: "dismiss", notice }))),
  ]);
  shown.node.ariaBusy = String(current.move !== null);
  if (view) drawView(view);
  finding.show(current);
  form.show(current);
}

const INPUT_KEYS = new Map<string, Input>([
  ...SCORES.map((value): [string, Input] => [String(value), { kind: "score", value }]),
  ...STATUSES.map((status): [string, Input] => [STATUS_KEYS[status], { kind: "decide", status }]),
  ["x", { kind: "undo" }],
  ["arrowup", { kind: "mark", step: -1 }],
  ["arrowdown", { kind: "mark", step: 1 }],
  ["arrowleft", { kind: "move", to: "previous" }],
  ["arrowright", { kind: "move", to: "next" }],
  ["u", { kind: "move", to: "unreviewed" }],
]);
const PAGE_KEYS = new Map<string, () => void>([
  ["s", toggleSource],
  ["c", () => form.box.focus()],
  ["/", () => finding.search.select()],
]);

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target === form.box || target instanceof HTMLInputElement) {
    if (key !== "escape" && (key !== "enter" || target === form.box)) return;
    // Escape would empty the search box.
    event.preventDefault();
    return focusProblem();
  }
  const input = INPUT_KEYS.get(key);
  const action = input ? () => happen(input) : PAGE_KEYS.get(key);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not approve a row of problems that nobody has read, or run far ahead of the server.
  if (!event.repeat || (key.startsWith("arrow") && !current.move)) action();
});
/** The problem that was on the screen when the pointer last went down. */
let pressedOn: string | undefined;
document.addEventListener("pointerdown", () => {
  pressedOn = current.view?.problem?.key;
});
document.addEventListener(
  "click",
  (event) => {
    const { detail: clicks, target } = event;
    const isButton = (target as Element).closest("button") !== null;
    // A press may itself start a move, by taking the focus from a number that was typed.
    if (clicks > 0 && form.card.contains(target as Node) && pressedOn !== current.view?.problem?.key)
      event.stopPropagation();
    // A button of a list that is drawn anew would take the focus away with it.
    if (isButton && (clicks > 0 || (target as Element).closest(".nearby, .finish, .notice"))) focusProblem();
  },
  { capture: true },
);
addEventListener("beforeunload", (event) => isSaved(current) || event.preventDefault());
addEventListener("hashchange", () => {
  const { number, filter } = placeAt(location.hash);
  happen({ kind: "filter", filter });
  if (number) goTo(number);
});
const refresh = () => document.hidden || happen({ kind: "stale" });
setInterval(refresh, REFRESH_MS);
addEventListener("focus", refresh);
document.addEventListener("visibilitychange", refresh);

document.body.append(
  element("header", "stack", element("div", "row", heading, savedNote), finding.filters),
  element(
    "main",
    "stack review",
    alerts.node,
    element("div", "controls", ...finding.moves, sourceButton),
    element("div", "desk", shown.node, element("div", "stack side", form.card, opinion.node), nearbyList.node),
    element("p", "muted keys", KEY_HELP),
    figures.node,
  ),
);
draw();
void carry(current.call!, happen);
