/** The parts of a request that some models refuse, and that it can do without. */
import type { TransferError } from "../support/http.js";
import { REASONING_FIELDS } from "./openai/completion.js";
import type { ChatApiRequest } from "./openai/request.js";

interface Part {
  /** How a refusal names it. */
  named: RegExp;
  /** The request without it. Undefined if it has none. */
  drop(request: ChatApiRequest): ChatApiRequest | undefined;
}

const field = (name: keyof ChatApiRequest, named: RegExp): Part => ({
  named,
  drop: ({ [name]: given, ...rest }) => (given === undefined ? undefined : (rest as ChatApiRequest)),
});

/** An error may quote the whole request, so the parts that matter least come first. */
const PARTS = {
  chat_template_kwargs: field("chat_template_kwargs", /chat_template_kwargs|enable_thinking/i),
  reasoning_effort: field("reasoning_effort", /reasoning.?effort/i),
  max_tokens: {
    named: /max_completion_tokens|unsupported.*max_tokens/i,
    drop: ({ max_tokens, ...rest }) => (max_tokens ? { ...rest, max_completion_tokens: max_tokens } : undefined),
  },
  temperature: field("temperature", /temperature/i),
  seed: field("seed", /\bseed\b/i),
  response_format: field("response_format", /response_format|json_schema/i),
  // Some providers give their reasoning, and refuse to get it back.
  reasoning: {
    named: new RegExp(`\\b(${REASONING_FIELDS.join("|")})\\b`),
    drop(request) {
      if (!request.messages.some((message) => REASONING_FIELDS.some((name) => name in message))) return undefined;
      const kept = (message: object) => Object.entries(message).filter(([name]) => !REASONING_FIELDS.includes(name));
      return { ...request, messages: request.messages.map((message) => Object.fromEntries(kept(message)) as never) };
    },
  },
} satisfies Record<string, Part>;

export type Refusable = keyof typeof PARTS;

/** The ways to tell a model whether to think. Each server knows one of them, or none. */
export const THINKING_FIELDS = ["reasoning_effort", "chat_template_kwargs"] as const;

export function without(request: ChatApiRequest, refused: Iterable<Refusable>): ChatApiRequest {
  return [...refused].reduce((rest, name) => (PARTS[name] as Part).drop(rest) ?? rest, request);
}

/**
 * The part of `request` that `error` may be about. Some servers do not say what they refuse, so until one `hasAnswered`,
 * the fields that only some know are suspected too.
 */
export function refusedPart({ status, message }: TransferError, request: ChatApiRequest, hasAnswered: boolean) {
  if (status !== 400 && status !== 422) return undefined;
  const present = (Object.keys(PARTS) as Refusable[]).filter((name) => PARTS[name].drop(request));
  const unnamed = hasAnswered ? undefined : THINKING_FIELDS.find((name) => present.includes(name));
  return present.find((name) => PARTS[name].named.test(message)) ?? unnamed;
}
