/** Opens a judge: any model that can be evaluated, asked for verdicts on answers. docs/library.md shows it in use. */
import { existsSync, realpathSync } from "node:fs";
import { z } from "zod";
import { baseUrl } from "../../chat/endpoint.js";
import type { LocalFiles, Size } from "../../chat/local-model.js";
import { openModel } from "../../chat/open.js";
import type { Usage } from "../../chat/remote/calls.js";
import { type ModelSpec, specIn } from "../../chat/spec.js";
import { type DeviceSettings, deviceSettings } from "../../engine/device/open.js";
import type { Workload } from "../../engine/sampling/memory-plan.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { Asker, LONGEST_LOCAL_TEXT } from "./asker.js";
import { openCache } from "./cache.js";
import { type Answered, answered } from "./item.js";
import { comparePair, type Pair, type PairOptions, type PairResult, pair, pairOptions } from "./pairwise.js";
import * as rag from "./rag.js";
import { type Group, type RankingOptions, type RankResult, rankGroup } from "./ranking.js";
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
  warnIfSelf(subject: ModelSpec): string | undefined;
  /** Ends open calls, and frees a local judge. */
  close(): Promise<void>;
}

/** Whole episodes are only known to the rewards. */
export interface RewardJudge extends Judge {
  rank(group: Group, options: RankingOptions): Promise<RankResult[]>;
}

/** The device settings are for a local judge. */
export interface OpenJudgeOptions extends Partial<DeviceSettings> {
  observer?: Observer;
  /** Decides the samples of repeats. */
  seed?: number;
  /** Open calls then reject with its reason. */
  signal?: AbortSignal;
}

/** Room for the question that asks a local judge for its reason, and for what it writes. */
const AFTER_PROMPT = 2 * LONGEST_LOCAL_TEXT;
/** A local judge writes this many reasons at once. Each takes a share of memory that training may need. */
const LOCAL_REPLIES = 4;

function specOf(judge: FullJudgeSettings): ModelSpec {
  // Retries and the rate limit are the judge's, which also retries what it cannot read.
  const timeout_seconds = Math.min(judge.timeout_seconds + 1, 86_400);
  return specIn({ ...judge, timeout_seconds, retries: 0, requests_per_minute: undefined });
}

function sizeOf({ max_prompt_tokens }: FullJudgeSettings, { architecture }: LocalFiles): Size {
  const sequenceTokens = Math.min(max_prompt_tokens + AFTER_PROMPT, architecture.maxPositions);
  const exampleTokens = Math.min(max_prompt_tokens, sequenceTokens);
  const training = { exampleTokens, stepTokens: exampleTokens, isScoringOnly: true };
  return { sequenceTokens, replies: LOCAL_REPLIES, training };
}

/** A folder goes by its real path, and any other name by its last part, which servers often keep alone. */
function isSameName(a: string, b: string): boolean {
  if (existsSync(a) && existsSync(b)) return realpathSync(a) === realpathSync(b);
  const last = (name: string) => name.toLowerCase().split("/").findLast(Boolean);
  return last(a) === last(b);
}

function isSameModel(judge: FullJudgeSettings, name: string, subject: ModelSpec): boolean {
  const other = subject as Partial<FullJudgeSettings>;
  if (other.chatModel || judge.chatModel) return other.chatModel === judge.chatModel;
  if (other.model !== undefined && isSameName(other.model, name)) return true;
  if (other.model !== undefined && judge.model !== undefined) return false;
  const addresses = ({ endpoint, agent, servers }: typeof other) =>
    (servers ?? [endpoint ?? agent ?? ""]).filter((url) => URL.canParse(url)).map((url) => new URL(url).origin);
  return addresses(other).some((address) => addresses(judge).includes(address));
}

/** Opens a judge, which must be closed. Bad settings are an InputError. */
export const openJudge: (input: JudgeSettings, options?: OpenJudgeOptions) => Promise<Judge> = openRewardJudge;

export async function openRewardJudge(input: JudgeSettings, options: OpenJudgeOptions = {}): Promise<RewardJudge> {
  const settings = validated(z.object({ judge: judgeSettings }), { judge: input }, "openJudge").judge;
  const { observer = {}, seed = 42, device, precision, threads, memory_budget } = options;
  const hardware = validated(deviceSettings, { device, precision, threads, memory_budget }, "openJudge");
  const closing = new AbortController();
  const signal = AbortSignal.any([closing.signal, ...(options.signal ? [options.signal] : [])]);
  const prompt = isLocalJudge(settings) ? { thinking: false } : undefined;
  const model = await openModel(specOf(settings), { prompt, ownThinking: true, hardware, observer, signal });
  await model.load((files) => sizeOf(settings, files));
  const name = settings.model ?? (await model.name());
  const cache = settings.cache
    ? await openCache(settings.cache, `${baseUrl(settings.endpoint!)} ${name}`, (text) => observer.warn?.(text))
    : undefined;
  const asker = new Asker(model, settings, { signal, seed, cache });
  return {
    name,
    memory: model.memory,
    score: async (item, given = {}) =>
      scoreRubric(asker, validated(answered, item, "score"), validated(rubricOptions, given, "score")),
    compare: async (item, given = {}) =>
      comparePair(asker, validated(pair, item, "compare"), validated(pairOptions, given, "compare")),
    faithfulness: async (item) => rag.faithfulness(asker, validated(rag.grounded, item, "faithfulness")),
    contextRecall: async (item) => rag.contextRecall(asker, validated(rag.retrieved, item, "contextRecall")),
    rank: (group, given) => rankGroup(asker, group, given),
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
      await model.close();
    },
  };
}
