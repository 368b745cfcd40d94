import { Template } from "@huggingface/jinja";
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { openingOf } from "./thinking.js";

/** What a template does when its caller does not say. */
export interface PromptDefaults {
  system?: string;
  thinking?: boolean;
}

/** Every template's clock reads midnight on the date that Llama 3's template falls back on. */
const FIXED_TIME = {
  Y: "2024",
  y: "24",
  m: "07",
  B: "July",
  b: "Jul",
  d: "26",
  "-d": "26",
  A: "Friday",
  a: "Fri",
  H: "00",
  M: "00",
  S: "00",
};

/** Written in Jinja, so that an exported template keeps the same date. */
const FIXED_CLOCK = `{% macro strftime_now(format) %}{{ format${Object.entries(FIXED_TIME)
  .map(([code, text]) => `.replace("%${code}", "${text}")`)
  .join("")} }}{% endmacro %}\n`;

/** A Jinja expression for `text`, using only the escapes that Python and JavaScript both read. */
function quote(text: string): string {
  const escaped = text.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
  // Some readers look for tags before they look for strings, so no tag may open inside one.
  return `"${escaped.replace(/\{(?=[%#{-])/g, '" + "{" + "')}"`;
}

/** A chat template cannot do what is asked of it. `reason` is the message without the template's file. */
export class TemplateError extends InputError {
  readonly reason: string;

  constructor(where: string, reason: string) {
    super(oneLine(`${where}: ${reason}`));
    this.reason = oneLine(reason);
  }
}

/** A model's Jinja chat template, rendered as `transformers` does, but at a fixed date. */
export class ChatTemplate {
  /** Whether `enable_thinking` changes the prompt. */
  readonly hasThinking: boolean;
  /** Whether the prompt opens the reply's thinking even with thinking off, as DeepSeek-R1's does. */
  readonly alwaysThinks: boolean;
  private readonly source: string;
  private readonly template: Template;

  /** `tokens` holds `bos_token`, `eos_token` and the like. `where` names the template's file in errors. */
  constructor(
    source: string,
    readonly tokens: Readonly<Record<string, string>>,
    readonly where: string,
  ) {
    // Python's Jinja reads every kind of line end as a line feed.
    this.source = (source.includes("strftime_now") ? FIXED_CLOCK : "") + source.replace(/\r\n?/g, "\n");
    try {
      this.template = new Template(this.source);
    } catch (error) {
      throw new TemplateError(where, `cannot read the chat template (${messageOf(error)}). Fix or replace it.`);
    }
    const prompt = (thinking: boolean) => this.render([{ role: "user", content: "Hello" }], { thinking, open: true });
    this.hasThinking = prompt(true) !== prompt(false);
    this.alwaysThinks = openingOf(prompt(false)) !== "";
  }

  /** The conversation as text. `open` adds the start of the assistant's next turn. */
  render(
    messages: readonly { role: string; content: string }[],
    { thinking, open, tools }: { thinking: boolean; open: boolean; tools?: readonly object[] },
  ): string {
    const settings = { add_generation_prompt: open, enable_thinking: thinking, tools: tools ?? null, documents: null };
    try {
      return this.template.render({ ...this.tokens, ...settings, messages });
    } catch (error) {
      const roles = messages.map((message) => message.role).join(", ");
      const fault = `the chat template fails on messages with the roles [${roles}] (${messageOf(error)})`;
      throw new TemplateError(this.where, `${fault}. Change the messages or the template.`);
    }
  }

  /** The source of a template that renders as this one does, with `defaults` where its caller gives no setting. */
  sourceWith({ system, thinking }: PromptDefaults): string {
    let prelude = "";
    if (system !== undefined) {
      const insert = `{% set messages = [{"role": "system", "content": ${quote(system)}}] + messages %}`;
      prelude += `{% if messages[0]["role"] != "system" %}${insert}{% endif %}\n`;
    }
    if (thinking !== undefined && this.hasThinking) {
      prelude += `{% if enable_thinking is not defined %}{% set enable_thinking = ${thinking} %}{% endif %}\n`;
    }
    return prelude + this.source;
  }
}
