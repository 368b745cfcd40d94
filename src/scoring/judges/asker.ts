/** Gets verdicts from a model: from its probabilities where it gives them, and otherwise from a validated reply. */
import { setMaxListeners } from "node:events";
import pLimit, { type LimitFunction } from "p-limit";
import { z } from "zod";
import { isOverflow } from "../../chat/chat-api.js";
import { type ChatModel, TooLong } from "../../chat/chat-model.js";
import { type Attempt, Caller, type Usage } from "../../chat/remote/calls.js";
import type { Message } from "../../engine/text/message.js";
import { briefly, InputError } from "../../support/errors.js";
import type { Failure } from "../../support/http.js";
import { sum } from "../../support/numbers.js";
import type { ReplyCache } from "./cache.js";
import { messagesOf, type Question, spoken } from "./prompt.js";
import { NoVerdict, orError, readReply } from "./reply.js";
import type { FullJudgeSettings } from "./settings.js";

/** A question whose verdict is one of a few. */
export interface Choice<V> extends Question {
  /** What the verdict is called in a reply, such as "score". */
  field: string;
  verdicts: readonly V[];
}

export interface Chosen<V> {
  verdict: V;
  /** Of each of the verdicts, where the judge gives them. */
  probabilities?: number[];
  /** Null if the judge weighs, and wrote none. */
  reason: string | null;
}

/** One of several askings of a question. Each has its own seed, and its own place in the cache. */
export interface Repeat {
  index: number;
  of: number;
}

const ONCE: Repeat = { index: 0, of: 1 };
const REPEAT_TEMPERATURE = 0.7;
/** A small model that is asked for a sentence may never stop. */
const REASON_TOKENS = 64;
export const LONGEST_LOCAL_TEXT = 192;

export const reasonText = z.string().trim().min(1);

/** One of `verdicts`, in any letter case, and as a number or as text. */
export function oneOf<V extends string | number>(verdicts: readonly V[]): z.ZodType<V> {
  const plain = (value: unknown) => (typeof value === "object" ? null : String(value).trim().toLowerCase());
  return z.preprocess((value) => verdicts.find((each) => plain(each) === plain(value)), z.literal(verdicts));
}

function softmax(logProbs: readonly number[]): number[] {
  const most = Math.max(...logProbs);
  const weights = logProbs.map((logProb) => Math.exp(logProb - most));
  return weights.map((weight) => weight / sum(weights));
}

/** Every method rejects with a `NoVerdict` if this question got none, and with another error if none ever will. */
export class Asker {
  readonly #caller: Caller;
  readonly #limit: LimitFunction;
  readonly #open = new Map<string, Promise<unknown>>();
  #hasAnswered = false;
  #fatal: unknown;

  constructor(
    private readonly model: ChatModel,
    private readonly settings: FullJudgeSettings,
    private readonly context: { signal: AbortSignal; seed: number; cache?: ReplyCache },
  ) {
    this.#caller = new Caller(settings);
    this.#limit = pLimit(settings.concurrency);
    setMaxListeners(0, context.signal);
  }

  /** Whether verdicts come from probabilities. */
  get weighs(): boolean {
    return this.model.weigh !== undefined;
  }

  /** The most tokens of a written verdict. */
  get replyTokens(): number {
    return this.settings.max_new_tokens;
  }

  get seed(): number {
    return this.context.seed;
  }

  meter(): () => Usage {
    return this.#caller.meter();
  }

  async choose<V extends string | number>(choice: Choice<V>, reasons: boolean, repeat = ONCE): Promise<Chosen<V>> {
    if (this.weighs) return this.#weigh(choice, reasons);
    const { field, verdicts } = choice;
    const allowed = verdicts.map((verdict) => JSON.stringify(verdict)).join(" | ");
    const schema = z.object({ reason: reasonText, [field]: oneOf(verdicts) });
    const reply = await this.read(choice, `{"reason": "one or two sentences", "${field}": ${allowed}}`, schema, repeat);
    return { verdict: reply[field] as V, reason: reply.reason as string };
  }

