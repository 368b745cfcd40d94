/**
 * Chooses GRPO's prompts by each problem's record, so that fewer groups are tied. A choice is a function of the
 * outcomes so far, the step and the seed, so a checkpoint needs only the list of outcomes.
 */
import type { Problem } from "../data/problem.js";
import { known, mean } from "../support/numbers.js";
import { randomStream, type StreamKey, shuffled } from "../support/random.js";
import type { Group } from "../tasks/group.js";

/** How one group of a problem went. */
export interface GroupRecord {
  /** The GRPO step that sampled it, or 0 for SFT's sampling. */
  step: number;
  id: string;
  tries: number;
  right: number;
}

/**
 * For each episode, whether it is right and not cut off. With no answer to go by, whether it beats the group's mean.
 * That will also do where a rollout gives the reward and no term checks the answer.
 */
export function successes({ episodes }: Group): boolean[] {
  const rewards = known(episodes.map(({ reward }) => reward));
  // The mean of equal rewards may round to less than they are.
  const bar = Math.max(mean(rewards), Math.min(...rewards));
  return episodes.map(({ reply, grade, reward, terms }) => {
    if (reward === null || reply.finishReason !== "stop") return false;
    const goesByReward = reply.transcript?.reward !== undefined && !("accuracy" in terms);
    return grade.correct === true || ((grade.correct === null || goesByReward) && reward > bar);
  });
}

export function outcomeOf(group: Group, step: number): GroupRecord {
  const tries = group.episodes.filter(({ reward }) => reward !== null).length;
  return { step, id: group.problem.id, tries, right: successes(group).filter(Boolean).length };
}

/** What is left of a problem's earlier counts at each new group, as the policy has moved on since. */
const MEMORY = 0.5;
/** A problem that was just drawn regains its full priority over this many steps. */
const REST_STEPS = 10;

/** The chance that `size` tries are neither all right nor all wrong, at a rate drawn from Beta(`right`, `wrong`). */
export function untiedChance(right: number, wrong: number, size: number): number {
  let [allRight, allWrong] = [1, 1];
  for (let i = 0; i < size; i++) {
    allRight *= (right + i) / (right + wrong + i);
    allWrong *= (wrong + i) / (right + wrong + i);
  }
  return 1 - allRight - allWrong;
}

/** Totals over groups: their tries, and their pairs of tries. A mixed pair has one right and one wrong. */
type Totals = Record<"tries" | "right" | "pairs" | "mixedPairs", number>;

/**
 * The Beta distribution of the problems' solve rates, by the method of moments. The more often two tries of one problem
 * agree, the more problems differ, and the less the others say about each. With no data it is uniform.
 */
export function priorOf({ tries, right, pairs, mixedPairs }: Totals): { right: number; wrong: number } {
  const rate = (right + 1) / (tries + 2);
  const mixedByChance = 2 * rate * (1 - rate) * pairs;
  // For Beta(a, b) this ratio is (a + b) / (a + b + 1). Chance can take it past 1, hence the limit.
  const ratio = Math.min(0.95, (mixedPairs + 2) / (mixedByChance + 3));
  const weight = ratio / (1 - ratio);
  return { right: weight * rate, wrong: weight * (1 - rate) };
}

interface ProblemRecord {
  right: number;
  wrong: number;
  /** GRPO's groups of it, and the step of the last. */
  draws: number;
  step: number;
}

const UNTRIED: ProblemRecord = { right: 0, wrong: 0, draws: 0, step: 0 };

export interface DrawOptions {
  count: number;
  step: number;
  groupSize: number;
  /** The chance that a prompt is drawn at random. */
  exploration: number;
  key: StreamKey;
}

export class Records {
  /** Oldest first. */
  readonly outcomes: GroupRecord[] = [];
  readonly #records = new Map<string, ProblemRecord>();
  /** Of each problem's first outcome only, as the later ones lean towards those that went well. */
  readonly #first: Totals = { tries: 0, right: 0, pairs: 0, mixedPairs: 0 };

  constructor(outcomes: readonly GroupRecord[] = []) {
    this.add(outcomes);
  }

  add(outcomes: readonly GroupRecord[]): void {
    for (const outcome of outcomes) {
      const { step, id, tries, right } = outcome;
      const before = this.#records.get(id) ?? UNTRIED;
      if (before === UNTRIED) {
        this.#first.tries += tries;
        this.#first.right += right;
        this.#first.pairs += (tries * (tries - 1)) / 2;
        this.#first.mixedPairs += right * (tries - right);
      }
      this.#records.set(id, {
        right: MEMORY * before.right + right,
        wrong: MEMORY * before.wrong + tries - right,
        draws: before.draws + Number(step > 0),
        step,
      });
      this.outcomes.push(outcome);
    }
  }

  /**
   * `count` distinct problems, or all of fewer. Those likeliest to give an untied group come first, less so the more
   * often and the more lately they were drawn, so that a few do not take every step.
   */
  draw<P extends Pick<Problem, "id">>(problems: readonly P[], options: DrawOptions): P[] {
    const { count, step, groupSize, exploration, key } = options;
    const prior = priorOf(this.#first);
    const priorityOf = ({ right, wrong, draws, step: last }: ProblemRecord) => {
      const chance = untiedChance(right + prior.right, wrong + prior.wrong, groupSize);
      const rested = draws === 0 ? 1 : Math.min(1, (step - last) / REST_STEPS);
      return (chance * rested) / Math.sqrt(1 + draws);
    };
    const random = randomStream([...key, "explore"]);
    const explored = Array.from({ length: count }, random).filter((value) => value < exploration).length;
    const order = shuffled(problems, [...key, "order"]);
    const ranked = order
      .slice(explored)
      .map((problem) => ({ problem, priority: priorityOf(this.#records.get(problem.id) ?? UNTRIED) }))
      .sort((a, b) => b.priority - a.priority);
    return [...ranked.slice(0, count - explored).map(({ problem }) => problem), ...order.slice(0, explored)];
  }
}
