import { SYNTAXES } from "./call-syntaxes.js";
import { Disguise } from "./disguise.js";
import { isToolTurn, type Message, type ToolSpec } from "./message.js";
import { type ChatTemplate, type PromptDefaults, TemplateError } from "./template.js";
import {
  inOwnTags,
  inUsualTags,
  NO_THOUGHT,
  OWN_TAGS,
  type OwnTags,
  openingOf,
  splitThinking,
  THINKING_TAGS,
} from "./thinking.js";
import type { AddedToken, Tokenizer } from "./tokenizer.js";
import { writeToolCalls } from "./tool-calls.js";
import { type ToolFormat, templateInput, toolFormatOf } from "./tool-format.js";

export type { Message };

export interface PromptOptions {
  /** Off by default. */
  thinking?: boolean;
  /** The tools that the model may call. */
  tools?: readonly ToolSpec[];
}

/** Text on its way to the tokenizer, in which whatever must not become a control token is disguised. */
export type Draft = string & { readonly isDraft: true };

/** A conversation that shows which tokens a template puts around turns. */
const PROBE_REPLY = "Probe reply";
const PROBE: Message[] = [
  { role: "user", content: "Probe question" },
  { role: "assistant", content: PROBE_REPLY },
];

/** Stands for a reply that has been sampled already. No disguised text can hold it. */
const SAMPLED = `${Disguise.MARK}sampled`;

/** A template that does not know the usual tags takes a turn's thinking as `reasoning_content`. */
function withThinkingApart(message: { role: string; content: string }) {
  const { block, said, thinking } = splitThinking(message.content);
  return message.role === "assistant" && block ? { ...message, content: said, reasoning_content: thinking } : message;
}

/**
 * Turns conversations into a model's token ids, and ids into text. Only the template can place a control token (a
 * special token, a stop token or a turn marker): in a message or a reply, its text is encoded as plain text. What
 * comes from a tool or an environment gives no added token at all, so neither `<think>` nor `</tool_response>`.
 */
export class ChatFormat {
  /** The token that closes the assistant's turn. */
  readonly endOfTurn: number;
  /** Every token that ends a reply. */
  readonly stopTokens: readonly number[];
  /** The tokens that open and close the model's thinking. Text from `decode` and for `encodeReply` has the usual tags. */
  readonly thinkingTags: readonly string[];
  /** What replies write their calls and thinking with. These may be special tokens, and yet are part of the text. */
  readonly replyMarks: readonly string[];
  private readonly ownTags: OwnTags | undefined;
  private readonly disguise: Disguise;
  private readonly tools: ToolFormat | TemplateError;
  /** The template, after what it needs for tools. */
  private readonly toolTemplate: () => ChatTemplate;
  /** The token that closes a turn with calls, and the text before it, if it is not `endOfTurn`. */
  private readonly endOfCalls: { id: number; after: string } | undefined;

  /** `endTokens` are the stop tokens that the model's configs list. */
  constructor(
    private readonly tokenizer: Tokenizer,
    readonly template: ChatTemplate,
    endTokens: readonly number[],
  ) {
    const probe = template.render(PROBE, { thinking: false, open: false });
    this.endOfTurn = this.findEndOfTurn(probe).id;
    const isToken = (text: string) => tokenizer.addedTokens.has(text);
    this.ownTags = OWN_TAGS.find(({ tags }) => tags.every((tag) => isToken(tag) && template.mentions(tag)));
    this.thinkingTags = this.ownTags?.tags ?? THINKING_TAGS;
    this.tools = toolFormatOf(template, isToken);
    let toolTemplate: ChatTemplate | undefined;
    this.toolTemplate = () => (toolTemplate ??= template.after(this.toolFormat.prelude));
    const { open, close, afterName, parameters, stop } = SYNTAXES["syntax" in this.tools ? this.tools.syntax : "tags"];
    this.replyMarks = [open, close, afterName, ...(parameters?.quotes ?? []), ...this.thinkingTags];
    const stopsCalls = stop && tokenizer.addedTokens.get(stop);
    this.endOfCalls = stopsCalls ? { id: stopsCalls.id, after: close } : undefined;
    this.stopTokens = [...new Set([...endTokens, this.endOfTurn, this.endOfCalls?.id ?? this.endOfTurn])];
    // Templates print the thinking tags, yet those belong to a reply's text.
    const markers = tokenizer.split(probe).filter((part) => part.trim() !== "" && !THINKING_TAGS.includes(part));
    const controls = [...tokenizer.addedTokens.values()].filter(
      ({ id, content, special }) =>
        this.stopTokens.includes(id) || markers.includes(content) || (special && !THINKING_TAGS.includes(content)),
    );
    const added = [...tokenizer.addedTokens.keys()].filter((content) => content.trim() !== "");
    this.disguise = new Disguise(
      controls.map((token) => token.content),
      added,
      this.replyMarks,
    );
  }

