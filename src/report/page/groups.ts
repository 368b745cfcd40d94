/** GRPO's sampled groups, one at a time: each completion with its reward, the reward's terms, and its advantage. */
import type { Group } from "./data.js";
import { button, element, muted, numberText, section } from "./dom.js";
import { problemHeading } from "./samples.js";
import { completionView } from "./turns.js";

function episodeView(sample: Group["samples"][number]): HTMLElement {
  const { completion, tokens, finish_reason, reward, reward_terms, reward_error, advantage } = sample;
  const figure = (name: string, value: string, tone = "") => [element("dt", "", name), element("dd", tone, value)];
  const [sign, tone] = !advantage ? ["", ""] : advantage > 0 ? ["+", "good"] : ["", "bad"];
  const figures = element(
    "dl",
    "figures",
    ...figure("advantage", sign + numberText(advantage), tone),
    ...figure("reward", numberText(reward)),
    ...Object.entries(reward_terms).flatMap(([name, value]) => figure(`· ${name}`, numberText(value))),
    ...figure("tokens", `${tokens}${finish_reason === "length" ? ", cut off" : ""}`),
  );
  const text = element(
    "div",
    "",
    completionView(completion, sample.turns),
    reward_error && element("p", "bad", reward_error),
  );
  return element("li", "episode", text, figures);
}

const isTied = ({ samples }: Group) => samples.every(({ advantage }) => !advantage);

function groupView(group: Group): HTMLElement[] {
  const { step, id, question, answer, samples } = group;
  const best = samples.toSorted((a, b) => (b.advantage ?? 0) - (a.advantage ?? 0));
  return [
    problemHeading(`Step ${step}`, question, answer, muted(id), isTied(group) && element("span", "pill warn", "tied")),
    element("ol", "stack", ...best.map(episodeView)),
  ];
}

export function groupsSection(groups: readonly Group[]): HTMLElement {
  const slider = Object.assign(element("input", ""), {
    type: "range",
    max: `${groups.length - 1}`,
    ariaLabel: "Group",
  });
  const [card, count] = [element("article", "card stack"), muted("")];
  const step = (by: number) => () => show(slider.valueAsNumber + by);
  const [earlier, later] = [button("Earlier", step(-1)), button("Later", step(1))];

  function show(index: number): void {
    slider.valueAsNumber = index;
    card.replaceChildren(...groupView(groups[index]!));
    count.textContent = `${index + 1} of ${groups.length}`;
    [earlier.disabled, later.disabled] = [index === 0, index === groups.length - 1];
  }

  slider.oninput = step(0);
  // A tied group shows no advantage, so the page opens on the latest that taught something.
  const taught = groups.findLastIndex((group) => !isTied(group));
  show(taught < 0 ? groups.length - 1 : taught);
  const note = "what GRPO sampled, best first; terms are before their weights";
  return section("Groups", note, element("div", "controls", slider, earlier, later, count), card);
}
