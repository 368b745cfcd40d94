/** Plays one episode. It only awaits the model and its surroundings, so a slow tool holds up no other episode. */

import type { ChatModel, Reply, ReplyOptions, Trace } from "../chat/chat-model.js";
import { discounted, type Ending, type Transcript } from "../chat/transcript.js";
import type { Message, ToolCall, ToolSpec } from "../engine/text/message.js";
import { parseToolCalls } from "../engine/text/tool-calls.js";
import { mask, maskFailure } from "../support/masking.js";
import { BrokenCall, Fault, isFault } from "./fault.js";
import { type EpisodeSettings, episodeTokens } from "./settings.js";
import type { ToolResult } from "./tools/tool.js";

/** What one episode acts on. Any method may reject with a `Fault`. */
export interface Surroundings {
  prompt: Message[];
  tools: readonly ToolSpec[];
  /** Runs one of `tools`. */
  call(name: string, args: Record<string, unknown>): Promise<ToolResult>;
  environment?: {
    gamma: number;
    /** An `isUnplayed` step only shows its cost. It has no part in whether the episode succeeded. */
    step(
      messages: readonly Message[],
      isUnplayed?: boolean,
    ): Promise<{ observation?: string; reward: number; done: boolean }>;
    /** Frees the episode's state, and may say whether it succeeded. */
    end(): Promise<boolean | undefined>;
  };
}

export type Limits = Pick<EpisodeSettings, "max_turns" | "max_tokens" | "max_calls_per_turn" | "max_result_characters">;
export interface Sampling extends Pick<ReplyOptions, "maxNewTokens" | "temperature" | "key"> {
  /** Whether the replies will be trained on. A user's agent then has no say in how they are sampled. */
  training?: boolean;
}

/** The turns as one sequence. Each prompt extends the turn before, so the last one holds every token. */
export function joinedTrace(traces: readonly Trace[]): Trace {
  const promptTokens = traces[0]?.promptTokens ?? [];
  const last = traces.at(-1);
  const tokens = last ? [...last.promptTokens.slice(promptTokens.length), ...last.tokens] : [];
  const mask = tokens.map(() => false);
  for (const turn of traces) {
    const start = turn.promptTokens.length - promptTokens.length;
    mask.fill(true, start, start + turn.tokens.length);
  }
  return { promptTokens, tokens, mask, logProbs: traces.flatMap(({ logProbs }) => logProbs) };
}

class Play {
  readonly messages: Message[] = [];
  readonly replies: Reply[] = [];
  readonly rewards: number[] = [];
  #calls = 0;

  constructor(
    readonly model: ChatModel,
    readonly surroundings: Surroundings,
    readonly limits: Limits,
    readonly sampling: Sampling,
  ) {}

  async run(): Promise<Ending> {
    const { surroundings, limits, messages } = this;
    for (let turn = 1; ; turn++) {
      const reply = await this.#ask(turn);
      if (reply.finishReason === "length") return "token_limit";
      const calls = messages.at(-1)!.tool_calls;
      // Nobody would read the results of the last turn's calls, but they may change an environment.
      if (calls && (turn < limits.max_turns || surroundings.environment)) await this.#answer(calls);
      if (!calls && (await this.#step())) return "done";
      if (turn === limits.max_turns) return "turn_limit";
    }
  }

  async #ask(turn: number): Promise<Reply> {
    const { model, surroundings, sampling, limits, messages } = this;
    const { prompt, tools } = surroundings;
    const key = turn === 1 ? sampling.key : [...sampling.key, turn];
    // The first reply tells how long the prompt is.
    const [first] = this.replies;
    const promptTokens = first?.trace?.promptTokens.length ?? first?.promptTokenCount ?? 0;
    const maxTokens = first ? episodeTokens(limits, promptTokens) : (limits.max_tokens ?? undefined);
    const { maxNewTokens, temperature } = sampling;
    const options = { maxNewTokens, temperature, key, tools, episode: this, maxTokens };
    const reply = await model.reply([...prompt, ...messages], options);
    if (reply.finishReason === "length" && reply.tokenCount === 0) {
      if (turn > 1) return reply;
      const within =
        limits.max_tokens === null
          ? "the planned length. Set episode.max_tokens"
          : `${maxTokens} tokens (episode.max_tokens)`;
      throw new Fault(`The prompt leaves no room for a reply within ${within}`);
    }
    const isRead = reply.toolCalls !== undefined || tools.length === 0;
    const { content, calls } = isRead ? { content: reply.text, calls: reply.toolCalls } : parseToolCalls(reply.text);
    const numbered = calls?.map((call) => ({ ...call, id: call.id ?? `call_${++this.#calls}` }));
    messages.push({ role: "assistant", content, ...(numbered?.length && { tool_calls: numbered }) });
    this.replies.push({ ...reply, text: content });
    return reply;
  }

  /** Calls run in the order written, since one may depend on what another has changed. */
  async #answer(calls: readonly ToolCall[]): Promise<void> {
    for (const [i, call] of calls.entries()) {
      const refusal = this.#whyRefused(call, i);
      const { text, isError } =
        refusal === undefined
          ? await this.surroundings.call(call.name, call.arguments)
          : { text: refusal, isError: true };
      const content = this.#clipped(isError ? `Error: ${maskFailure(text)}` : text);
      this.messages.push({
        role: "tool",
        name: call.name,
        tool_call_id: call.id,
        content,
        ...(isError && { is_error: true }),
      });
    }
  }

