/** One reply from a model that continues token ids, as text that streams and ends at a stop string. */
import type { TopLogProbs } from "../../engine/sampling/choice.js";
import type { Sampled, SampleRequest } from "../../engine/sampling/sampler.js";
import type { ChatFormat } from "../../engine/text/chat-format.js";
import type { Sampling } from "./ask.js";
import { type Piece, TextStream } from "./text-stream.js";

export interface TokenSource {
  chat: ChatFormat;
  /** The most tokens of a prompt and its reply. */
  context: number;
  sample(request: SampleRequest): Promise<Sampled>;
}

export interface ReplyJob {
  prompt: readonly number[];
  /** Whether the reply goes on from the prompt's text, and is no text of its own. */
  continues?: boolean;
  onPiece(piece: Piece): void;
}

/** Enough for a character of four bytes. */
const TOKENS_BEFORE = 4;
const STOPPED = Symbol("a stop string");

/** The reply's tokens end with the one that ended it. A `sample` that does not stream has them read at its end. */
export async function tokenReply(
  { chat, context, sample }: TokenSource,
  { prompt, continues, onPiece }: ReplyJob,
  { maxNewTokens = context, stop, seed: _, ...settings }: Sampling,
  own: Pick<SampleRequest, "key" | "signal" | "episode">,
): Promise<Sampled> {
  const stream = new TextStream((ids) => chat.decode(ids), stop, continues ? prompt.slice(-TOKENS_BEFORE) : []);
  const reply: Sampled = { tokens: [], logProbs: [], finishReason: "stop" };
  let opened = continues ? "" : chat.openedThinking(prompt);
  const give = ({ text, tokens }: Piece) => {
    if (text === "" && tokens.length === 0) return;
    onPiece({ text: opened + text, tokens });
    opened = "";
  };
  const onTokens = (tokens: number[], logProbs: number[], top?: TopLogProbs[]) => {
    for (const [i, id] of tokens.entries()) {
      reply.tokens.push(id);
      reply.logProbs.push(logProbs[i]!);
      if (!chat.stopTokens.includes(id)) stream.push(id, logProbs[i]!, top?.[i]);
      if (stream.isStopped) throw STOPPED;
    }
    give(stream.take());
  };
  const limit = Math.min(maxNewTokens, context - prompt.length);
  try {
    const sampled = await sample({ ...settings, ...own, prompt, maxNewTokens: limit, onTokens });
    const read = reply.tokens.length;
    onTokens(sampled.tokens.slice(read), sampled.logProbs.slice(read), sampled.topLogProbs?.slice(read));
    reply.finishReason = sampled.finishReason;
  } catch (error) {
    if (error !== STOPPED) throw error;
  }
  give(stream.end());
  return reply;
}
