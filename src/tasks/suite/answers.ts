/** Gets the answer to each case: from a model, or from those that were stored. */
import type { ChatModel } from "../../chat/chat-model.js";
import { bareCompletion, type Prediction, readPredictions } from "../../eval/predictions.js";
import type { Completion } from "../../scoring/reward.js";
import { briefly, InputError } from "../../support/errors.js";
import { type Case, conversationOf, plainName } from "./settings.js";

/** A reply, or why there is none. */
export type Answer = Completion | { error: string };

export interface AskOptions {
  maxNewTokens: number;
  signal?: AbortSignal;
  onProgress?: (done: number, total: number) => void;
}

/**
 * Asks greedily. An endpoint fails the requests that wait behind a failed one with the very same error. Those were never
 * sent, so they are asked again for as long as a round gets any answer.
 */
export async function askCases(model: ChatModel, cases: readonly Case[], options: AskOptions): Promise<Answer[]> {
  const { maxNewTokens, signal, onProgress } = options;
  const answers = new Map<Case, Answer>();
  const seen = new Set<unknown>();
  let done = 0;

  async function ask(each: Case): Promise<"answered" | "failed" | "unsent"> {
    try {
      const asked = { maxNewTokens, temperature: 0, key: ["suite", each.name], signal };
      const { text, tokenCount = null, finishReason = null } = await model.reply(conversationOf(each), asked);
      if (typeof text !== "string") throw new Error("its reply has no text");
      answers.set(each, { text, tokenCount, finishReason });
      onProgress?.(++done, cases.length);
      return "answered";
    } catch (error) {
      answers.set(each, { error: `no answer: ${briefly(error)}` });
      if (seen.has(error)) return "unsent";
      seen.add(error);
      return "failed";
    }
  }

  onProgress?.(0, cases.length);
  for (let open = cases; open.length > 0; ) {
    const outcomes = await Promise.all(open.map(ask));
    signal?.throwIfAborted();
    open = outcomes.includes("answered") ? open.filter((_, i) => outcomes[i] === "unsent") : [];
  }
  if (done < cases.length) onProgress?.(cases.length, cases.length);
  return cases.map((each) => answers.get(each)!);
}

/** A JSON Lines file, the texts in the cases' order, or the texts by the cases' names. */
export type StoredAnswers = string | readonly string[] | Readonly<Record<string, string>>;

async function predictionsIn(stored: StoredAnswers): Promise<Prediction[]> {
  if (typeof stored === "string") return readPredictions(stored);
  const isList = Array.isArray(stored);
  return Object.entries(stored).map(([id, text]) => ({ id: isList ? undefined : id, reply: bareCompletion(text) }));
}

/** By name if the answers have an `id`, and otherwise in the order of `all` the suite's cases. */
export async function storedAnswers(stored: StoredAnswers, all: readonly Case[]): Promise<(each: Case) => Answer> {
  const where = typeof stored === "string" ? stored : "predictions";
  const predictions = await predictionsIn(stored);
  const isNamed = predictions.some(({ id }) => id !== undefined);
  if (!isNamed && predictions.length !== all.length) {
    throw new InputError(
      `${where}: the number of answers is ${predictions.length}, and of cases ${all.length}. Give one for each case in ` +
        'order, or give each its case\'s name as "id".',
    );
  }
  const replies = new Map<string, Answer>();
  for (const [i, { id, reply, error }] of predictions.entries()) {
    const name = isNamed ? id && plainName(id) : all[i]!.name;
    if (name === undefined) throw new InputError(`${where}: answer ${i + 1} has no "id", as others have. Add it.`);
    if (replies.has(name)) throw new InputError(`${where} has two answers for ${JSON.stringify(name)}. Keep one.`);
    replies.set(name, error === undefined ? reply : { error });
  }
  if (!all.some(({ name }) => replies.has(name))) {
    const example = JSON.stringify(all[0]!.name.slice(0, 60));
    throw new InputError(`${where}: no "id" is a case's name, such as ${example}. Change them, or leave them out.`);
  }
  return ({ name }) => replies.get(name) ?? { error: `no answer: ${where} has none of this name` };
}
