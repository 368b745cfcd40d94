/** Reads a reply, as it streams, into its thinking, its text and its calls. */
import type { ChatFormat } from "../../engine/text/chat-format.js";
import { parseToolCalls } from "../../engine/text/tool-calls.js";
import { type Ask, newId, type Said, type Score, type TokenScore, type Words } from "./ask.js";
import { CallStream } from "./call-stream.js";
import type { Piece, ScoredToken } from "./text-stream.js";
import { ThinkingStream } from "./thinking-stream.js";

export class ReplyReader {
  thinkingTokens = 0;
  readonly #thinking: ThinkingStream | undefined;
  readonly #calls: CallStream | undefined;
  /** The length of the tag that stands before the first token, if the prompt has opened the thinking. */
  readonly #opened: number;
  /** Tokens that may yet turn out to be thinking. */
  readonly #unplaced: ScoredToken[] = [];
  readonly #whole = { thinking: "", text: "", scores: [] as TokenScore[] };

  /** `opening` is the start of a call that `prompt` has written for the model. */
  constructor(
    private readonly chat: ChatFormat,
    private readonly ask: Ask,
    prompt: readonly number[],
    opening: string,
  ) {
    this.#opened = chat.openedThinking(prompt).length;
    if (!ask.keepsThinking && !opening) this.#thinking = new ThinkingStream();
    if (ask.tools.length === 0) return;
    const { syntax } = chat.toolFormat;
    this.#calls = new CallStream(syntax, (text) => parseToolCalls(text, syntax, ask.tools), opening);
  }

  push(piece: Piece, isLast = false): Words {
    const { thinking, text: answer } = this.#thinking?.push(piece.text, isLast) ?? { thinking: "", text: piece.text };
    const text = this.#calls ? this.#calls.push(answer) : answer;
    const tokens = this.#answerTokens(piece.tokens, isLast);
    const scores = this.ask.logprobs === undefined ? [] : tokens.map((token) => this.#scored(token));
    this.#whole.thinking += thinking;
    this.#whole.text += text;
    for (const score of scores) this.#whole.scores.push(score);
    return { thinking, text, scores };
  }

  end(finishReason: Said["finishReason"]): Said {
    this.push({ text: "", tokens: [] }, true);
    const { text: rest = "", calls: made = [] } = this.#calls?.end() ?? {};
    const calls = made.slice(0, this.ask.parallelCalls ? undefined : 1).map((call) => ({ id: newId("call"), ...call }));
    return { ...this.#whole, text: this.#whole.text + rest, calls, finishReason };
  }

  /** The tokens that have turned out to hold some of the answer. */
  #answerTokens(more: readonly ScoredToken[], isLast: boolean): ScoredToken[] {
    for (const token of more) this.#unplaced.push(token);
    const start = this.#thinking ? this.#thinking.answerAt : 0;
    if (start === undefined && !isLast) return [];
    const tokens = this.#unplaced.splice(0);
    const from = (start ?? Infinity) - this.#opened;
    const kept = tokens.filter(({ id, offset }) => offset >= from || offset + this.chat.decode([id]).length > from);
    this.thinkingTokens += tokens.length - kept.length;
    return kept;
  }

  #scored({ id, logProb, top = [] }: ScoredToken): TokenScore {
    const scoreOf = (token: number, logprob: number): Score => ({
      token: this.chat.tokenText(token),
      logprob,
      bytes: this.chat.tokenBytes(token),
    });
    return { ...scoreOf(id, logProb), top_logprobs: top.map(({ token, logProb }) => scoreOf(token, logProb)) };
  }
}
