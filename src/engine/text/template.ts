import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { compileJinja, quote } from "./jinja.js";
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

/** Granite 3's switch is called `thinking`. */
const THINKING_ALIAS = "{% if enable_thinking %}{% set thinking = true %}{% endif %}\n";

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
  private readonly run: ReturnType<typeof compileJinja>;

  /** `tokens` holds `bos_token`, `eos_token` and the like. `where` names the template's file in errors. */
  constructor(
    source: string,
    readonly tokens: Readonly<Record<string, string>>,
    readonly where: string,
  ) {
    const needsClock = source.includes("strftime_now") && !source.includes(FIXED_CLOCK);
    const needsAlias = /if thinking -?%\}/.test(source) && !/enable_thinking|set thinking/.test(source);
    // Python's Jinja reads every kind of line end as a line feed.
    this.source = (needsClock ? FIXED_CLOCK : "") + (needsAlias ? THINKING_ALIAS : "") + source.replace(/\r\n?/g, "\n");
    try {
      this.run = compileJinja(this.source);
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
      return this.run({ ...this.tokens, ...settings, messages });
    } catch (error) {
      const roles = messages.map((message) => message.role).join(", ");
      const fault = `the chat template fails on messages with the roles [${roles}] (${messageOf(error)})`;
      throw new TemplateError(this.where, `${fault}. Change the messages or the template.`);
    }
  }

  mentions(text: string): boolean {
    return this.source.includes(text);
  }

  /** This template, after the statements of `prelude`. */
  after(prelude: string): ChatTemplate {
    return prelude === "" ? this : new ChatTemplate(`${prelude}\n${this.source}`, this.tokens, this.where);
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
