/** The controls by which a person gives a verdict. */
import { CRITERIA, DIMENSIONS, MAX_COMMENT, STATUSES, type Status, titleOf } from "../../../data/review-terms.js";
import { button, element } from "../../../report/page/dom.js";
import type { Rated } from "../../quality.js";
import { TONES } from "./cards.js";

export type Given = NonNullable<Rated["verdict"]>;

export const STATUS_KEYS: Record<Status, string> = { approved: "a", rejected: "r", needs_revision: "v" };
const ACTIONS: Record<Status, string> = { approved: "Approve", rejected: "Reject", needs_revision: "Needs revision" };
export const SCORES = [1, 2, 3, 4, 5];

interface FormEvents {
  score(score: number, row: number): void;
  decide(status: Status): void;
  comment(text: string): void;
}

export function keyed(text: string, key: string, onClick: () => void): HTMLButtonElement {
  const made = button(text, onClick);
  made.append(Object.assign(element("kbd", "", key), { ariaHidden: "true" }));
  return made;
}

export function verdictForm(on: FormEvents) {
  const rows = DIMENSIONS.map((dimension, row) => {
    const choices = SCORES.map((score) => button(String(score), () => on.score(score, row)));
    const label = Object.assign(element("span", "", titleOf(dimension)), { title: CRITERIA[dimension] });
    const group = element("div", "dimension", label, ...choices);
    return { choices, group: Object.assign(group, { role: "group", ariaLabel: titleOf(dimension) }) };
  });
  const hint = element("p", "muted hint");
  const box = Object.assign(element("textarea", ""), {
    placeholder: "Comment",
    ariaLabel: "Comment",
    rows: 3,
    maxLength: MAX_COMMENT,
    oninput: () => on.comment(box.value),
  });
  const decisions = STATUSES.map((status) =>
    Object.assign(
      keyed(ACTIONS[status], STATUS_KEYS[status], () => on.decide(status)),
      { className: TONES[status] },
    ),
  );
  return {
    card: element(
      "div",
      "card stack",
      ...rows.map(({ group }) => group),
      hint,
      box,
      element("div", "decide", ...decisions),
    ),
    box,
    /** `current` is the row that the next digit scores. */
    show({ status, scores, comment }: Given, current: number): void {
      for (const [row, { group, choices }] of rows.entries()) {
        group.classList.toggle("current", row === current);
        for (const [i, choice] of choices.entries())
          choice.ariaPressed = String(scores[DIMENSIONS[row]!] === SCORES[i]);
      }
      for (const [i, decision] of decisions.entries()) decision.ariaPressed = String(status === STATUSES[i]);
      hint.textContent = CRITERIA[DIMENSIONS[current]!];
      if (box.value !== comment) box.value = comment;
    },
  };
}
