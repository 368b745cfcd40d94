/** Scores a group's whole episodes against each other, in one request that shows them all. */
import { z } from "zod";
import type { Thread } from "../../chat/transcript.js";
import type { Message } from "../../engine/text/message.js";
import { mean, sum } from "../../support/numbers.js";
import { shuffled } from "../../support/random.js";
import type { JudgedAnswer } from "../rewards/judged.js";
import { type Asker, reasonText } from "./asker.js";
import { contextText } from "./item.js";
import { type Block, type Question, spoken } from "./prompt.js";
import { type JudgeError, orError } from "./reply.js";
import { describeCriterion } from "./rubric.js";
import { type Criterion, fullCriterion } from "./settings.js";

export interface Group {
  episodes: readonly JudgedAnswer[];
  reference?: string | null;
  context?: readonly string[];
}

export interface RankingOptions {
  criteria: readonly Criterion[];
  both_orders: boolean;
  reasons: boolean;
}

export interface RankResult {
  /** From 0 to 1. Null if there is no verdict, and `error` then says why. */
  score: number | null;
  reason: string | null;
  /** How many different episodes the judge saw together, this one included. 0 if it was not asked. */
  among: number;
  error?: JudgeError;
}

/** What a judge that writes its verdict takes for each episode, with a sentence of reason. */
const TOKENS_PER_VERDICT = 64;
const SCORES = [1, 2, 3, 4, 5];

function blocksOfMessage({ role, content, tool_calls = [], name, is_error }: Message): Block[] {
  if (role === "tool") return [[is_error ? "error" : "result", name ? `${name}: ${content}` : content]];
  if (role !== "assistant") return [[role, content]];
  const calls = tool_calls.map(
    (call): Block => ["call", call.invalid?.text ?? `${call.name} ${JSON.stringify(call.arguments)}`],
  );
  return spoken(content) === "" ? calls : [[role, spoken(content)], ...calls];
}

/** All that happened in an episode, but for its thinking. */
function blocksOf({ messages, episode, completion, finishReason }: JudgedAnswer): Block[] {
  // Without an episode, the last message is the completion, which alone has any tag that the prompt opened.
  const turns = episode ? messages : [...messages.slice(0, -1), { role: "assistant" as const, content: completion }];
  const blocks = turns.flatMap(blocksOfMessage);
  const aside = ({ prompt, messages }: Thread): Block => [
    "side_conversation",
    [...prompt, ...messages].flatMap(blocksOfMessage),
  ];
  const answer = spoken(completion);
  const isApart = answer !== "" && blocks.findLast(([tag]) => tag === "assistant")?.[1] !== answer;
  return [
    ...blocks,
    ...(episode?.others ?? []).map(aside),
    ...(isApart ? [["returned_answer", answer] as Block] : []),
    ...(finishReason === "length" ? [["note", "The episode was cut off at a limit."] as Block] : []),
  ];
}

function isSilent({ episode, completion }: JudgedAnswer): boolean {
  const replies = [episode ?? [], episode?.others ?? []].flat().flatMap(({ messages }) => messages);
  return (
    spoken(completion) === "" && !replies.some((each) => each.role === "assistant" && blocksOfMessage(each).length > 0)
  );
}

/** How many blocks all the episodes begin with. Each keeps at least one of its own. */
function sharedLength(episodes: readonly Block[][]): number {
  const isShared = (at: number) =>
    episodes.every(
      (blocks) => at < blocks.length - 1 && JSON.stringify(blocks[at]) === JSON.stringify(episodes[0]![at]),
    );
  let length = 0;
  while (isShared(length)) length++;
  return length;
}

type Verdict = { score: number; reason: string | null };

class Ranking {
  constructor(
    private readonly asker: Asker,
    private readonly group: Group,
    private readonly options: RankingOptions,
  ) {}

