/** GRPO's sampled groups, one at a time: each completion with its reward, the reward's terms, and its advantage. */
import type { Group, GroupLog } from "./data.js";
import { button, element, muted, numberText, section, signedText, tagged } from "./dom.js";
import { redraw } from "./live.js";
import { problemHeading } from "./samples.js";
import { completionView, verdictViews } from "./turns.js";

/** It stays until the reader leaves it, even if an update no longer holds it. */
let openGroup: Group | undefined;

function termText(value: number | null, weight: number | undefined): string {
  if (value === null || weight === undefined) return numberText(value);
  return `${numberText(value)} × ${numberText(weight)} = ${numberText(value * weight)}`;
}

function episodeView(sample: Group["samples"][number], weights: Map<string, number>): HTMLElement {
  const { completion, tokens, reward, reward_terms, advantage, verdicts, notes } = sample;
  const figure = (name: string, value: string, tone = "") => [element("dt", "", name), element("dd", tone, value)];
  const figures = element(
    "dl",
    "figures",
    ...figure("advantage", signedText(advantage), !advantage ? "" : advantage > 0 ? "good" : "bad"),
    ...figure("reward", numberText(reward)),
    ...Object.entries(reward_terms).flatMap(([name, value]) => figure(`· ${name}`, termText(value, weights.get(name)))),
    ...figure("tokens", String(tokens)),
  );
  const text = element(
    "div",
    "stack",
    completionView(completion, sample.turns),
    ...verdictViews(verdicts),
    ...notes.map((note) => element("p", "warn", note)),
  );
  return element("li", "episode", text, figures);
}

const isTied = ({ samples }: Group) => samples.every(({ advantage }) => !advantage);

function groupView(group: Group, weights: Map<string, number>): HTMLElement {
  const { number, step, id, question, answer, why, samples } = group;
  const view = element(
    "article",
    "card stack",
    problemHeading(`Step ${step}`, question, answer, muted(id), isTied(group) && element("span", "pill warn", "tied")),
    element("p", "why", why),
    element("ol", "stack", ...samples.map((sample) => episodeView(sample, weights))),
  );
  return tagged(number, view);
}

export function groupsSection(held: readonly Group[], { total, weights, note }: GroupLog): HTMLElement {
  // A tied group shows no advantage, so the page opens on the latest that taught something.
  openGroup ??= held.findLast((group) => !isTied(group)) ?? held.at(-1)!;
  const { number } = openGroup;
  const isHeld = held.some((group) => group.number === number);
  const groups = isHeld ? held : [...held, openGroup].sort((a, b) => a.number - b.number);
  const index = groups.findIndex((group) => group.number === number);
  const choose = (chosen: number) => {
    openGroup = groups[chosen];
    redraw();
  };
  const place = `Group ${number} of ${Math.max(total, number)}`;
  const slider = Object.assign(element("input", ""), {
    type: "range",
    max: `${groups.length - 1}`,
    value: `${index}`,
    ariaLabel: "Group",
    ariaValueText: place,
    oninput: ({ target }: Event) => choose((target as HTMLInputElement).valueAsNumber),
  });
  const controls = element(
    "div",
    "controls",
    slider,
    Object.assign(
      button("Earlier", () => choose(index - 1)),
      { disabled: index === 0 },
    ),
    Object.assign(
      button("Later", () => choose(index + 1)),
      { disabled: index === groups.length - 1 },
    ),
    muted(place),
  );
  const about = "what GRPO sampled, best first, with each term as value × weight";
  return section("Groups", about, controls, groupView(groups[index]!, new Map(weights)), muted(note));
}
