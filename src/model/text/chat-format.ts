import { InputError } from "../../support/errors.js";
import type { ChatTemplate, Message } from "./template.js";
import { type AddedToken, anyOf, type Tokenizer } from "./tokenizer.js";

export type { Message };

export interface PromptOptions {
  /** Off by default. */
  thinking?: boolean;
}

/** A conversation that shows which tokens a template puts around turns. */
const PROBE_REPLY = "Probe reply";
const PROBE: Message[] = [
  { role: "user", content: "Probe question" },
  { role: "assistant", content: PROBE_REPLY },
];

/** Templates print these, yet they belong to a reply's text. */
const THINKING_TAGS = ["<think>", "</think>"];

/** Hides some strings behind stand-ins that no tokenizer knows, and brings them back. */
class Disguise {
  /** A Unicode noncharacter, then a private-use character that numbers the string. The mark itself is hidden too. */
  private static readonly MARK = "\uFDD0";
  private static readonly FIRST = 0xf0000;
  private readonly texts: string[];
  private readonly pattern: RegExp;

  constructor(texts: readonly string[]) {
    this.texts = [Disguise.MARK, ...texts];
    this.pattern = anyOf(this.texts);
  }

  hide(text: string): string {
    return text.replace(
      this.pattern,
      (found) => Disguise.MARK + String.fromCodePoint(Disguise.FIRST + this.texts.indexOf(found)),
    );
  }

  readonly restore = (text: string): string =>
    text.replace(/\uFDD0(.)/gu, (found, number) => this.texts[number.codePointAt(0) - Disguise.FIRST] ?? found);
}

/**
 * Turns conversations into a model's token ids, and ids into text. Only the template can place a control token (a
 * special token, a stop token or a turn marker): in a message or a reply, its text is encoded as plain text.
 */
export class ChatFormat {
  /** The token that closes the assistant's turn. */
  readonly endOfTurn: number;
  /** Every token that ends a reply. */
  readonly stopTokens: readonly number[];
  private readonly disguise: Disguise;

  /** `endTokens` are the stop tokens that the model's configs list. */
  constructor(
    private readonly tokenizer: Tokenizer,
    readonly template: ChatTemplate,
    endTokens: readonly number[],
  ) {
    const probe = template.render(PROBE, { thinking: false, open: false });
    this.endOfTurn = this.findEndOfTurn(probe).id;
    this.stopTokens = [...new Set([...endTokens, this.endOfTurn])];
    const markers = tokenizer.split(probe).filter((part) => part.trim() !== "" && !THINKING_TAGS.includes(part));
    const controls = [...tokenizer.addedTokens.values()].filter(
      ({ id, content, special }) =>
        this.stopTokens.includes(id) || markers.includes(content) || (special && !THINKING_TAGS.includes(content)),
    );
    this.disguise = new Disguise(controls.map((token) => token.content));
  }

  /** The prompt as text, up to where the assistant's reply starts. */
  renderPrompt(messages: readonly Message[], options: PromptOptions = {}): string {
    return this.disguise.restore(this.renderDisguised(messages, options));
  }

  /** The ids of `renderPrompt`'s text. A start token is there only if the template prints one. */
  encodePrompt(messages: readonly Message[], options: PromptOptions = {}): number[] {
    return this.tokenizer.encode(this.renderDisguised(messages, options), this.disguise.restore);
  }

  /** A completion to train on: the ids of `text`, then the end-of-turn token. */
  encodeReply(text: string): number[] {
    return [...this.tokenizer.encode(this.disguise.hide(text), this.disguise.restore), this.endOfTurn];
  }

  /** A reply's exact text, without stop tokens or ids past the tokenizer's vocabulary. */
  decode(ids: Iterable<number>): string {
    return this.tokenizer.decode([...ids].filter((id) => !this.stopTokens.includes(id)));
  }

  /** One token, for display. Part of a character shows as U+FFFD, and an id with no token as `<|id:N|>`. */
  tokenText(id: number): string {
    return this.tokenizer.has(id) ? this.tokenizer.decode([id]) : `<|id:${id}|>`;
  }

  private renderDisguised(messages: readonly Message[], { thinking = false }: PromptOptions): string {
    if (thinking && !this.template.hasThinking) {
      throw new InputError(`${this.template.where}: this chat template has no thinking mode. Turn thinking off.`);
    }
    const disguised = messages.map(({ role, content }) => ({ role, content: this.disguise.hide(content) }));
    return this.template.render(disguised, { thinking, open: true });
  }

  /** The added token that the template prints right after a reply, or else the tokenizer's `eos_token`. */
  private findEndOfTurn(probe: string): AddedToken {
    const { where, tokens } = this.template;
    const start = probe.lastIndexOf(PROBE_REPLY);
    if (start < 0) throw new InputError(`${where}: the chat template does not print the messages. Fix or replace it.`);
    const [gap, next] = this.tokenizer.split(probe.slice(start + PROBE_REPLY.length));
    const text = next && gap!.trim() === "" ? next : tokens.eos_token;
    const token = this.tokenizer.addedTokens.get(text ?? "");
    if (token) return token;
    throw new InputError(`${where}: no token ends the assistant's turn. Set eos_token in tokenizer_config.json.`);
  }
}
