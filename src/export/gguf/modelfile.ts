/** Ollama's Modelfile. Ollama reads Go templates, so one is put together from what the Jinja template prints. */
import type { Message } from "../../engine/text/message.js";
import { InputError } from "../../support/errors.js";
import type { Source } from "../format.js";

export const MODELFILE = "Modelfile";
export const MODELFILE_MARK = "# Written by rl-train.";

/** Stands for each message's text. */
const SLOT = "\u{F8FF}slot";

/**
 * A Go action that prints `text`. As a one-line string it can neither end the Modelfile's quotes nor open an action of
 * its own. It is all ASCII, since Ollama drops what Go does not count as printable, such as a no-break space.
 */
function literal(text: string): string {
  const escaped = (character: string) => `\\U${character.codePointAt(0)!.toString(16).padStart(8, "0")}`;
  return `{{ ${JSON.stringify(text).replace(/[^ -~]/gu, escaped)} }}`;
}

function goTemplate({ model: { chat }, defaults: { system, thinking } }: Source): string {
  /** What the template prints before, between and after messages with these roles. */
  const gaps = (roles: Message["role"][], first: Message[] = []) => {
    const messages = [...first, ...roles.map((role) => ({ role, content: SLOT }))];
    return chat.template.render(messages, { thinking, open: true }).split(SLOT).map(literal);
  };
  const trained: Message[] = system === undefined ? [] : [{ role: "system", content: system }];
  const [start] = gaps(["user"], trained);
  const [, afterUser, afterReply, open, ...more] = gaps(["user", "assistant", "user"]);
  if (open === undefined || more.length > 0) {
    throw new InputError(
      `${chat.template.where}: the chat template does not print each message once, so Ollama cannot follow it. Export as hf or onnx.`,
    );
  }
  let opening = start;
  try {
    const [before, after, ...rest] = gaps(["system", "user"]);
    if (rest.length === 1) opening = `{{ if .System }}${before}{{ .System }}${after}{{ else }}${start}{{ end }}`;
  } catch {
    // Some templates refuse a system message.
  }
  return [
    `${opening}{{ $last := "" }}{{ range .Messages }}`,
    `{{ if eq .Role "user" }}{{ if $last }}${afterReply}{{ end }}{{ .Content }}{{ $last = .Role }}`,
    `{{ else if eq .Role "assistant" }}${afterUser}{{ .Content }}{{ $last = .Role }}{{ end }}`,
    `{{ end }}{{ if eq $last "user" }}${open}{{ end }}`,
  ].join("");
}

/**
 * Ollama writes Gemma 4's prompts by its own code, whatever the template. That code thinks unless the parser cannot, and
 * takes the system prompt from a line with no escapes, which holds only printable characters and ends at three quotes.
 */
function gemma4Lines({ system, thinking }: Source["defaults"]): string[] {
  const printable = system?.replace(/[^\P{Z} ]|\t/gu, " ").replace(/[^\P{C}\n]/gu, "");
  return [
    ...(thinking ? [] : ["PARSER passthrough"]),
    ...(printable ? [`SYSTEM """${printable.replaceAll('"""', "'''")}"""`] : []),
  ];
}

export function modelfile(source: Source, weightsFile: string, adapterFile?: string): string {
  const { chat } = source.model;
  // A Modelfile has no escapes. The model's own file holds the stop tokens too.
  const stops = chat.stopTokens.map((id) => chat.tokenText(id)).filter((text) => /^[^"\s]+$/.test(text));
  return [
    MODELFILE_MARK,
    `FROM ${weightsFile}`,
    ...(adapterFile ? [`ADAPTER ${adapterFile}`] : []),
    `TEMPLATE """${goTemplate(source)}"""`,
    ...(source.model.architecture.family === "gemma4_text" ? gemma4Lines(source.defaults) : []),
    ...stops.map((text) => `PARAMETER stop "${text}"`),
    // As the model was scored. Ollama's own defaults sample, and penalise repeated tokens.
    "PARAMETER temperature 0",
    "PARAMETER repeat_penalty 1",
    "",
  ].join("\n");
}
