/** OpenAI's text completions: the prompt goes on as it stands, with no chat template. */

import type { Piece, ScoredToken } from "../chat/answering/text-stream.js";
import { usageOf } from "../chat/openai/server/chat.js";
import { samplingOf } from "../chat/openai/server/fields.js";
import { sum } from "../support/numbers.js";
import type { CompletionRequest } from "./requests.js";
import type { Service } from "./service.js";

export interface CompletionChoice {
  index: number;
  text: string;
  logprobs: object | null;
  finish_reason: string | null;
}

/** Starts a request's replies, or throws at once. `onDelta` follows them, and never before this has returned. */
export function startCompletion(
  service: Service,
  request: CompletionRequest,
  signal: AbortSignal,
  onDelta: (delta: CompletionChoice) => void = () => {},
) {
  const { chat } = service.model;
  const { prompt: written, n } = request;
  const isOne = typeof written === "string" || written.every((item) => typeof item === "number");
  const given = (isOne ? [written] : written) as (string | number[])[];
  service.requireModel(request.model);
  service.requireRoom(given.length * n);
  const prompts = given.map((each) => service.rawPrompt(each, "prompt"));

  const choiceAt = (index: number) => {
    const source = given[Math.floor(index / n)]!;
    const promptText = typeof source === "string" ? source : chat.spell(source);
    const choiceOf = ({ text, tokens }: Piece, finish_reason: string | null): CompletionChoice => {
      // Tokens that are parts of characters share a text, under which the first of them stands.
      const scoreOf = ({ id, logProb, top = [] }: ScoredToken) => {
        const scores = new Map<string, number>();
        for (const each of [...top, { token: id, logProb }]) {
          const key = chat.tokenText(each.token);
          if (!scores.has(key)) scores.set(key, each.logProb);
        }
        return Object.fromEntries(scores);
      };
      const logprobs = request.logprobs !== undefined && {
        tokens: tokens.map(({ id }) => chat.tokenText(id)),
        token_logprobs: tokens.map(({ logProb }) => logProb),
        top_logprobs: tokens.map(scoreOf),
        text_offset: tokens.map(({ offset }) => promptText.length + offset),
      };
      return { index, text, logprobs: logprobs || null, finish_reason };
    };
    const pieces: Piece[] = [];
    const send = ({ text, tokens }: Piece, reason: string | null = null) => {
      pieces.push({ text: request.echo && pieces.length === 0 ? promptText + text : text, tokens });
      onDelta(choiceOf(pieces.at(-1)!, reason));
    };
    const finish = (reason: string) => {
      send({ text: "", tokens: [] }, reason);
      const whole = { text: pieces.map(({ text }) => text).join(""), tokens: pieces.flatMap(({ tokens }) => tokens) };
      return choiceOf(whole, reason);
    };
    return { prompt: prompts[Math.floor(index / n)]!, continues: true, onPiece: send, finish };
  };

  const jobs = Array.from({ length: given.length * n }, (_, index) => choiceAt(index));
  const replies = service.start(
    jobs,
    { ...samplingOf(request, request.max_tokens), topLogProbs: request.logprobs },
    signal,
  );
  return Promise.all(replies).then((sampled) => ({
    choices: jobs.map(({ finish }, i) => finish(sampled[i]!.finishReason)),
    usage: usageOf({
      promptTokens: sum(prompts.map((prompt) => prompt.length)),
      replyTokens: sum(sampled.map(({ tokens }) => tokens.length)),
    }),
  }));
}
