/** Builds the page from elements and text nodes. Nothing here parses a string as markup. */

export type Child = Node | string | false | null | undefined;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child): child is Node | string => Boolean(child)));
  return made;
}

/** Marks what an element shows, so that an update keeps it for the same thing and for no other. */
export function tagged<Made extends HTMLElement>(key: string | number, made: Made): Made {
  made.dataset.key = String(key);
  return made;
}

export const muted = (text: string) => element("span", "muted", text);

/** `name` is also the section's entry in the navigation. */
export function section(name: string, note: string, ...children: Child[]): HTMLElement {
  const made = element("section", "", element("div", "row", element("h2", "", name), muted(note)), ...children);
  made.id = name.toLowerCase();
  return made;
}

export function tableCard([heading = [], ...rows]: readonly (readonly string[])[]): HTMLElement {
  const row = (cells: readonly string[], tag: "th" | "td") =>
    element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const body = element("tbody", "", ...rows.map((cells) => row(cells, "td")));
  return element("div", "card scroll", element("table", "", element("thead", "", row(heading, "th")), body));
}

export function button(text: string, onClick: () => void): HTMLButtonElement {
  return Object.assign(element("button", "", text), { type: "button", onclick: onClick });
}

export function percentText(share: number | null): string {
  return share === null ? "-" : `${(100 * share).toFixed(1)}%`;
}

export function numberText(value: number | null): string {
  if (value === null) return "none";
  return Math.abs(value) >= 1000 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
}

export const signedText = (value: number | null) => (value && value > 0 ? "+" : "") + numberText(value);
