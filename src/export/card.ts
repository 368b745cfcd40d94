/** The model card. It is made to be shared, so it gives away no local path. */
import { basename, isAbsolute } from "node:path";
import { oneLine } from "../support/errors.js";
import type { Format, Source } from "./format.js";

/** `text` in a fence that nothing in it can close. */
export function fenced(text: string, language = "text"): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}

/** `about` says what the model is, and `weights` why they have their type, in Markdown. */
export function modelCard(
  source: Source,
  { library, usage }: Format,
  { about, weights }: { about: string; weights: string },
): string {
  const { model, defaults } = source;
  const isLocal = isAbsolute(model.name);
  const name = isLocal ? basename(model.name) : model.name;
  const facts = [`library_name: ${library}`, "pipeline_tag: text-generation"];
  if (!isLocal) facts.push(`base_model: ${JSON.stringify(name)}`);
  const sections = [
    ["---", ...facts, "---"].join("\n"),
    `# ${oneLine(name).replace(/[\\`*_<[&~]/g, "\\$&")}, from rl-train`,
    about,
    defaults.system !== undefined &&
      `The chat template adds the run's system prompt to a conversation that has none:\n\n${fenced(defaults.system)}`,
    model.chat.template.hasThinking && `Thinking is ${defaults.thinking ? "on" : "off"}, as it was in training.`,
    "## Use",
    usage(source),
    "## Weights",
    weights,
  ];
  return `${sections.filter(Boolean).join("\n\n")}\n`;
}
