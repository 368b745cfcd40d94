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

/** How a server refuses a field that it does not know, which it may not name. */
const UNKNOWN =
  /(unknown|unrecogni[sz]ed|unsupported|unexpected|extra|additional) (\w+ )?(param|field|arg|propert|input)/i;

const PARTS = {
  max_tokens: {
    named: /max_completion_tokens|unsupported.*max_tokens/i,
    drop: ({ max_tokens, ...rest }) => (max_tokens ? { ...rest, max_completion_tokens: max_tokens } : undefined),
  },
  temperature: field("temperature", /temperature/i),
  seed: field("seed", /\bseed\b/i),
  response_format: field("response_format", /response_format|json_schema/i),
  chat_template_kwargs: field("chat_template_kwargs", /chat_template_kwargs|enable_thinking/i),
  // Some providers give their reasoning, and refuse to get it back.
  reasoning: {
    named: new RegExp(`\\b(${REASONING_FIELDS.join("|")})\\b`),
    drop(request) {
      if (!request.messages.some((message) => REASONING_FIELDS.some((name) => name in message))) return undefined;
      const kept = (message: object) => Object.entries(message).filter(([name]) => !REASONING_FIELDS.includes(name));
      return { ...request, messages: request.messages.map((message) => Object.fromEntries(kept(message)) as never) };
    },
  },
  reasoning_effort: field("reasoning_effort", /reasoning|thinking/i),
} satisfies Record<string, Part>;

export type Refusable = keyof typeof PARTS;

/** The ways to tell a model whether to think. Each server knows one of them, or none. */
export const THINKING_FIELDS = ["chat_template_kwargs", "reasoning_effort"] as const;

export function without(request: ChatApiRequest, refused: Iterable<Refusable>): ChatApiRequest {
  return [...refused].reduce((rest, name) => (PARTS[name] as Part).drop(rest) ?? rest, request);
}

/** The part of `request` that `error` may be about. */
export function refusedPart({ status, message }: TransferError, request: ChatApiRequest): Refusable | undefined {
  if (status !== 400 && status !== 422) return undefined;
  const present = (Object.keys(PARTS) as Refusable[]).filter((name) => PARTS[name].drop(request));
  const unnamed = UNKNOWN.test(message) ? THINKING_FIELDS.find((name) => present.includes(name)) : undefined;
  return present.find((name) => PARTS[name].named.test(message)) ?? unnamed;
}
