/** Lays a conversation out for training, so that each of the assistant's turns follows the context that it has in use. */
import type { ChatFormat, Draft, PromptOptions } from "./chat-format.js";
import type { Message } from "./message.js";
import { NO_THOUGHT, openingOf, splitThinking } from "./thinking.js";

/** A prompt, which the template renders anew, and the turns that go on from it as those of an episode do. */
export interface Demonstration {
  prompt: readonly Message[];
  /** They begin with the assistant's, and each of those is trained. */
  turns: readonly Message[];
  /** The prompt's draft, where the caller has it already. */
  draft?: Draft;
  /** The turns' thinking stays as it is written, whatever the prompt opens or closes. */
  isVerbatim?: boolean;
}

/** A prompt, a reply, and so on in turn. Each later prompt is only what follows the reply before it, from its end token. */
export type Sequence = Draft[];

export function hasThought({ role, content }: Message): boolean {
  return role === "assistant" && !splitThinking(content).isEmpty;
}

export class Sequences {
  /** The empty thinking that the template puts before a reply that has none, with thinking on. */
  readonly #emptyThinking: string;

  constructor(readonly chat: ChatFormat) {
    const question = { role: "user", content: "Probe question" };
    const messages = [question, { role: "assistant", content: "Probe reply" }];
    const prompt = chat.template.render([question], { thinking: true, open: true });
    const whole = chat.template.render(messages, { thinking: true, open: false });
    this.#emptyThinking = whole.startsWith(prompt) ? splitThinking(whole.slice(prompt.length)).block : "";
  }

  /**
   * As few sequences as hold the turns of one conversation. A prompt goes on from the sequence before it if the template
   * has left that as it was. One that rewrites earlier turns, as Qwen3's drops their thinking, starts another.
   */
  of(shown: readonly Demonstration[], options: PromptOptions = {}): Sequence[] {
    const sequences: Sequence[] = [];
    let before: Draft | undefined;
    for (const { prompt, turns, draft, isVerbatim } of shown) {
      // With thinking off the prompt has closed the block, so a turn that thinks gets the prompt that lets it.
      const thinking = options.thinking || (!isVerbatim && this.chat.template.hasThinking && turns.some(hasThought));
      const text =
        (thinking === Boolean(options.thinking) && draft) || this.chat.draftPrompt(prompt, { ...options, thinking });
      const goesOn = before !== undefined && text.startsWith(before + this.chat.tokenText(this.chat.endOf(before)));
      if (!goesOn) sequences.push([]);
      const sequence = sequences.at(-1)!;
      sequence.push(goesOn ? (text.slice(before!.length) as Draft) : text);
      let next = 0;
      for (const [i, turn] of turns.entries()) {
        if (turn.role !== "assistant") continue;
        if (i > 0) sequence.push(this.chat.draftFollowUp(turns.slice(next, i), { thinking }));
        sequence.push(isVerbatim ? this.chat.draftReply(turn) : this.#reply(turn, sequence.at(-1)!, thinking));
        next = i + 1;
      }
      before = sequence.join("") as Draft;
    }
    return sequences;
  }

  /** A sequence's ids. Replies are trained with the token that ends them, and `mask` tells them from the rest. */
  encode(sequence: Sequence): { prompt: number[]; completion: number[]; mask?: boolean[] } {
    return { prompt: this.chat.encodeDraft(sequence[0]!), ...this.encodeTurns(sequence) };
  }

  /** Those of its ids that follow the prompt. */
  encodeTurns([, ...rest]: Sequence): { completion: number[]; mask?: boolean[] } {
    const { chat } = this;
    const parts = rest.map((draft, i) =>
      i % 2 === 0 ? [...chat.encodeDraft(draft), chat.endOf(draft)] : chat.encodeDraft(draft).slice(1),
    );
    const mask = parts.length > 1 && parts.flatMap((ids, i) => ids.map(() => i % 2 === 0));
    return { completion: parts.flat(), ...(mask && { mask }) };
  }

  /** A turn as the model is to write it after `prompt`, so that its thinking is opened once and closed once. */
  #reply(turn: Message, prompt: string, thinking: boolean): Draft {
    const { block, said } = splitThinking(turn.content);
    let start = block && said === "" ? `${block.trimEnd()}\n\n` : block;
    const ending = this.chat.inUsualTags(prompt.slice(-32));
    if (openingOf(ending)) {
      // Logs of such a model may lack the tag that its prompt wrote.
      start = block ? start.replace(/^\s*<think>\s*/, "") : said.includes("</think>") ? "" : NO_THOUGHT;
    } else if (/<\/think>\s*$/.test(ending)) start = "";
    else if (thinking && !block) start = this.#emptyThinking;
    const draft = (content: string) => this.chat.draftReply({ role: "assistant", content });
    return (draft(start) + this.chat.draftReply({ ...turn, content: said })) as Draft;
  }
}
