/** The top of a page: its name, the state of its work, and why and how to go on if that has ended early. */
import { formatDuration } from "../../support/time.js";
import { element, muted } from "./dom.js";
import { type Doubt, type MarkedState, type StatusView, statusView } from "./state.js";

const STAGE_MARKS = { done: "✓", begun: "●", "not run": "○" };

function noticeOf({ tone, note, reason, resume }: StatusView): HTMLElement | undefined {
  if (!note && !reason && !resume) return undefined;
  return element(
    "div",
    `card stack notice notice-${tone}`,
    note && element("p", "", note),
    reason && element("p", "text reason", reason),
    resume && element("p", "muted", resume.text),
    resume?.command && element("pre", "command", resume.command),
  );
}

export function headerOf(name: string, about: string, state: MarkedState, doubt: Doubt): HTMLElement {
  const status = statusView(state, doubt);
  document.title = [name, status.text, "rl-train"].join(" · ");
  const stages = state.stages.map(({ name, state, seconds }) => {
    const time = seconds !== undefined && muted(` ${formatDuration(seconds)}`);
    const item = element("li", state === "not run" ? "muted" : "", `${STAGE_MARKS[state]} ${name}`, time);
    return Object.assign(item, { title: state });
  });
  return element(
    "header",
    "",
    element("div", "row", element("h1", "", name), element("span", `pill ${status.tone}`, status.text)),
    muted(about),
    element("ol", "row stages", ...stages),
    noticeOf(status),
  );
}
