/** The replies of one episode, as a tree by what each goes on from, and the sequences that they make. */
import type { Trace } from "../../chat/chat-model.js";
import type { Thread } from "../../chat/transcript.js";
import type { Message } from "../../engine/text/message.js";
import { withoutThought } from "../../engine/text/thinking.js";
import { joinedTrace } from "../episode.js";

export interface Turn {
  /** Names its random numbers. It follows from what was asked, and not from when. */
  id: string;
  /** The turn whose prompt and reply its own prompt extends. */
  parent?: Turn;
  asked: readonly Message[];
  reply: Message;
  tokenCount: number | null;
  trace?: Trace;
}

export interface Sequence extends Thread {
  trace?: Trace;
}

const byId = (a: Turn, b: Turn) => (a.id < b.id ? -1 : 1);

function sequenceOf(turns: readonly Turn[]): Sequence {
  const messages = turns.flatMap(({ asked, reply }, i) => [
    ...(i > 0 ? asked.slice(turns[i - 1]!.asked.length + 1) : []),
    reply,
  ]);
  const traces = turns.flatMap(({ trace }) => trace ?? []);
  return { prompt: [...turns[0]!.asked], messages, ...(traces.length > 0 && { trace: joinedTrace(traces) }) };
}

/**
 * Each turn is in exactly one sequence. Where several go on from one, the longest line continues it, and the others
 * have it as their prompt. The sequence that ends with `answer` comes first, and then the longer ones. Nothing depends
 * on the order of `turns`, which is that of arrival.
 */
export function sequencesOf(turns: readonly Turn[], answer: string | undefined): Sequence[] {
  const sorted = turns.toSorted(byId);
  const lines: Turn[][] = [];
  const longestFirst = (a: Turn[], b: Turn[]) => b.length - a.length;
  const lineFrom = (turn: Turn): Turn[] => {
    const [longest = [], ...others] = sorted
      .filter(({ parent }) => parent === turn)
      .map(lineFrom)
      .sort(longestFirst);
    lines.push(...others);
    return [turn, ...longest];
  };
  const roots = sorted.filter(({ parent }) => !parent).map(lineFrom);
  const answers = (line: Turn[]) => Number(withoutThought(line.at(-1)!.reply.content) === answer?.trim());
  return [...roots, ...lines].sort((a, b) => answers(b) - answers(a) || longestFirst(a, b)).map(sequenceOf);
}
