/** Finds a peer's fastest settings. */

/** A change must gain more than noise does. */
const MARGIN = 0.97;

/** Starts from the first value of each of `choices`, then varies one at a time and keeps what is faster. */
export async function fastestSettings(choices, secondsOf) {
  const tried = [];
  const attempt = async (settings) => {
    tried.push({ settings, seconds: await secondsOf(settings) });
    return tried.at(-1);
  };
  let best = await attempt(Object.fromEntries(Object.entries(choices).map(([key, [first]]) => [key, first])));
  for (const [key, values] of Object.entries(choices)) {
    for (const value of values.slice(1)) {
      const other = await attempt({ ...best.settings, [key]: value });
      if (other.seconds < MARGIN * best.seconds) best = other;
    }
  }
  return { settings: best.settings, tried };
}
