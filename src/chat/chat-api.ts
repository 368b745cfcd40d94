/** A `ChatModel` over anything that takes the request of an OpenAI chat completion, and gives its response. */
import type { LimitFunction } from "p-limit";
import type { Message } from "../engine/text/message.js";
import { withOpeningTag } from "../engine/text/thinking.js";
import { type Failure, TransferError } from "../support/http.js";
import { streamWords } from "../support/random.js";
import { type ChatModel, type Reply, type ReplyOptions, RequestFailed } from "./chat-model.js";
import { withoutKey } from "./endpoint-key.js";
import { type Completion, type Echo, readCompletion, usageIn } from "./openai/completion.js";
import { apiChoice, apiMessages, apiTools, type ChatApiRequest } from "./openai/request.js";
import type { Attempt, Caller } from "./remote/calls.js";
import { explain, explainOutage, isWorthRetrying, type Remote } from "./remote/failures.js";

export interface ChatApi extends Remote {
  /** Makes one try. It also gets what `request` was made from, and the try's own `signal`. */
  complete(
    request: ChatApiRequest,
    messages: readonly Message[],
    options: ReplyOptions & { signal: AbortSignal },
  ): Promise<unknown>;
  /** Is shown each reply. */
  onCompletion?(completion: Completion): void;
  limit: LimitFunction;
  caller: Caller;
  /** Whether the model is to think. Without it, the server decides. */
  thinking?: boolean;
}

/** How servers refuse a conversation that is longer than their model's context. */
const OVERFLOW = /context[ _](?:length|size|window|holds)|(?:prompt|input) is too long/i;

export function isOverflow(error: Error): boolean {
  return [400, 413, 422].includes((error as Failure).status ?? 0) && OVERFLOW.test(error.message);
}

/** After so many failures in a row, a greeting shows whether the fault lies with those prompts or with the server. */
const FAILURES_BEFORE_PROBE = 16;
const GREETING: Message[] = [{ role: "user", content: "Hi" }];

const CUT_OFF: Reply = { text: "", finishReason: "length", tokenCount: 0 };

export function chatApiModel(api: ChatApi): ChatModel {
  const { caller, thinking } = api;
  /** Each episode's tokens up to its latest reply, where the server counts them, and what it wants back. */
  const episodes = new WeakMap<object, { tokens: number; echoes: Map<number, Echo> }>();
  let hasAnswered = false;
  let failuresInARow = 0;
  let lastDoom: Error | undefined;

  async function ask(messages: readonly Message[], options: ReplyOptions): Promise<Reply> {
    const { tools = [], episode, maxTokens = Infinity } = options;
    const past = episode && episodes.get(episode);
    const room = maxTokens - (past?.tokens ?? 0);
    if (room <= 0) return { ...CUT_OFF };
    const request = {
      messages: apiMessages(messages, past?.echoes),
      ...apiTools(tools, options),
      ...apiChoice(options.asked?.sampling),
      max_tokens: Math.min(options.maxNewTokens, room),
      temperature: options.temperature,
      seed: streamWords(options.key)[0] >>> 1,
      ...(thinking !== undefined && { chat_template_kwargs: { enable_thinking: thinking } }),
    };
    const attempt = async ({ signal, answered }: Attempt) => {
      const body = await api
        .complete(request, messages, { ...options, signal })
        .catch((error) => Promise.reject(TransferError.from(error)));
      const { prompt_tokens, completion_tokens } = usageIn(body);
      answered(prompt_tokens, completion_tokens);
      return readCompletion(withoutKey(body, api.key), options, thinking);
    };
    try {
      const completion = await caller.call(attempt, options.signal, (error) => isWorthRetrying(error, hasAnswered));
      const { reply, echo } = completion;
      reply.text = withOpeningTag(reply.text);
      hasAnswered = true;
      failuresInARow = 0;
      api.onCompletion?.(completion);
      const tokens = (reply.promptTokenCount ?? 0) + (reply.tokenCount ?? 0);
      if (episode) episodes.set(episode, { tokens, echoes: new Map(past?.echoes).set(messages.length, echo) });
      return reply;
    } catch (error) {
      options.signal?.throwIfAborted();
      // An episode that outgrows the server's context has met a token limit, as it would in a local model.
      if (past && isOverflow(error as Error)) return { ...CUT_OFF };
      throw explain(error, api, hasAnswered);
    }
  }

  /** The error for a failed request, which is that of an outage if no prompt gets an answer. */
  async function judged(error: Error, { episode: _, ...options }: ReplyOptions): Promise<Error> {
    if (!(error instanceof RequestFailed) || ++failuresInARow < FAILURES_BEFORE_PROBE) return error;
    failuresInARow = 0;
    return ask(GREETING, options).then(
      () => error,
      (again) => (again instanceof RequestFailed ? explainOutage(again) : again),
    );
  }

  return {
    reply(messages, options) {
      const doomBefore = lastDoom;
      return api.limit(async () => {
        // What dooms one request also fails those queued behind it, which would cost time and money for no result.
        if (lastDoom !== doomBefore) throw lastDoom;
        return ask(messages, options).catch(async (thrown) => {
          const error = await judged(thrown, options);
          options.signal?.throwIfAborted();
          if (!(error instanceof RequestFailed)) lastDoom = error;
          throw error;
        });
      });
    },
  };
}