  /** A reply in JSON, which `shape` shows to the judge and `schema` checks. */
  read<T>(question: Question, shape: string, schema: z.ZodType<T>, repeat = ONCE): Promise<T> {
    const { cache, seed } = this.context;
    const form = `Reply with one JSON object and nothing else: ${shape}`;
    const temperature = this.settings.temperature ?? (repeat.of > 1 ? REPEAT_TEMPERATURE : 0);
    const options = { maxNewTokens: this.settings.max_new_tokens, temperature };
    const request = JSON.stringify([messagesOf(question, form), options, seed, repeat.index]);
    return this.#once(request, async () => {
      const stored = await cache?.read(request);
      try {
        const value = readReply({ text: stored ?? "", finishReason: "stop", tokenCount: null }, schema, question);
        this.#caller.noteCached();
        return value;
      } catch {}
      const { $schema, ...jsonSchema } = z.toJSONSchema(schema);
      let tries = 0;
      const { text, value } = await this.#call(async (attempt) => {
        // At temperature 0, the very same request would get the very same reply.
        const isUnread = attempt.earlier instanceof NoVerdict;
        const again = isUnread
          ? `${form}\nYour reply ${tries} could not be read. Be brief, and keep to this form.`
          : form;
        const asked = { ...options, key: [seed, request, tries++], schema: jsonSchema };
        const reply = await this.#reply(messagesOf(question, again), asked, attempt);
        return { text: reply.text, value: readReply(reply, schema, question) };
      });
      await cache?.write(request, text);
      return value;
    });
  }

  /** A short greedy reply in plain words, which may be empty. It is for a judge that weighs, and may not manage JSON. */
  write(messages: readonly Message[], most = LONGEST_LOCAL_TEXT): Promise<string> {
    const options = { maxNewTokens: Math.min(most, this.settings.max_new_tokens), temperature: 0, key: [] };
    return this.#once(JSON.stringify([messages, most]), () =>
      this.#call(async (attempt) => spoken((await this.#reply(messages, options, attempt)).text)),
    );
  }

  async #reply(messages: readonly Message[], options: Parameters<ChatModel["reply"]>[1], attempt: Attempt) {
    const reply = await this.model.reply(messages, { ...options, signal: attempt.signal });
    this.#hasAnswered = true;
    attempt.answered(reply.promptTokenCount ?? reply.trace?.promptTokens.length, reply.tokenCount);
    return reply;
  }

  async #weigh<V>(choice: Choice<V>, reasons: boolean): Promise<Chosen<V>> {
    const { field, verdicts } = choice;
    const label = `${field[0]!.toUpperCase()}${field.slice(1)}:`;
    const replies = verdicts.map((verdict) => `${label} ${verdict}`);
    const messages = messagesOf(choice, `Reply with "${label}" and one of ${verdicts.join(", ")}.`);
    const probabilities = await this.#once(JSON.stringify(messages), () =>
      this.#call(async ({ answered }) => {
        const { logProbs, promptTokenCount } = await this.model.weigh!(messages, replies);
        answered(promptTokenCount, 0);
        const shares = softmax(logProbs);
        if (shares.length === verdicts.length && shares.every(Number.isFinite)) return shares;
        throw new NoVerdict("unreadable", "the judge gave no finite probability for its verdicts");
      }),
    );
    const best = probabilities.indexOf(Math.max(...probabilities));
    const why: Message[] = [
      { role: "assistant", content: replies[best]! },
      { role: "user", content: "Give the reason for that in one sentence." },
    ];
    // The verdict stands without a reason, for which a prompt near the model's limit leaves no room.
    const reason = reasons ? await orError(this.write([...messages, ...why], REASON_TOKENS)) : null;
    return { verdict: verdicts[best]!, probabilities, reason: typeof reason === "string" ? reason : null };
  }

  /** Equal questions that are open together get one answer, so equal completions in a group get equal rewards. */
  #once<T>(request: string, work: () => Promise<T>): Promise<T> {
    if (!this.#open.has(request)) {
      const answer = this.#limit(work).finally(() => this.#open.delete(request));
      this.#open.set(request, answer);
    }
    return this.#open.get(request) as Promise<T>;
  }

  async #call<T>(request: (attempt: Attempt) => Promise<T>): Promise<T> {
    const { signal } = this.context;
    if (this.#fatal) throw this.#fatal;
    try {
      return await this.#caller.call(request, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof NoVerdict) throw error;
      if (error instanceof TooLong) throw new NoVerdict("too_long", `${error.message} (see max_prompt_tokens)`);
      if (isOverflow(Object(error))) throw new NoVerdict("too_long", briefly(error));
      // A wrong address, key or name shows before any answer. A refusal of one request, as for its length, is its own.
      const { status = 0 } = Object(error) as Failure;
      if (error instanceof InputError && !this.#hasAnswered && !this.weighs && ![400, 409, 413, 422].includes(status)) {
        this.#fatal = error;
        throw error;
      }
      throw new NoVerdict("request", briefly(error));
    }
  }
}
