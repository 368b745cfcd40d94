/** Turns the lines of `rollouts.jsonl` into groups that say why each completion stands where it does. */
import type { Transcript } from "../chat/transcript.js";
import type { JudgeResult } from "../scoring/judges/report.js";
import { known, mean, sum } from "../support/numbers.js";
import { clipped } from "./clip.js";
import { lacksReason, verdictsOf } from "./judges.js";
import type { Group } from "./page/data.js";
import { numberText, signedText } from "./page/dom.js";
import { turnsOf } from "./turns.js";

interface LoggedSample {
  completion: string;
  episode?: Transcript;
  tokens: number;
  finish_reason: string;
  reward: number | null;
  reward_terms: Record<string, number | null>;
  reward_error?: string;
  judgements?: Record<string, JudgeResult>;
  advantage: number | null;
}

export type LoggedGroup = Pick<Group, "step" | "id" | "question" | "answer"> & { samples: LoggedSample[] };

/** What the config says of how a group's rewards become its update. */
export interface GroupRules {
  weights: ReadonlyMap<string, number>;
  /** How an advantage follows from the rewards. */
  advantage: "centred" | "scaled" | "own";
  masksCutOff: boolean;
  /** The terms that give no credit to a completion that was cut off. */
  unpaidWhenCutOff: readonly string[];
}

const hasFailed = ({ episode }: LoggedSample) => episode?.ending === "failed";

/** The parts of the gap between two rewards, the largest first. They add up to it. */
function leadParts(best: LoggedSample, next: LoggedSample, weights: GroupRules["weights"]): [string, number][] {
  const parts = [...weights].map(([term, weight]): [string, number] => [
    term,
    weight * ((best.reward_terms[term] ?? 0) - (next.reward_terms[term] ?? 0)),
  ]);
  const rest = best.reward! - next.reward! - sum(parts.map(([, part]) => part));
  const isRounding = Math.abs(rest) <= 1e-9 * sum(parts.map(([, part]) => Math.abs(part)));
  if (!isRounding && [best, next].some(hasFailed)) parts.push(["ranking a failed episode last", rest]);
  return parts.filter(([, part]) => part !== 0).sort((a, b) => b[1] - a[1]);
}

const listed = (items: readonly string[]) => new Intl.ListFormat("en-GB").format(items);

/** `samples` are in order, best first. */
function whyOf(samples: readonly LoggedSample[], { weights, advantage }: GroupRules): string {
  const scored = samples.filter(({ reward }) => reward !== null);
  const [best] = scored;
  if (!best) return "No completion got a reward, so the group was left out of training.";
  const leftOut = samples.length - scored.length;
  const others = leftOut > 0 ? ` ${leftOut} of the ${samples.length} got no reward, and took no part.` : "";
  const winners = scored.filter((each) => each.advantage === best.advantage);
  const next = scored[winners.length];
  const reward = numberText(best.reward);
  if (!next && advantage === "own") return `Your own advantage function preferred no completion.${others}`;
  if (!next) return `No completion won, as every reward is ${reward}.${others}`;

  const groupMean = numberText(mean(known(scored.map((each) => each.reward))));
  const subject = winners.length > 1 ? `${winners.length} completions share the lead. The first` : "The winner";
  const parts = leadParts(best, next, weights).map(([term, part]) => `${signedText(part)} from ${term}`);
  const rule = {
    centred: `An advantage is the reward minus the group's mean of ${groupMean}.`,
    scaled: `An advantage is the reward minus the group's mean of ${groupMean}, divided by its standard deviation.`,
    own: "The advantages, and so this order, come from your own function.",
  }[advantage];
  const gap = parts.length > 0 ? `: ${listed(parts)}` : "";
  return `${subject} earned ${reward}, against ${numberText(next.reward)} for the next best${gap}. ${rule}${others}`;
}

function notesOf(sample: LoggedSample, { masksCutOff, unpaidWhenCutOff }: GroupRules): string[] {
  const { reward, reward_error, finish_reason } = sample;
  const cutOff = [
    unpaidWhenCutOff.length > 0 && `it gets no credit from ${listed(unpaidWhenCutOff)}`,
    masksCutOff && "grpo.mask_cut_off leaves it out of the loss",
  ].filter((each) => each !== false);
  return [
    reward === null && `Left out of training, as it got no reward${reward_error ? `: ${clipped(reward_error)}` : "."}`,
    hasFailed(sample) && "Its episode failed, so it earns no more than any other of its group.",
    finish_reason === "length" && `Cut off by a limit${cutOff.length > 0 ? `, so ${cutOff.join(", and ")}` : ""}.`,
  ].filter((each) => each !== false);
}

/** `number` is the line's place in the file. */
export function groupOf(line: LoggedGroup, number: number, rules: GroupRules): Group {
  const { step, id, question, answer } = line;
  const rank = ({ advantage }: LoggedSample) => advantage ?? -Number.MAX_VALUE;
  const samples = line.samples.toSorted((a, b) => rank(b) - rank(a));
  const isUnexplained = samples.some(({ judgements = {} }) => Object.values(judgements).some(lacksReason));
  return {
    number,
    step,
    id,
    question: clipped(question),
    answer: answer && clipped(answer),
    why: whyOf(samples, rules) + (isUnexplained ? " To save time, a local judge writes no reasons in training." : ""),
    samples: samples.map((sample) => {
      const { completion, episode, tokens, reward, reward_terms, advantage, judgements } = sample;
      const texts = { completion: clipped(completion), turns: turnsOf(episode), verdicts: verdictsOf(judgements) };
      return { ...texts, tokens, reward, reward_terms, advantage, notes: notesOf(sample, rules) };
    }),
  };
}

/** Which of a run's groups are not on the page. `numbers` are those that are, of the `total` in the file. */
export function leftOutNote(numbers: readonly number[], total: number, logged: number, batchSize: number): string {
  const latest = numbers.filter((number, i) => total - number === numbers.length - 1 - i).length;
  const spread = numbers.length > latest ? `, and ${numbers.length - latest} from across the run` : "";
  const page =
    numbers.length === total
      ? `This page has all ${total} groups of rollouts.jsonl.`
      : `This page has ${numbers.length} of the ${total} groups in rollouts.jsonl: the latest ${latest}${spread}.`;
  return logged < batchSize
    ? `${page} That file keeps the first ${logged} of the ${batchSize} groups in each batch.`
    : page;
}