  #whyRefused({ name, invalid }: ToolCall, index: number): string | undefined {
    const names = this.surroundings.tools.map((tool) => tool.name);
    const most = this.limits.max_calls_per_turn;
    if (index >= most) return `not run, as a turn may make only ${most} call${most === 1 ? "" : "s"}.`;
    if (invalid) return `the call cannot be read: ${invalid.reason}.`;
    return names.includes(name) ? undefined : `there is no tool ${JSON.stringify(name)}. Use: ${names.join(", ")}.`;
  }

  /** Whether the episode is done. */
  async #step(): Promise<boolean> {
    const { prompt, environment } = this.surroundings;
    if (!environment) return true;
    const { observation, reward, done } = await environment.step([...prompt, ...this.messages]);
    this.rewards.push(reward);
    if (observation !== undefined) this.messages.push({ role: "user", content: this.#clipped(observation) });
    return done;
  }

  /**
   * What the steps that are left would cost a model that says nothing. Were they free, running on or breaking a call
   * would be the cheapest way through an environment whose steps cost.
   */
  async unplayedCosts(): Promise<number[]> {
    const { prompt, environment } = this.surroundings;
    const messages = [...prompt, ...this.messages];
    const costs: number[] = [];
    while (environment && this.rewards.length + costs.length < this.limits.max_turns) {
      messages.push({ role: "assistant", content: "" });
      const step = await environment.step([...messages], true).catch((error) => void faultOf(error));
      if (step) costs.push(Math.min(0, step.reward));
      if (!step || step.done) break;
      messages.push({ role: "user", content: this.#clipped(step.observation!) });
    }
    return costs.some((cost) => cost < 0) ? costs : [];
  }

  /** A result or an observation as the model may see it. */
  #clipped(whole: string): string {
    const text = mask(whole);
    const most = this.limits.max_result_characters;
    if (text.length <= most) return text;
    const start = text.slice(0, most).replace(/[\uD800-\uDBFF]$/, "");
    return `${start}\n[${text.length - start.length} more characters]`;
  }
}

/** The fault's message. Any other error is thrown on. */
function faultOf(error: unknown): string {
  if (isFault(error)) return error.message;
  throw error;
}

/** An environment that simply runs out of turns has cut nothing off. */
function isCutOff({ ending, messages }: Transcript): boolean {
  return ending === "token_limit" || (ending === "turn_limit" && messages.at(-1)!.role !== "user");
}

function asOneReply(replies: readonly Reply[], transcript: Transcript): Reply {
  const traces = replies.flatMap(({ trace }) => trace ?? []);
  return {
    text: transcript.ending === "failed" ? "" : (replies.at(-1)?.text ?? ""),
    finishReason: isCutOff(transcript) ? "length" : "stop",
    tokenCount: replies.reduce<number | null>(
      (total, { tokenCount }) => (total === null || tokenCount === null ? null : total + tokenCount),
      0,
    ),
    ...(traces.length === replies.length && { trace: joinedTrace(traces) }),
    transcript,
  };
}

/**
 * The episode as one reply: its text is the last turn's, its tokens are those of every turn, and it is cut off if a
 * limit kept the model from finishing. One that has failed has no text. A fault is recorded in its transcript, and
 * never rejects.
 */
export async function playEpisode(
  model: ChatModel,
  start: () => Promise<Surroundings>,
  limits: Limits,
  sampling: Sampling,
): Promise<Reply> {
  const surroundings = await start().catch(faultOf);
  if (typeof surroundings === "string")
    return asOneReply([], { prompt: [], messages: [], ending: "fault", fault: surroundings });
  const { prompt, environment } = surroundings;
  const play = new Play(model, surroundings, limits, sampling);
  const transcript: Transcript = { prompt, messages: play.messages, ending: "fault" };
  const recordFault = (error: unknown) => {
    const message = faultOf(error);
    if ((transcript.fault ?? transcript.failure) !== undefined) return undefined;
    Object.assign(
      transcript,
      error instanceof BrokenCall ? { ending: "failed", failure: message } : { ending: "fault", fault: message },
    );
    return undefined;
  };
  let costs: number[] = [];
  try {
    transcript.ending =
      (await play
        .run()
        .catch(recordFault)
        .finally(() => model.release?.(play))) ?? transcript.ending;
    // An episode that spent turns on tools has steps left too, but they are tried only where steps are known to cost.
    const hasStalled = transcript.ending === "turn_limit" && play.rewards.some((reward) => reward < 0);
    if (isCutOff(transcript) || hasStalled || transcript.ending === "failed") costs = await play.unplayedCosts();
  } finally {
    const succeeded = await environment?.end().catch(recordFault);
    if (succeeded !== undefined) transcript.succeeded = succeeded;
  }
  if (environment) {
    transcript.step_rewards = play.rewards;
    if (costs.length > 0) transcript.unplayed_costs = costs;
    transcript.return = discounted([...play.rewards, ...costs], environment.gamma);
  }
  return asOneReply(play.replies, transcript);
}
