/** Has a user's own agent play episodes, against an address on loopback where each episode has a key. */
import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import type { Answerer, Ask } from "../../chat/answering/ask.js";
import { Refusal } from "../../chat/answering/refusal.js";
import type { ChatModel, Reply } from "../../chat/chat-model.js";
import { apiMessages } from "../../chat/openai/request.js";
import { listenForKeys } from "../../chat/openai/server/app.js";
import { asTrained } from "../../chat/trained-prompt.js";
import type { Transcript } from "../../chat/transcript.js";
import type { Row } from "../../data/problem.js";
import type { TrainedPrompt } from "../../engine/model/files/trained-prompt.js";
import type { Message } from "../../engine/text/message.js";
import { withoutThought } from "../../engine/text/thinking.js";
import type { Copy } from "../../support/modules/copy.js";
import { known, sum } from "../../support/numbers.js";
import type { StreamKey } from "../../support/random.js";
import { untilAborted } from "../../support/timeout.js";
import type { Sampling } from "../episode.js";
import { BrokenCall, Fault, isFault } from "../fault.js";
import type { LinkOptions } from "../link.js";
import { type Hosted, hostFile, hostObject } from "../module.js";
import type { AgentSettings } from "../settings.js";
import type { RolloutInput } from "./function.js";
import { MODEL_NAME, Recorder, type Rules, type Watcher } from "./recorder.js";
import maker, { type Outcome, RolloutService } from "./service.js";
import { sequencesOf } from "./turns.js";

/** What an episode starts from. `key` names its `random`. */
export interface Start {
  row: Row;
  messages: Message[];
  key: StreamKey;
}

export type Opening = Pick<Ask, "messages" | "tools">;

/** The episodes at once for a model that does not say how many replies it works on. */
const USUAL_BATCH = 64;
/** How long a function has to end once its episode is over. */
const GRACE_MS = 1000;
/** How long a trial waits for the requests that are sent together with the first. */
const GATHERING_MS = 50;
/** These are seldom the policy's doing, so too many of them stop the run. */
const BUGS = ["TypeError", "ReferenceError"];

/** How clients tell of a request that they have cancelled. How long the trainer takes is not the policy's doing. */
const GAVE_UP = /abort|time(?:d )?out/i;

const IMPATIENT =
  "it stopped waiting for the model, which answers many episodes at once. Raise the agent's own timeout";
const NEVER_CALLED =
  "it returned without a reply from the model. Give llm.baseURL and llm.apiKey to a client that only this episode uses";

type Ended = Outcome & Partial<Pick<Transcript, "failure" | "fault">>;

/** The episode as one reply, as `playEpisode` gives it, but of as many sequences as the agent made. */
function asOneReply({ turns, limit }: Recorder, { answer, reward, failure, fault }: Ended): Reply {
  const sequences = sequencesOf(turns, answer);
  const [main = { prompt: [], messages: [] }, ...others] = sequences.map(({ trace: _, ...thread }) => thread);
  const ending = fault !== undefined ? "fault" : failure !== undefined ? "failed" : (limit?.ending ?? "done");
  const transcript: Transcript = { ...main, ...(others.length > 0 && { others }), model_calls: turns.length, ending };
  for (const [name, value] of Object.entries({ reward, limit: limit?.message, failure, fault }))
    if (value !== undefined) Object.assign(transcript, { [name]: value });
  const [trace, ...more] = sequences.flatMap((sequence) => sequence.trace ?? []);
  const counts = known(turns.map(({ tokenCount }) => tokenCount));
  return {
    text: (fault ?? failure) ? "" : (answer ?? withoutThought(main.messages.at(-1)!.content)),
    finishReason: ending === limit?.ending ? "length" : "stop",
    tokenCount: counts.length === turns.length ? sum(counts) : null,
    ...(trace && { trace: { ...trace, ...(more.length > 0 && { more }) } }),
    transcript,
  };
}

/** A function that has not given its process back is ended with it, once no episode needs that process. */
class Leftovers {
  readonly #calls = new Map<Promise<unknown>, Copy<RolloutService>>();
  #episodes = 0;
  #clearing = Promise.resolve();

