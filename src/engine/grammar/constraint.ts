/** Holds replies to a JSON Schema, or to well-formed calls of tools. Nothing of the library is loaded before it is needed. */
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import type { Constraint, Matcher } from "../sampling/choice.js";
import type { ChatFormat } from "../text/chat-format.js";
import type { ToolSpec } from "../text/message.js";
import type { Answer } from "./jobs.js";
import type { ReplyForm } from "./reply.js";
import { type GrammarThread, GrammarThreads, Lost, type ThreadLimits } from "./threads.js";
import { STEERING } from "./vocabulary.js";

export interface Wanted {
  /** The JSON Schema of a reply that calls no tool. */
  answer?: Record<string, unknown> | undefined;
  tools?: readonly (ToolSpec & { strict?: boolean })[] | undefined;
  /** "auto" by default. */
  toolChoice?: "auto" | "required" | { name: string } | undefined;
  /** True by default. */
  parallelCalls?: boolean | undefined;
}

/** A schema is too large or is not supported. `tool` says whose it is, unless it is the answer's or all together. */
export class SchemaRefused extends InputError {
  constructor(
    reason: string,
    readonly tool?: string,
  ) {
    super(
      oneLine(
        `${tool === undefined ? "The schema" : `The schema of the tool "${tool}"`} cannot be enforced: ${reason}.`,
      ),
    );
  }
}

/** Of all the schemas of one request, as JSON text. */
const MOST_CHARACTERS = 200_000;
/** A reply whose last mask took longer is not waited for. */
const SLOW_MS = 20;

const pools = new WeakMap<ChatFormat, GrammarThreads>();
let replyCount = 0;

/** The threads of a model. `limits` count only at the first call. */
export function threadsOf(chat: ChatFormat, limits?: ThreadLimits): GrammarThreads {
  const { template, thinkingTags, stopTokens } = chat;
  const thinks = template.hasThinking || template.alwaysThinks || template.mentions(thinkingTags[0]!);
  if (!pools.has(chat))
    pools.set(chat, new GrammarThreads({ ...chat.pieces, stopTokens, ...(thinks && { thinkingTags }) }, limits));
  return pools.get(chat)!;
}

/** Asks again for as long as a thread is lost for another job's fault. */
async function untilAnswered(ask: () => Promise<Answer>): Promise<Answer> {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      if (!(error instanceof Lost)) throw error;
    }
  }
}

class ThreadMatcher implements Matcher {
  readonly #id = replyCount++;
  readonly #tokens: number[] = [];
  #thread: GrammarThread | undefined;
  #wasSlow = false;
  #isClosed = false;

  constructor(
    private readonly chat: ChatFormat,
    private readonly start: { form: string; opening: string },
    private readonly vocab: number,
  ) {}

  get isSlow(): boolean {
    const thread = this.#thread?.isAlive ? this.#thread : threadsOf(this.chat).threadFor(this.start.form);
    return this.#wasSlow || thread.compiling > 0 || (thread !== this.#thread && !thread.knows(this.start.form));
  }

  async next(token?: number): Promise<Int32Array | undefined> {
    if (token !== undefined && this.chat.stopTokens.includes(token)) return undefined;
    if (token !== undefined) this.#tokens.push(token);
    const { mask, ms = 0 } = await untilAnswered(() => this.#ask()).catch((error) => {
      throw new Error(`The reply's grammar has failed: ${oneLine(messageOf(error))}.`);
    });
    if (!mask) return undefined;
    this.#wasSlow = ms > SLOW_MS;
    // The model may have more ids than the tokenizer has tokens, or fewer.
    const fitted = new Int32Array(Math.ceil(this.vocab / 32));
    fitted.set(mask.subarray(0, fitted.length));
    const size = Math.min(this.vocab, this.chat.pieces.pieces.length);
    if (size % 32 > 0) fitted[size >> 5]! &= ~(-1 << size);
    if (fitted.every((word) => word === 0))
      throw new Error("The model has no token that lets the reply fit its schema.");
    return fitted;
  }

  close(): void {
    this.#isClosed = true;
    this.#thread?.replies.delete(this.#id);
    this.#thread?.ask({ kind: "close", id: this.#id }).catch(() => {});
  }

  /** A new thread is told the whole reply so far. */
  async #ask(): Promise<Answer> {
    if (this.#isClosed) return {};
    const [id, { start }] = [this.#id, this];
    if (this.#thread?.isAlive) return this.#thread.ask({ kind: "mask", id, tokens: this.#tokens.slice(-1) });
    this.#thread = threadsOf(this.chat).threadFor(start.form);
    this.#thread.replies.add(id);
    const asked = [
      this.#thread.compile(start.form),
      this.#thread.ask({ kind: "mask", id, tokens: this.#tokens, start }),
    ];
    return (await Promise.all(asked))[1]!;
  }
}

function formOf(
  chat: ChatFormat,
  { answer, tools = [], toolChoice = "auto", parallelCalls = true }: Wanted,
): ReplyForm | undefined {
  const isForced = toolChoice !== "auto";
  const callable = typeof toolChoice === "object" ? tools.filter(({ name }) => name === toolChoice.name) : tools;
  if (callable.length === 0 && isForced)
    throw new InputError("The tool choice needs a tool that is not among the tools.");
  if (callable.length === 0) return answer && { answer };
  if (!answer && !isForced && parallelCalls && !callable.some(({ strict }) => strict)) return undefined;
  return {
    answer,
    calls: {
      syntax: chat.toolFormat.syntax,
      tools: callable.map(({ name, parameters, strict = false }) => ({ name, parameters, strict })),
      isForced,
      isParallel: parallelCalls && typeof toolChoice !== "object",
    },
  };
}

function textOf(form: ReplyForm): string {
  let text: string;
  try {
    text = JSON.stringify(form);
  } catch {
    throw new SchemaRefused("it is nested too deeply");
  }
  if (text.length > MOST_CHARACTERS)
    throw new SchemaRefused(`it is too large: it has over ${MOST_CHARACTERS} characters`);
  return text;
}

/**
 * Undefined if nothing that is wanted needs a grammar. One constraint serves any number of replies. A reply may think
 * first, unless its prompt has closed the thinking.
 */
export async function constrain(
  chat: ChatFormat,
  wanted: Wanted,
  signal?: AbortSignal,
): Promise<Constraint | undefined> {
  const given = formOf(chat, wanted);
  if (!given) return undefined;
  const form = textOf(given);
  const compile = async () => (signal?.aborted ? {} : threadsOf(chat).threadFor(form).compile(form));
  const { refusal, tool } = await untilAnswered(compile).catch((error): Answer => ({ refusal: messageOf(error) }));
  signal?.throwIfAborted();
  if (refusal !== undefined) throw new SchemaRefused(refusal, tool);
  return {
    start(prompt, vocab) {
      const hasThought = /<\/think>\s*$/.test(chat.inUsualTags(chat.spell(prompt.slice(-8))));
      const opening = chat.openedThinking(prompt) ? STEERING.thinks : hasThought ? STEERING.hasThought : "";
      return new ThreadMatcher(chat, { form, opening }, vocab);
    },
  };
}
