/** Enough for about 4,000 tokens. */
const MAX_CHARACTERS = 16_000;

/** A text for the page. The whole of a longer one stays in the run's files. */
export function clipped(text: string, characters = MAX_CHARACTERS): string {
  const over = text.length - characters;
  return over > 0 ? `${text.slice(0, characters)}\n[${over} more characters]` : text;
}

/** The first items that fit into `characters` as JSON, and at least one. This bounds the size of a page. */
export function leadingWithin<Item>(items: readonly Item[], characters: number): Item[] {
  let used = 0;
  const over = items.findIndex((item) => {
    used += JSON.stringify(item).length;
    return used > characters;
  });
  return items.slice(0, over < 0 ? undefined : Math.max(1, over));
}
