/** Opens a judge: any model that can be evaluated, asked for verdicts on answers. docs/judges.md shows it in use. */
import { existsSync, realpathSync } from "node:fs";
import { z } from "zod";
import type { ChatModel } from "../../chat/chat-model.js";
import { baseUrl, endpointModel } from "../../chat/endpoint.js";
import { openForSampling, withChatModel } from "../../chat/local-model.js";
import type { Usage } from "../../chat/remote/calls.js";
import { type ModelSubject, openSubject } from "../../chat/subject.js";
import { type DeviceSettings, deviceSettings } from "../../engine/device/open.js";
import type { Workload } from "../../engine/sampling/memory-plan.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { Asker, LONGEST_LOCAL_TEXT } from "./asker.js";
import { openCache } from "./cache.js";
import { type Answered, answered } from "./item.js";
import { comparePair, type Pair, type PairOptions, type PairResult, pair, pairOptions } from "./pairwise.js";
import * as rag from "./rag.js";
import { type RubricOptions, type RubricResult, rubricOptions, scoreRubric } from "./rubric.js";
import { type FullJudgeSettings, isLocalJudge, type JudgeSettings, judgeSettings } from "./settings.js";

/**
 * Start all the calls at once: the judge bounds and batches them. A verdict that cannot be had is a null with an
 * `error`, never a score or a tie. A call rejects only for bad input, such as a wrong address or key, or after `close`.
 */
export interface Judge {
  /** The model's name, or else its address. */
  readonly name: string;
  /** The memory that a local judge holds, for the plan of a model that shares its device. */
  readonly memory: Workload["taken"];
  /** Scores an answer from 1 to 5 on each criterion, with a reason. */
  score(item: Answered, options?: RubricOptions): Promise<RubricResult>;
  /** Asks which answer is better, in both orders. `winRates` sums up the results. */
  compare(item: Pair, options?: PairOptions): Promise<PairResult>;
  /** The share of the answer's claims that the context supports. */
  faithfulness(item: rag.Grounded): Promise<rag.SupportResult>;
  /** The share of the reference's claims that the context supports. */
  contextRecall(item: rag.Retrieved): Promise<rag.SupportResult>;
  /** Tokens, response times, errors and recoveries so far. */
  usage(): Usage;
  /** Returns a function that gives the usage since this call. */
  meter(): () => Usage;
  /** Warns the observer, and returns the warning, if the answers of `subject` would be the judge's own. */
  warnIfSelf(subject: ModelSubject): string | undefined;
  /** Ends open calls, and frees a local judge. */
  close(): Promise<void>;
}

/** The device settings are for a local judge. */
export interface OpenJudgeOptions extends Partial<DeviceSettings> {
  observer?: Observer;
  /** Decides the samples of repeats. */
  seed?: number;
  /** Open calls then reject with its reason. */
  signal?: AbortSignal;
}

interface Opened extends Pick<Judge, "name" | "memory"> {
  model: ChatModel;
  /** Resolves once the model is freed, after the signal has fired. */
  freed?: Promise<unknown>;
}

/** Room for the question that asks a local judge for its reason, and for what it writes. */
const AFTER_PROMPT = 2 * LONGEST_LOCAL_TEXT;
/** A local judge writes this many reasons at once. Each takes a share of memory that training may need. */
const LOCAL_REPLIES = 4;

async function openLocal(
  judge: FullJudgeSettings,
  settings: DeviceSettings,
  observer: Observer,
  signal: AbortSignal,
): Promise<Opened> {
  const { model: name, adapter } = judge as FullJudgeSettings & { model: string };
  const files = await openForSampling({ model: name, adapter }, observer);
  const sequenceTokens = Math.min(judge.max_prompt_tokens + AFTER_PROMPT, files.architecture.maxPositions);
  const exampleTokens = Math.min(judge.max_prompt_tokens, sequenceTokens);
  const training = { exampleTokens, stepTokens: exampleTokens, isScoringOnly: true };
  const workload = { sequenceTokens, replies: LOCAL_REPLIES, training };
  return new Promise((resolve, reject) => {
    const job = { files, adapter, thinking: false, workload, settings, observer, signal };
    const freed: Promise<unknown> = withChatModel(job, async (model, memory) => {
      signal.throwIfAborted();
      resolve({ model, name, memory, freed });
      await new Promise((stop) => signal.addEventListener("abort", stop));
    }).catch(reject);
  });
}