  /** Throws if the template has a format that cannot be followed. */
  get toolFormat(): ToolFormat {
    if (this.tools instanceof TemplateError) throw this.tools;
    return this.tools;
  }

  /** The source of a template that renders in other runtimes as this format does, with `defaults` where they give none. */
  templateSource(defaults: PromptDefaults): string {
    return (this.tools instanceof TemplateError ? this.template : this.toolTemplate()).sourceWith(defaults);
  }

  /** The prompt as text, up to where the assistant's reply starts. */
  renderPrompt(messages: readonly Message[], options: PromptOptions = {}): string {
    return this.textOf(this.draftPrompt(messages, options));
  }

  /** The ids of `renderPrompt`'s text. A start token is there only if the template prints one. */
  encodePrompt(messages: readonly Message[], options: PromptOptions = {}): number[] {
    return this.encodeDraft(this.draftPrompt(messages, options));
  }

  /** The ids of text that is to be continued as it stands. Here the text of a control token does give that token. */
  encodeRaw(text: string): number[] {
    return this.tokenizer.encode(text);
  }

  /** A completion to train on: the ids of `text`, then the token that ends it. */
  encodeReply(text: string): number[] {
    const draft = this.draftReply({ role: "assistant", content: text });
    return [...this.encodeDraft(draft), this.endOf(draft)];
  }

  /** The stop token that follows a reply. */
  endOf(reply: Draft): number {
    return this.endOfCalls && reply.endsWith(this.endOfCalls.after) ? this.endOfCalls.id : this.endOfTurn;
  }

  /**
   * The ids that go between a reply's `last` token and the next reply: `messages`, and the start of the assistant's turn.
   * A reply that was cut off gets its end token, and so do calls that lack the one with which their results begin.
   * Earlier turns are not rendered again, since a template may rewrite them, as Qwen3's drops their thinking.
   */
  encodeFollowUp(messages: readonly Message[], options: PromptOptions = {}, last = this.endOfTurn): number[] {
    const ids = this.encodeDraft(this.draftFollowUp(messages, options));
    const isEnded = ids[0] === this.endOfCalls?.id ? last === ids[0] : this.stopTokens.includes(last);
    return isEnded ? ids.slice(1) : ids;
  }

  encodeDraft(draft: Draft): number[] {
    return this.tokenizer.encode(draft, this.disguise.restore);
  }

  textOf(draft: Draft): string {
    return this.disguise.restore(draft);
  }

  draftPrompt(messages: readonly Message[], { thinking, tools }: PromptOptions = {}): Draft {
    const hidden = messages.map((message) => this.hidden(message));
    return this.render(hidden, { thinking, tools: this.disguise.hideIn(tools) }) as Draft;
  }

  /** An assistant's turn with its calls, without the token that ends it. */
  draftReply(turn: Message): Draft {
    const { content, tool_calls = [] } = this.hidden(turn);
    if (tool_calls.length === 0) return inOwnTags(content, this.ownTags) as Draft;
    const { block, said } = splitThinking(content);
    return (inOwnTags(block, this.ownTags) + writeToolCalls(said, tool_calls, this.toolFormat.syntax)) as Draft;
  }

  /** It begins with the token that ends the reply before it. */
  draftFollowUp(messages: readonly Message[], { thinking }: PromptOptions = {}): Draft {
    const hidden = messages.map((each) => this.hidden(each, true));
    const tool_calls = (hidden[0]?.role === "tool" ? hidden : [])
      .filter(({ role }) => role === "tool")
      .map(({ tool_call_id: id, name = "probe" }) => ({ id, name, arguments: { value: SAMPLED } }));
    const hasCalls = tool_calls.length > 0;
    const reply: Message = { role: "assistant", ...(hasCalls ? { content: "", tool_calls } : { content: SAMPLED }) };
    const text = this.render([PROBE[0]!, reply, ...hidden], { thinking });
    const endOfTurn = this.tokenText((hasCalls ? this.endOfCalls?.id : undefined) ?? this.endOfTurn);
    const sampled = text.lastIndexOf(SAMPLED);
    const start = sampled < 0 ? -1 : text.indexOf(endOfTurn, sampled);
    if (start >= 0) return text.slice(start) as Draft;
    throw new TemplateError(
      this.template.where,
      `the chat template does not end an earlier reply with ${endOfTurn}, so a conversation ` +
        "cannot go on. Fix or replace it.",
    );
  }

