/** The controls by which a person gives a verdict. */
import { CRITERIA, DIMENSIONS, MAX_COMMENT, STATUSES, type Status, titleOf } from "../../../data/review-terms.js";
import { button, element } from "../../../report/page/dom.js";
import { TONES } from "./cards.js";
import { commentShown, type Input, isStalled, type State, undoable } from "./state.js";

export const STATUS_KEYS: Record<Status, string> = { approved: "a", rejected: "r", needs_revision: "v" };
const ACTIONS: Record<Status, string> = { approved: "Approve", rejected: "Reject", needs_revision: "Needs revision" };
export const SCORES = [1, 2, 3, 4, 5];
/** A click that comes sooner after one on a verdict is its second half, and would reach a problem that nobody has read. */
const DOUBLE_CLICK_MS = 500;

export function keyed(text: string, key: string, onClick: () => void): HTMLButtonElement {
  const made = button(text, onClick);
  made.append(Object.assign(element("kbd", "", key), { ariaHidden: "true" }));
  return made;
}

/** `onVerdict` is called when a button has given one, or taken one back. */
export function verdictForm(give: (input: Input) => void, onVerdict: () => void) {
  const rows = DIMENSIONS.map((dimension, row) => {
    const choices = SCORES.map((value) => button(String(value), () => give({ kind: "score", value, row })));
    const label = Object.assign(element("span", "", titleOf(dimension)), { title: CRITERIA[dimension] });
    const group = element("div", "dimension", label, ...choices);
    return { choices, group: Object.assign(group, { role: "group", ariaLabel: titleOf(dimension) }) };
  });
  const hint = element("p", "muted hint");
  // It is never hidden or disabled: it would lose the focus, and the rest of a comment would be taken for keys.
  const box = Object.assign(element("textarea", ""), {
    ariaLabel: "Comment",
    rows: 3,
    maxLength: MAX_COMMENT,
    oninput: () => give({ kind: "comment", text: box.value }),
  });

  function verdictButton(text: string, key: string, input: Input): HTMLButtonElement {
    const made = keyed(text, key, () => {});
    made.onclick = ({ detail: clicks }) => {
      if (clicks > 1) return;
      onVerdict();
      give(input);
      bar.disabled = true;
      setTimeout(() => Object.assign(bar, { disabled: false }), DOUBLE_CLICK_MS);
    };
    return made;
  }
  const decisions = STATUSES.map((status) =>
    Object.assign(verdictButton(ACTIONS[status], STATUS_KEYS[status], { kind: "decide", status }), {
      className: TONES[status],
    }),
  );
  const undo = Object.assign(verdictButton("Undo", "x", { kind: "undo" }), { className: "undo" });
  const bar = element("fieldset", "decide", ...decisions, undo);

  return {
    card: element("div", "card stack", ...rows.map(({ group }) => group), hint, box, bar),
    box,
    show(state: State): void {
      const { draft, move } = state;
      const isPastEnd = !move && !state.view?.problem;
      // Keys may be typed ahead, but a click is meant for the problem on the screen.
      const isOff = isPastEnd || move !== null;
      for (const [row, { group, choices }] of rows.entries()) {
        group.classList.toggle("current", row === state.row);
        for (const [i, choice] of choices.entries()) {
          choice.ariaPressed = String(draft.scores[DIMENSIONS[row]!] === SCORES[i]);
          choice.disabled = isOff;
        }
      }
      for (const [i, decision] of decisions.entries()) {
        decision.ariaPressed = String(draft.status === STATUSES[i]);
        decision.disabled = isOff;
      }
      const last = undoable(state);
      undo.disabled = !last || move !== null;
      undo.firstChild!.textContent = last ? `Undo ${titleOf(last.status).toLowerCase()}: ${last.id}` : "Undo";
      hint.textContent = CRITERIA[DIMENSIONS[state.row]!];
      box.readOnly = isPastEnd;
      box.placeholder = isStalled(state) ? "Comment on the problem to come" : "Comment";
      if (box.value !== commentShown(state)) box.value = commentShown(state);
    },
  };
}
