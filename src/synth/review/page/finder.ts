/** The controls that choose which problem is shown, and the address that remembers the choice. */
import { titleOf } from "../../../data/review-terms.js";
import { button, element, muted } from "../../../report/page/dom.js";
import { TONES } from "./cards.js";
import { keyed } from "./form.js";
import type { Input, State } from "./state.js";
import { type Filter, MAX_SEARCH, SHOWN } from "./view.js";

const numberIn = (text: string) => Math.min(Math.max(1, Math.trunc(Number(text)) || 1), Number.MAX_SAFE_INTEGER);

/** Such as `#17`, or `#17?show=rejected&search=apples`. */
export function addressOf({ view, filter }: State): string {
  const query = new URLSearchParams();
  if (filter.standing !== "all") query.set("show", filter.standing);
  if (filter.search) query.set("search", filter.search);
  return `#${view?.problem ? view.number : ""}${String(query) && `?${query}`}`;
}

export function placeAt(address: string): { number?: number; filter: Filter } {
  const [, number, rest] = /^#?(\d*)\??(.*)/.exec(address)!;
  const query = new URLSearchParams(rest);
  const standing = SHOWN.find((each) => each === query.get("show")) ?? "all";
  const search = query.get("search")?.slice(0, MAX_SEARCH) ?? "";
  return { number: number ? numberIn(number) : undefined, filter: { standing, search } };
}

export function finder(give: (input: Input) => void) {
  const search = Object.assign(element("input", ""), {
    type: "search",
    placeholder: "Search for words or an id",
    ariaLabel: "Search",
    maxLength: MAX_SEARCH,
    oninput: () => give({ kind: "filter", filter: { search: search.value } }),
  });
  const pills = SHOWN.map((standing) =>
    Object.assign(
      button("", () => give({ kind: "filter", filter: { standing } })),
      { className: `pill ${standing === "all" ? "" : TONES[standing]}` },
    ),
  );
  const place = Object.assign(element("input", "place"), {
    type: "number",
    min: "1",
    ariaLabel: "Problem number",
    onchange: () => give({ kind: "move", to: "here", number: numberIn(place.value) }),
  });
  const total = muted("");
  return {
    search,
    filters: element("div", "controls counts", search, ...pills),
    moves: [
      keyed("Back", "←", () => give({ kind: "move", to: "previous" })),
      keyed("Next", "→", () => give({ kind: "move", to: "next" })),
      keyed("Next unreviewed", "u", () => give({ kind: "move", to: "unreviewed" })),
      place,
      total,
    ],
    show({ view, filter, move }: State): void {
      if (!view || move) return;
      for (const [i, standing] of SHOWN.entries()) {
        pills[i]!.textContent = `${titleOf(standing)} ${view.counts[standing]}`;
        pills[i]!.ariaPressed = String(filter.standing === standing);
      }
      if (search.value !== filter.search) search.value = filter.search;
      if (document.activeElement !== place) place.value = view.problem ? String(view.number) : "";
      const isFiltered = filter.standing !== "all" || filter.search !== "";
      const match = isFiltered && view.rank ? ` · match ${view.rank} of ${view.counts[filter.standing]}` : "";
      total.textContent = `of ${view.quality.problems}${match}`;
    },
  };
}
