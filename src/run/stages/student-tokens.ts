/** Writes a teacher's replies in the student's template and tokens, as if the student had sampled them. */

import type { ChatModel, Reply, Trace } from "../../chat/chat-model.js";
import type { Thread } from "../../chat/transcript.js";
import type { Problem } from "../../data/problem.js";
import type { Message, ToolSpec } from "../../engine/text/message.js";
import { Sequences } from "../../engine/text/sequences.js";
import { splitThinking } from "../../engine/text/thinking.js";
import { translateCalls, writeToolCalls } from "../../engine/text/tool-calls.js";
import { type GroupPlayer, rollReplies } from "../../tasks/group.js";
import type { TrainingJob } from "../job.js";

/** A prompt may ask any model to write its thinking out. */
function asksForThinking(messages: readonly Message[]): boolean {
  return messages.some(({ role, content }) => role !== "assistant" && content.includes("<think>"));
}

/** Rewards see a reply as the student will learn it: at its length in those tokens, and with thinking only if it `thinks`. */
export function inStudentTokens(
  teacher: ChatModel,
  { files: { chat }, task, prompts }: Pick<TrainingJob, "files" | "task" | "prompts">,
  thinks: boolean,
): ChatModel & GroupPlayer {
  const sequences = new Sequences(chat);
  /** By a request's last message. A transcript does not say which tools a user's agent offered. */
  const toolsAfter = new WeakMap<Message, readonly ToolSpec[] | undefined>();

  function tracesOf({ prompt, messages: turns }: Thread, tools: readonly ToolSpec[] | undefined): Trace[] {
    if (turns.length === 0) return [];
    return sequences.of([{ prompt, turns, isVerbatim: !thinks }], { thinking: prompts.thinking, tools }).map((each) => {
      const { prompt: promptTokens, completion: tokens, mask } = sequences.encode(each);
      return { promptTokens, tokens, mask, logProbs: [] };
    });
  }

  function traced(problem: Problem, reply: Reply): Reply {
    if (reply.finishReason === "length") return reply;
    const { text, transcript } = reply;
    const tools = task.offered?.(problem);
    const content = tools ? translateCalls(text, "tags", chat.toolFormat.syntax, tools) : text;
    const [trace, ...more] = transcript
      ? [transcript, ...(transcript.others ?? [])].flatMap((each) =>
          tracesOf(each, toolsAfter.get(each.prompt.at(-1)!)),
        )
      : tracesOf({ prompt: task.messages(problem), messages: [{ role: "assistant", content }] }, tools);
    return trace ? { ...reply, trace: { ...trace, more } } : reply;
  }

  return {
    async reply(messages, options) {
      toolsAfter.set(messages.at(-1)!, options.tools);
      const reply = await teacher.reply(messages, options);
      if (reply.finishReason === "length") return reply;
      const text = thinks || asksForThinking(messages) ? reply.text : splitThinking(reply.text).said;
      return { ...reply, text, tokenCount: chat.encodeReply(writeToolCalls(text, reply.toolCalls ?? [])).length };
    },
    release: (episode) => teacher.release?.(episode),
    playReplies: async (group) => (await rollReplies(group)).map((reply) => traced(group.problem, reply)),
  };
}