  /**
   * What the text of a reply to `prompt` begins with: `<think>` if the prompt has opened the thinking, and else nothing.
   * With that in front, a reply shows by itself where its thinking lies, and no reader of it needs the prompt.
   */
  openedThinking(prompt: readonly number[]): string {
    return openingOf(this.inUsualTags(this.tokenizer.decode(prompt.slice(-16))));
  }

  inUsualTags(text: string): string {
    return inUsualTags(text, this.ownTags);
  }

  /** `prompt` with any thinking that it opens closed, for a reply that must begin with its answer. */
  withoutOpenThinking(prompt: readonly number[]): number[] {
    return [...prompt, ...(this.openedThinking(prompt) ? this.encodeRaw(inOwnTags(NO_THOUGHT, this.ownTags)) : [])];
  }

  /** A reply's exact text, without stop tokens or ids past the tokenizer's vocabulary. */
  decode(ids: Iterable<number>): string {
    return this.inUsualTags(this.tokenizer.decode([...ids].filter((id) => !this.stopTokens.includes(id))));
  }

  /** The text of `ids` for display, stop tokens included. */
  spell(ids: readonly number[]): string {
    return this.tokenizer.decode(ids);
  }

  /** One token, for display. Part of a character shows as U+FFFD, and an id with no token as `<|id:N|>`. */
  tokenText(id: number): string {
    return this.tokenizer.has(id) ? this.tokenizer.decode([id]) : `<|id:${id}|>`;
  }

  get pieces(): Tokenizer["pieces"] {
    return this.tokenizer.pieces;
  }

  /** One token in UTF-8, which may be part of a character. */
  tokenBytes(id: number): number[] {
    return this.tokenizer.bytes(id);
  }

  private hidden(message: Message, isForeign = false): Message {
    const { role, content } = message;
    const own = isToolTurn(message) ? this.disguise.hideIn(message) : { role };
    if (role !== "tool" && !isForeign)
      return {
        ...own,
        content: role === "assistant" ? this.disguise.hideInReply(content) : this.disguise.hide(content),
      };
    // Most vocabularies spell this tag in plain tokens, so hiding it would not keep a result from ending itself.
    return { ...own, content: this.disguise.hideAll(content.replaceAll("</tool_response>", "<\\/tool_response>")) };
  }

  private render(hidden: readonly Message[], { thinking = false, tools = [] }: PromptOptions): string {
    if (thinking && !this.template.hasThinking && !this.template.alwaysThinks) {
      throw new TemplateError(this.template.where, `this chat template has no thinking mode. Turn thinking off.`);
    }
    const usesTools = tools.length > 0 || hidden.some(isToolTurn);
    const input = usesTools
      ? templateInput(this.toolFormat.syntax, hidden, tools)
      : { messages: hidden, tools: undefined };
    const messages = this.ownTags ? input.messages.map(withThinkingApart) : input.messages;
    return (usesTools ? this.toolTemplate() : this.template).render(messages, {
      thinking,
      open: true,
      tools: input.tools,
    });
  }

  /** The added token that the template prints right after a reply, or else the tokenizer's `eos_token`. */
  private findEndOfTurn(probe: string): AddedToken {
    const { where, tokens } = this.template;
    const start = probe.lastIndexOf(PROBE_REPLY);
    if (start < 0) throw new TemplateError(where, `the chat template does not print the messages. Fix or replace it.`);
    const [gap, next] = this.tokenizer.split(probe.slice(start + PROBE_REPLY.length));
    const text = next && gap!.trim() === "" ? next : tokens.eos_token;
    const token = this.tokenizer.addedTokens.get(text ?? "");
    if (token) return token;
    throw new TemplateError(where, `no token ends the assistant's turn. Set eos_token in tokenizer_config.json.`);
  }
}