  add(call: Promise<unknown>, copy: Copy<RolloutService>): void {
    this.#calls.set(call, copy);
    void call.catch(() => {}).then(() => this.#calls.delete(call));
  }

  async around<T>(episode: () => Promise<T>): Promise<T> {
    if (this.#episodes++ === 0 && this.#calls.size > 0) this.#clearing = this.#clear();
    try {
      await this.#clearing;
      return await episode();
    } finally {
      this.#episodes--;
    }
  }

  async #clear(): Promise<void> {
    const timer = new AbortController();
    const grace = setTimeout(GRACE_MS, undefined, timer).catch(() => {});
    await Promise.race([Promise.allSettled(this.#calls.keys()), grace]);
    timer.abort();
    await Promise.all(Array.from(this.#calls.values(), (copy) => copy.close()));
    this.#calls.clear();
  }
}

export class Rollout {
  readonly #limits = new WeakMap<ChatModel, LimitFunction>();
  readonly #leftovers = new Leftovers();

  /** A module that is no function is an InputError. */
  static async open(settings: AgentSettings & { prompt: TrainedPrompt }, options: LinkOptions): Promise<Rollout> {
    const { module, max_sequences, options: own } = settings.rollout!;
    const hosted =
      typeof module === "string"
        ? await hostFile({ module, maker, role: "rollout" }, '"rollout"', settings.episode.processes, options)
        : hostObject(new RolloutService(module), "The rollout", options);
    const answerers = new Map<string, Answerer>();
    const server = await listenForKeys((key) => answerers.get(key)).catch(async (error) => {
      await hosted.close();
      throw error;
    });
    const rules = { ...settings.episode, max_sequences, prompt: settings.prompt };
    return new Rollout(hosted, server, answerers, rules, own);
  }

  private constructor(
    private readonly hosted: Hosted<RolloutService>,
    private readonly server: Awaited<ReturnType<typeof listenForKeys>>,
    private readonly answerers: Map<string, Answerer>,
    private readonly rules: Rules,
    private readonly options: RolloutInput["options"],
  ) {}

  /**
   * Starts an episode, and ends it at its first request. Of several that are sent together, the longest is given.
   * Undefined if the agent answers without the model. It rejects with a `Fault` if the function breaks.
   */
  async opening(start: Start): Promise<Opening | undefined> {
    const asks: Opening[] = [];
    const { prompt } = this.rules;
    const { thrown } = await this.#run(start, (watcher) => ({
      name: MODEL_NAME,
      async answer({ messages, tools }) {
        asks.push({ messages: asTrained(messages, prompt), tools });
        await setTimeout(GATHERING_MS);
        watcher.end();
        throw new Refusal(401, "episode_over", "This episode was only a trial, and is over.");
      },
    }));
    if (thrown && asks.length === 0) throw new Fault(`The rollout threw before the model replied: ${thrown.message}`);
    return asks.sort((a, b) => JSON.stringify(b).length - JSON.stringify(a).length)[0];
  }

  /**
   * Twice as many episodes run as the model works on at once. That keeps it busy while tools run, and no request waits
   * so long that its client gives up.
   */
  play(model: ChatModel, start: Start, sampling: Sampling): Promise<Reply> {
    if (!this.#limits.has(model)) this.#limits.set(model, pLimit(2 * (model.batch ?? USUAL_BATCH)));
    return this.#limits.get(model)!(() => this.#play(model, start, sampling));
  }

  async close(): Promise<void> {
    await Promise.all([this.hosted.close(), this.server.close()]);
  }

  async #play(model: ChatModel, start: Start, sampling: Sampling): Promise<Reply> {
    let recorder = new Recorder(model, sampling, this.rules, { waitsFor() {}, end() {} });
    /** What this throws counts towards `episode.max_faults`. */
    const check = ({ thrown, answer, reward }: Outcome) => {
      const { turns, limit, unanswered } = recorder;
      if (thrown && unanswered > 0 && GAVE_UP.test(`${thrown.name} ${thrown.message}`))
        throw new Fault(`${IMPATIENT}: ${thrown.message}`);
      if (turns.length === 0 && limit) throw new Fault(`its first request was refused. ${limit.message}`);
      if (turns.length === 0) throw new Fault(thrown ? `it threw before any reply: ${thrown.message}` : NEVER_CALLED);
      if (thrown && !limit && BUGS.includes(thrown.name)) throw new Error(`${thrown.name}: ${thrown.message}`);
      if (thrown && !limit) return { failure: `The rollout threw: ${thrown.message}` };
      return thrown ? { answer: "" } : { answer, reward };
    };
    const answererOf = (watcher: Watcher) => {
      recorder = new Recorder(model, sampling, this.rules, watcher);
      return recorder;
    };
    const ended = await this.#run<Ended>(start, answererOf, check)
      .catch((error): Ended => {
        if (!isFault(error)) throw error;
        const mayBeCaused = error instanceof BrokenCall && recorder.turns.length > 0;
        return mayBeCaused ? { failure: error.message } : { fault: error.message };
      })
      .finally(() => recorder.close());
    return asOneReply(recorder, ended);
  }

  /** Runs the function against an answerer of its own. The time limit holds while the agent is not waiting for the model. */
  async #run<T = Outcome>(
    { row, messages, key }: Start,
    answererOf: (watcher: Watcher) => Answerer,
    check = (outcome: Outcome) => outcome as T,
  ): Promise<T> {
    const apiKey = randomBytes(24).toString("hex");
    const llm = { baseURL: this.server.baseURL, apiKey, model: MODEL_NAME };
    const input = { row, messages: apiMessages(messages) as RolloutInput["messages"], llm, options: this.options, key };
    const ending = new AbortController();
    let failure: unknown;
    const end = (error?: unknown) => {
      failure ??= error;
      ending.abort();
    };
    const work = async (copy: Copy<RolloutService>, signal: AbortSignal, waitsFor: Watcher["waitsFor"]) => {
      this.answerers.set(apiKey, answererOf({ waitsFor, end }));
      const call = copy.ask("play", input, signal);
      this.#leftovers.add(call, copy);
      const outcome = await untilAborted(call, ending.signal).catch((error): Outcome => {
        if (!ending.signal.aborted) throw error;
        return { thrown: { name: "Error", message: "its requests were refused again and again" } };
      });
      this.answerers.delete(apiKey);
      // The same episode has the same record, whatever its port.
      if (outcome.thrown) outcome.thrown.message = outcome.thrown.message.replaceAll(llm.baseURL, "llm.baseURL");
      return failure === undefined ? check(outcome) : (outcome as T);
    };
    const result = await this.#leftovers
      .around(() => this.hosted.link().call("its function", work, { ending: ending.signal }))
      .finally(() => this.answerers.delete(apiKey));
    if (failure !== undefined) throw failure;
    return result;
  }
}
