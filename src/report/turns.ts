import { messageText, type Transcript } from "../chat/transcript.js";
import type { Message } from "../engine/text/message.js";
import { clipped } from "./clip.js";
import type { Turn } from "./page/data.js";

function turnOf(message: Message): Turn {
  const { role, name, is_error } = message;
  const text = clipped(messageText(message));
  if (role === "assistant") return { speaker: "model", kind: "reply", text };
  return {
    speaker: role === "tool" ? clipped(name || "tool") : "environment",
    kind: is_error ? "error" : "result",
    text,
  };
}

/** An episode for the page, from its environment's opening if it has one, and with its fault as a last turn. */
export function turnsOf(episode: Transcript | undefined): Turn[] | undefined {
  if (!episode) return undefined;
  const { prompt, messages, step_rewards, failure, fault = failure } = episode;
  const turns = [...(step_rewards ? prompt.slice(-1) : []), ...messages].map(turnOf);
  return fault === undefined ? turns : [...turns, { speaker: "fault", kind: "error", text: clipped(fault) }];
}
