import type { Turn, Verdict } from "./data.js";
import { type Child, element } from "./dom.js";

/** A completion, or the turns of its episode. `marked` stands for the text of a last reply that calls no tool. */
export function completionView(completion: string, turns: readonly Turn[] | undefined, marked: Child[] = [completion]) {
  if (!turns) return element("div", "text completion", ...marked);
  const last = turns.findLastIndex(({ kind }) => kind === "reply");
  const views = turns.map(({ speaker, kind, text }, i) =>
    element(
      "div",
      `turn turn-${kind}`,
      element("span", "speaker", speaker),
      ...(i === last && text === completion ? marked : [text]),
    ),
  );
  return element("div", "text completion turns", ...views);
}

export function verdictViews(verdicts: readonly Verdict[] = []): HTMLElement[] {
  return verdicts.map(({ headline, reasons }) =>
    element("div", "verdict", element("strong", "", headline), element("p", "text muted", reasons)),
  );
}
