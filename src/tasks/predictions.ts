/** Answers that were made earlier, as lines of a file or as texts. */
import { z } from "zod";
import { readJsonLines } from "../data/json-lines.js";
import type { Problem, SourceRow } from "../data/problem.js";
import { column, missingColumn } from "../data/row.js";
import type { Completion } from "../scoring/reward.js";
import { InputError } from "../support/errors.js";
import { type Sample, storedEpisode } from "./sample.js";

/** A JSON Lines file, the texts in the problems' order, or the texts by the problems' ids. */
export type Predictions = string | readonly string[] | Readonly<Record<string, string>>;

/** An answer, with the line that it stands in. */
export interface Prediction extends SourceRow {
  reply: Completion;
  /** The sampled tries of a line of `samples.jsonl`. */
  tries?: Completion[];
  /** Why there is no reply. */
  error?: string;
}

/** The stored answers that an evaluation scores. */
export interface StoredAnswers {
  answers: ReadonlyMap<Problem, Prediction>;
  /** The files that they were read from. */
  files: readonly string[];
  /** All the answers in those files. */
  lines: readonly Prediction[];
}

export const bareCompletion = (text: string): Completion => ({ text, tokenCount: null, finishReason: null });

const storedTry = z.object({ completion: z.string(), episode: storedEpisode.optional() });

function withEpisode({ completion, episode }: Pick<Sample, "completion" | "episode">): Completion {
  return { ...bareCompletion(completion), ...(episode && { transcript: episode }) };
}

function textIn(source: SourceRow, name: string): string {
  const value = column(source, name) ?? "";
  return typeof value === "object" ? "" : String(value).trim();
}

export function finishReasonIn(source: SourceRow): Completion["finishReason"] {
  const reason = textIn(source, "finish_reason").toLowerCase();
  return reason === "stop" || reason === "length" ? reason : null;
}

/** The answer in a line with a `completion`. All else that a line of `samples.jsonl` says of its answer is kept. */
export function predictionIn(source: SourceRow): Prediction {
  const completion = column(source, "completion");
  if (completion === undefined) throw missingColumn(source, "completion", 'Write each line as {"completion": "…"}.');
  if (typeof completion !== "string")
    throw new InputError(`${source.origin}: "completion" is not text. Write it as a string, empty for no reply.`);
  const tokens = textIn(source, "tokens");
  const { episode, tries, request_error, reward_error, correct } = source.row as Partial<Sample>;
  const reply: Completion = {
    ...withEpisode({ completion, episode: storedEpisode.safeParse(episode).success ? episode : undefined }),
    tokenCount: /^\d+$/.test(tokens) ? Number(tokens) : null,
    finishReason: finishReasonIn(source),
  };
  // Some suites' samples have only a reward's error to say that there was no reply.
  const isMissing = completion === "" && correct === null && !episode && reply.finishReason === null;
  const error = request_error ?? (isMissing ? reward_error : undefined);
  return {
    ...source,
    reply,
    ...(z.array(storedTry).safeParse(tries).success && { tries: tries!.map(withEpisode) }),
    ...(typeof error === "string" && { error }),
  };
}

export const nameOf = (given: Predictions) => (typeof given === "string" ? given : "predictions");

export async function readPredictionLines(given: Predictions): Promise<SourceRow[]> {
  if (typeof given === "string") return readJsonLines(given);
  return Object.entries(given).map(([id, completion]) => ({
    row: Array.isArray(given) ? { completion } : { id, completion },
    origin: `predictions.${id}`,
  }));
}
