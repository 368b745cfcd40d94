import { messageText, type Transcript } from "../chat/transcript.js";
import type { Message } from "../engine/text/message.js";
import { clipped } from "./clip.js";
import type { Turn } from "./page/data.js";

function turnOf(message: Message, other = "environment"): Turn {
  const { role, name, is_error } = message;
  const text = clipped(messageText(message));
  if (role === "assistant") return { speaker: "model", kind: "reply", text };
  return {
    speaker: role === "tool" ? clipped(name || "tool") : other,
    kind: is_error ? "error" : "result",
    text,
  };
}

/** Each conversation of a user's agent, with its prompt, as the agent wrote that itself. */
function callsOf({ prompt, messages, others = [] }: Transcript): Turn[] {
  return [...others, { prompt, messages }].flatMap((thread, i) => {
    const speaker = others.length > 0 ? `prompt ${i + 1} of ${others.length + 1}` : "prompt";
    const lines = thread.prompt.map((each) => `${each.role}: ${messageText(each)}`);
    const text = [lines.slice(0, -1).join("\n"), lines.at(-1)!]
      .filter(Boolean)
      .map((part) => clipped(part))
      .join("\n");
    const later = thread.messages.map((message) => turnOf(message, message.role));
    return [{ speaker, kind: "prompt", text } as const, ...later];
  });
}

/** An episode for the page, from its environment's opening if it has one, and with its fault as a last turn. */
export function turnsOf(episode: Transcript | undefined): Turn[] | undefined {
  if (!episode) return undefined;
  const { prompt, messages, step_rewards, failure, fault = failure } = episode;
  const shown = [...(step_rewards ? prompt.slice(-1) : []), ...messages];
  const turns = episode.model_calls ? callsOf(episode) : shown.map((message) => turnOf(message));
  if (episode.limit) turns.push({ speaker: "limit", kind: "error", text: episode.limit });
  return fault === undefined ? turns : [...turns, { speaker: "fault", kind: "error", text: clipped(fault) }];
}