async function openRemote(judge: FullJudgeSettings, observer: Observer): Promise<Opened> {
  const { endpoint, servers, agent, chatModel, model: name, key_env, concurrency, timeout_seconds } = judge;
  if (endpoint !== undefined) {
    // Retries and the rate limit are the judge's, which also retries what it cannot read.
    const calls = { key_env, concurrency, timeout_seconds: Math.min(timeout_seconds + 1, 86_400), retries: 0 };
    const model = endpointModel({ url: endpoint, model: name, ...calls, warn: (text) => observer.warn?.(text) });
    return { model, name: await model.name(), memory: {} };
  }
  const subject = chatModel ? { chatModel } : servers ? { servers, model: name } : { agent: agent! };
  // Only a local model asks for its job.
  const model = await (await openSubject(subject, observer)).lend(undefined as never, async (lent) => lent);
  return { model, name: name ?? agent ?? servers?.[0] ?? "your own model", memory: {} };
}

/** A folder goes by its real path, and any other name by its last part, which servers often keep alone. */
function isSameName(a: string, b: string): boolean {
  if (existsSync(a) && existsSync(b)) return realpathSync(a) === realpathSync(b);
  const last = (name: string) => name.toLowerCase().split("/").findLast(Boolean);
  return last(a) === last(b);
}

function isSameModel(judge: FullJudgeSettings, name: string, subject: ModelSubject): boolean {
  const other = subject as Partial<FullJudgeSettings>;
  if (other.chatModel || judge.chatModel) return other.chatModel === judge.chatModel;
  if (other.model !== undefined && isSameName(other.model, name)) return true;
  if (other.model !== undefined && judge.model !== undefined) return false;
  const addresses = ({ endpoint, agent, servers }: typeof other) =>
    (servers ?? [endpoint ?? agent ?? ""]).filter((url) => URL.canParse(url)).map((url) => new URL(url).origin);
  return addresses(other).some((address) => addresses(judge).includes(address));
}

/** Opens a judge, which must be closed. Bad settings are an InputError. */
export async function openJudge(input: JudgeSettings, options: OpenJudgeOptions = {}): Promise<Judge> {
  const settings = validated(z.object({ judge: judgeSettings }), { judge: input }, "openJudge").judge;
  const { observer = {}, seed = 42, device, precision, threads, memory_budget } = options;
  const hardware = validated(deviceSettings, { device, precision, threads, memory_budget }, "openJudge");
  const closing = new AbortController();
  const signal = AbortSignal.any([closing.signal, ...(options.signal ? [options.signal] : [])]);
  const { model, name, memory, freed } = await (isLocalJudge(settings)
    ? openLocal(settings, hardware, observer, signal)
    : openRemote(settings, observer));
  const cache = settings.cache
    ? await openCache(settings.cache, `${baseUrl(settings.endpoint!)} ${name}`, (text) => observer.warn?.(text))
    : undefined;
  const asker = new Asker(model, settings, { signal, seed, cache });
  return {
    name,
    memory,
    score: async (item, given = {}) =>
      scoreRubric(asker, validated(answered, item, "score"), validated(rubricOptions, given, "score")),
    compare: async (item, given = {}) =>
      comparePair(asker, validated(pair, item, "compare"), validated(pairOptions, given, "compare")),
    faithfulness: async (item) => rag.faithfulness(asker, validated(rag.grounded, item, "faithfulness")),
    contextRecall: async (item) => rag.contextRecall(asker, validated(rag.retrieved, item, "contextRecall")),
    usage: asker.meter(),
    meter: () => asker.meter(),
    warnIfSelf(subject) {
      if (!isSameModel(settings, name, subject)) return undefined;
      const warning = `The judge (${name}) is judging its own answers, which models tend to favour. Use another model.`;
      observer.warn?.(warning);
      return warning;
    },
    async close() {
      closing.abort(new Error("The judge has been closed."));
      await freed;
    },
  };
}