  /** Episodes that do not fit one request are halved, until one that does not fit alone is an error. */
  async rank(episodes: readonly Block[][]): Promise<RankResult[]> {
    const among = episodes.length;
    if (among === 1 || this.asker.weighs || among * TOKENS_PER_VERDICT <= this.asker.replyTokens) {
      const verdicts = await orError(this.#inEachOrder(episodes));
      if (!("error" in verdicts)) return verdicts.map((verdict) => ({ ...verdict, among }));
      const isTooMuch = ["too_long", "token_limit"].includes(verdicts.error.kind);
      if (among === 1 || !isTooMuch) return episodes.map(() => ({ score: null, reason: null, among, ...verdicts }));
    }
    const half = Math.ceil(among / 2);
    return (await Promise.all([this.rank(episodes.slice(0, half)), this.rank(episodes.slice(half))])).flat();
  }

  async #inEachOrder(episodes: readonly Block[][]): Promise<Verdict[]> {
    const asked = [this.#ask(episodes)];
    if (this.options.both_orders && episodes.length > 1)
      asked.push(this.#ask(episodes.toReversed()).then((verdicts) => verdicts.toReversed()));
    const orders = await Promise.all(asked);
    return orders[0]!.map(({ reason }, i) => ({ score: mean(orders.map((verdicts) => verdicts[i]!.score)), reason }));
  }

  async #ask(episodes: readonly Block[][]): Promise<Verdict[]> {
    const { asker, group, options } = this;
    const shared = sharedLength(episodes);
    const labels = episodes.map((_, i) => `episode_${i + 1}`);
    const described = options.criteria.map((each) => `- ${describeCriterion(fullCriterion(each))}`).join("\n");
    const question: Omit<Question, "ask"> = {
      instructions:
        `You compare an agent's attempts at one task, called episodes, on these criteria:\n${described}\nEvery episode ` +
        "goes on from the shared start. Go by what the calls and their results show, and not by what the agent claims. " +
        "An episode that meets the criteria scores far above one that does not, and one that gets part of the way " +
        "earns part of the score. Equally good episodes score the same. Neither their order nor their length counts " +
        "for anything in itself. A reference, if there is one, is a correct answer.",
      material: {
        shared_start: shared > 0 ? episodes[0]!.slice(0, shared) : undefined,
        context: contextText(group.context),
        reference: group.reference,
        ...Object.fromEntries(labels.map((label, i) => [label, episodes[i]!.slice(shared)])),
      },
    };
    if (asker.weighs) {
      // The questions differ only at their ends, so the episodes are computed once.
      const weigh = async (label: string) => {
        const ask = `Score ${label} from 1 (it fails the criteria) to 5 (it meets them in full).`;
        const choice = { ...question, ask, field: "score", verdicts: SCORES };
        const { probabilities, reason } = await asker.choose(choice, options.reasons);
        return { score: sum(probabilities!.map((share, i) => share * i)) / (SCORES.length - 1), reason };
      };
      return Promise.all(labels.map(weigh));
    }
    const verdict = z.object({ reason: reasonText, score: z.number().min(0).max(1) });
    const read = await asker.read(
      { ...question, ask: "Score every episode from 0 (it fails the criteria) to 1 (it meets them in full)." },
      `{${labels.map((label) => `"${label}": {"reason": "one sentence", "score": 0 to 1}`).join(", ")}}`,
      z.strictObject(Object.fromEntries(labels.map((label) => [label, verdict]))),
    );
    return labels.map((label) => read[label]!);
  }
}

/** A result for each episode. Equal episodes are shown once, and so get equal scores. */
export async function rankGroup(asker: Asker, group: Group, options: RankingOptions): Promise<RankResult[]> {
  const texts = group.episodes.map((each) => (isSilent(each) ? "" : JSON.stringify(blocksOf(each))));
  // Otherwise the commonest episode would tend to come first, and gain from a judge that favours that place.
  const distinct = shuffled([...new Set(texts)].filter(Boolean), ["ranking", asker.seed, ...texts]);
  const blocks = distinct.map((text): Block[] => JSON.parse(text));
  const results = blocks.length > 0 ? await new Ranking(asker, group, options).rank(blocks) : [];
  return texts.map((text) => results[distinct.indexOf(text)] ?? { score: 0, reason: "The answer is empty.", among: 0 });
}
