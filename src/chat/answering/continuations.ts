/**
 * Lets a server go on from the ids that it sampled, as training does for a user's agent. A template would show the model
 * its earlier replies in another form: without their thinking, or with their calls spelt anew.
 */
import type { PromptOptions } from "../../engine/text/chat-format.js";
import type { Message } from "../../engine/text/message.js";
import type { Answer, Ask, OnWords } from "./ask.js";
import { canGoOn, type Exchanged, messageOfReply, nameAfter, namesOf, promptAfter } from "./history.js";
import { type TokenModel, tokenAnswer } from "./token-answer.js";

/** The latest replies are kept, up to so many tokens with their prompts. */
const MOST_TOKENS = 2 ** 22;

const sizeOf = ({ promptTokens, tokens }: Exchanged) => promptTokens.length + tokens.length;

/** Equal replies may differ in their thinking, so they are told apart by a call's id where the client has kept that. */
function keysOf(name: string, { tool_calls = [] }: Message): string[] {
  return tool_calls[0]?.id ? [`${name} ${tool_calls[0].id}`, name] : [name];
}

export class Continuations {
  readonly #kept = new Map<string, Exchanged>();
  #tokens = 0;

  /** `prepared` gives a request's messages and options as `model.encode` renders them. */
  constructor(
    private readonly prepared: (messages: readonly Message[], options: PromptOptions) => [Message[], PromptOptions],
  ) {}

  /** As `tokenAnswer`. */
  async answer(model: TokenModel, ask: Ask, signal: AbortSignal, onWords: OnWords): Promise<Answer> {
    const { chat } = model;
    const [messages, options] = this.prepared(ask.messages, ask);
    const names = namesOf(messages, options, ask.caller);
    const exchanges: Exchanged[] = [];
    const continuing: TokenModel = {
      ...model,
      encode: (given, asked) => {
        const [at, past] = this.#latestIn(messages, names) ?? [];
        if (!past) return model.encode(given, asked);
        return promptAfter(chat, past, messages.slice(at! + 1), this.prepared([], asked)[1]);
      },
      start: (jobs, ...rest) =>
        model.start(jobs, ...rest).map(async (reply, i) => {
          exchanges[i] = { promptTokens: jobs[i]!.prompt, tokens: (await reply).tokens };
          return reply;
        }),
    };
    const answer = await tokenAnswer(continuing, ask, signal, onWords);
    for (const [i, said] of answer.replies.entries()) {
      if (!canGoOn(chat, exchanges[i]!, said)) continue;
      const reply = messageOfReply(said);
      for (const key of keysOf(nameAfter(names.at(-1)!, reply), reply)) this.#keep(key, exchanges[i]!);
    }
    return answer;
  }

  #latestIn(messages: readonly Message[], names: readonly string[]): [number, Exchanged] | undefined {
    for (let at = messages.length - 1; at >= 0; at--) {
      const key = keysOf(names[at]!, messages[at]!).find((each) => this.#kept.has(each));
      if (key) return [at, this.#kept.get(key)!];
    }
    return undefined;
  }

  #keep(key: string, exchange: Exchanged): void {
    this.#forget(key);
    this.#kept.set(key, exchange);
    this.#tokens += sizeOf(exchange);
    for (const oldest of this.#kept.keys()) {
      if (this.#tokens <= MOST_TOKENS) break;
      this.#forget(oldest);
    }
  }

  #forget(key: string): void {
    const exchange = this.#kept.get(key);
    if (exchange) this.#tokens -= sizeOf(exchange);
    this.#kept.delete(key);
  }
}
