/** The chat template as llama.cpp needs it. */
import type { Source } from "../format.js";

/**
 * llama.cpp hands every template values that training did not: thinking turned on, and today's date. A default would
 * never apply, so they are overridden.
 */
export function templateOf({ model: { chat }, defaults }: Source): string {
  const source = chat.templateSource(defaults);
  const overrides = ["date_string", "datetime"]
    .filter((name) => source.includes(name))
    .map((name) => `${name} = not_given`);
  if (chat.template.hasThinking && !defaults.thinking) overrides.push("enable_thinking = false");
  return overrides.map((override) => `{% set ${override} %}\n`).join("") + source;
}
