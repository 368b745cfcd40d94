/**
 * Has problems written until enough are kept. Attempts run side by side but are decided in order, and an attempt's
 * prompt and random numbers follow from its number. So a run that was stopped and resumed keeps the same problems.
 */
import { hash } from "node:crypto";
import { type ChatModel, type Reply, RequestFailed } from "../chat/chat-model.js";
import type { Message } from "../engine/text/message.js";
import { randomStream, type StreamKey } from "../support/random.js";
import { readAnswer } from "../tasks/maths/answer.js";
import { numberOf } from "../tasks/maths/statement.js";
import { MATH_SYSTEM } from "../tasks/maths/task.js";
import { DRAFT_FAULTS, type Draft, readDraft, writerMessages } from "./draft.js";
import { type NearCopy, QuestionIndex } from "./near-copies.js";
import type { Style } from "./styles.js";
import type { Worked } from "./worked.js";

export const DROP_REASONS = [
  "refused",
  ...DRAFT_FAULTS,
  "copy_of_reference",
  "copy_of_generated",
  "unconfirmed",
] as const;
export type DropReason = (typeof DROP_REASONS)[number];

/** Gives what `work` gave in an earlier run, if it did. */
export type Remember = <T>(key: string, work: () => Promise<T>) => Promise<T>;

/** Part of a reply's key, so that what was said of one text is never taken for another. */
export const textKey = (text: string): string => hash("sha256", text).slice(0, 16);

export interface Attempt {
  id: string;
  /** Absent if the problem is kept. */
  reason?: DropReason;
  draft?: Draft;
  /** Of a reply that gave no draft. */
  reply?: string;
  copy?: NearCopy;
  /** The answers of the independent solutions. Null is one that gave none. */
  solved?: (number | null)[];
}

export interface WritingJob {
  writer: ChatModel;
  solver: ChatModel;
  style: Style;
  references: readonly Worked[];
  /** The questions that must not be copied. */
  known: QuestionIndex;
  settings: Record<"count" | "max_attempts" | "examples" | "solutions" | "temperature" | "seed", number> & {
    max_new_tokens: number;
    topics: readonly string[];
  };
  remember: Remember;
  onProgress(kept: number, attempts: number): void;
  signal?: AbortSignal;
}

/** A reply, or the message of a refusal. */
interface Said {
  text: string;
  finishReason: Reply["finishReason"] | "refused";
}

export const MOST_AT_ONCE = 32;
/** Solutions must differ to be independent. */
const SOLVER_TEMPERATURE = 0.7;

/** Up to `count` different items. */
export function drawn<T>(items: readonly T[], count: number, key: StreamKey): T[] {
  const random = randomStream(key);
  const indices = new Set<number>();
  while (indices.size < Math.min(count, items.length)) indices.add(Math.floor(random() * items.length));
  return Array.from(indices, (index) => items[index]!);
}

export async function writeProblems(job: WritingJob): Promise<Attempt[]> {
  const { style, settings, remember, signal } = job;
  const { count, topics, solutions, seed, max_new_tokens: maxNewTokens } = settings;
  const kept = new QuestionIndex(job.known.threshold);
  const majority = Math.floor(solutions / 2) + 1;
  const attempts: Attempt[] = [];
  let found = 0;
  let failure: { error: unknown } | undefined;
  let hasReplies = false;

  /**
   * A refusal that asking again would not change, as by a content filter, stands as the reply. One that comes before
   * any reply may be of every request, so it stops the run unless it is a filter's.
   */
  function asRefusal(error: unknown): Said {
    if (!(error instanceof RequestFailed) || error.mayPass || !(hasReplies || error.status === 200)) throw error;
    return { text: error.message, finishReason: "refused" };
  }

  async function ask(model: ChatModel, messages: Message[], temperature: number, name: StreamKey, about = "") {
    const said = await remember<Said>(name.join(" ") + about, async () => {
      signal?.throwIfAborted();
      if (failure) throw failure.error;
      const options = { maxNewTokens, temperature, key: [seed, ...name] };
      const { text, finishReason } = await model.reply(messages, options).catch(asRefusal);
      if (!failure) job.onProgress(found, attempts.length);
      return { text, finishReason };
    });
    hasReplies = true;
    return said;
  }

  /** The solver sees the question alone, and is asked only until the majority is settled. */
  async function solve(number: number, { question, answer }: Draft): Promise<Pick<Attempt, "solved" | "reason">> {
    const messages: Message[] = [
      { role: "system", content: MATH_SYSTEM },
      { role: "user", content: question },
    ];
    const solved: (number | null)[] = [];
    for (let missing = majority; missing > 0; missing = majority - solved.filter((n) => n === Number(answer)).length) {
      if (solved.length + missing > solutions) return { solved, reason: "unconfirmed" };
      const replies = Array.from({ length: missing }, (_, i) =>
        ask(job.solver, messages, SOLVER_TEMPERATURE, ["solve", number, solved.length + i], ` ${textKey(question)}`),
      );
      await Promise.allSettled(replies);
      for (const { text, finishReason } of await Promise.all(replies))
        solved.push(finishReason === "stop" ? numberOf(readAnswer(text).lenient) : null);
    }
    return { solved };
  }

  async function attempt(number: number): Promise<Attempt> {
    const id = `synth-${number}`;
    const topic = topics[(number - 1) % topics.length]!;
    const messages = writerMessages(style, drawn(job.references, settings.examples, [seed, "examples", number]), topic);
    const { text, finishReason } = await ask(job.writer, messages, settings.temperature, ["write", number]);
    const draft = finishReason === "refused" ? finishReason : readDraft({ text, finishReason }, style, topic);
    if (typeof draft === "string") return { id, reason: draft, reply: text };
    const copy = job.known.find(draft.question);
    if (copy) return { id, reason: "copy_of_reference", draft, copy };
    // A copy of a problem that is kept already is dropped below, and needs no solving.
    return kept.find(draft.question) ? { id, draft } : { id, draft, ...(await solve(number, draft)) };
  }

  const running: Promise<Attempt>[] = [];
  try {
    while (found < count && attempts.length < settings.max_attempts) {
      // As many as the yield so far says are needed, since an endpoint charges for those that are not.
      const needed = Math.ceil(((count - found) * (attempts.length + 1)) / (found + 1));
      while (running.length < Math.min(needed, MOST_AT_ONCE, settings.max_attempts - attempts.length)) {
        const started = attempt(attempts.length + running.length + 1);
        started.catch((error) => {
          failure ??= { error };
        });
        running.push(started);
      }
      const next = await running.shift()!;
      const { id, draft, reason } = next;
      const copy = draft && !next.copy ? kept.find(draft.question) : undefined;
      attempts.push(copy ? { id, reason: "copy_of_generated", draft, copy } : next);
      if (!copy && !reason) {
        kept.add(id, draft!.question);
        found++;
      }
      job.onProgress(found, attempts.length);
    }
    return attempts;
  } finally {
    failure ??= { error: new Error("No more problems are needed.") };
    await Promise.allSettled(running);
  }
}
