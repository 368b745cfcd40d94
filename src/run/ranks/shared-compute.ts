/**
 * Sampling and training on several ranks. Rank 0 runs the pipeline as a single process would, and what it asks of these
 * objects is shared out and gathered. Every rank holds a copy of each adapter, and takes the same optimiser step.
 */

import type { ChatModel } from "../../chat/chat-model.js";
import type { Problem } from "../../data/problem.js";
import type { Adapter } from "../../engine/model/adapter.js";
import type { Example } from "../../engine/model/micro-batches.js";
import type { Scores } from "../../engine/model/passes.js";
import type { AdapterWeights } from "../../engine/model/types.js";
import type { Engine } from "../../engine/sampling/engine.js";
import type { MemoryPlan } from "../../engine/sampling/memory-plan.js";
import type { Message } from "../../engine/text/message.js";
import { known, mean, sum } from "../../support/numbers.js";
import type { Observer } from "../../support/observer.js";
import { type GroupOptions, type GroupPlayer, rollGroup, rollReplies } from "../../tasks/group.js";
import { tokensIn, type WholeExample } from "../../train/examples.js";
import type { Objective } from "../../train/objectives.js";
import {
  type Gradient,
  type Scoring,
  type StepTime,
  scoreWhole,
  Trainer,
  type TrainerState,
  type UpdateSettings,
} from "../../train/trainer.js";
import { Compute } from "../compute.js";
import type { TrainingJob } from "../job.js";
import { problemsOf } from "./member.js";
import type { Answer, Call } from "./messages.js";
import type { Piece } from "./shares.js";
import type { Team } from "./team.js";

const handleOf = (adapter: Adapter) => adapter.flat.buffer;

/** SFT's examples are encoded on demand, and hold their problem. The others are plain data already. */
function plain(example: WholeExample): Example {
  const { prompt, completion, mask } = example;
  return "advantage" in example || example.more ? example : { prompt, completion, mask };
}

/** Puts the scores of each rank's examples back in the order of all. */
function inOrder(shares: readonly { indices: number[] }[], scores: readonly Scores[][]): Scores[] {
  const all: Scores[] = [];
  for (const [s, { indices }] of shares.entries())
    for (const [i, index] of indices.entries()) all[index] = scores[s]![i]!;
  return all;
}

async function shareExamples<E extends WholeExample, M extends "score" | "scoreByTeacher" | "accumulate">(
  team: Team,
  examples: readonly E[],
  here: (examples: E[]) => Promise<Answer<M>>,
  there: (examples: Example[]) => Call<M>,
) {
  const pieces = examples.map(({ prompt, completion, more = [] }) => ({
    family: prompt.join(),
    shared: prompt.length,
    home: team.homes.get(completion),
    own:
      completion.length +
      sum(more.map((each) => (each.prompt === prompt ? 0 : each.prompt.length) + each.completion.length)),
  }));
  const pick = (indices: number[]) => indices.map((index) => examples[index]!);
  const shares = team.share<M>(
    pieces,
    (indices) => [here(pick(indices))],
    (indices) => [there(pick(indices).map(plain))],
  );
  return { shares, answers: await Promise.all(shares.flatMap(({ answers }) => answers)) };
}

function sharedScoring(team: Team, { passes }: Engine, adapter: Adapter | undefined): Scoring {
  return async (examples, temperature) => {
    const { shares, answers } = await shareExamples<WholeExample, "score">(
      team,
      examples,
      (own) => scoreWhole(passes, own, adapter, temperature),
      (own) => ["score", adapter && handleOf(adapter), own, temperature],
    );
    return inOrder(shares, answers);
  };
}

class SharedTrainer extends Trainer {
  constructor(
    engine: Engine,
    adapter: Adapter,
    private readonly team: Team,
  ) {
    super(engine, adapter);
  }

  override stopwatch(): () => StepTime {
    const [time, waits] = [super.stopwatch(), this.team.waits.stopwatch()];
    return () => {
      const rank_wait_seconds = waits();
      return { ...time(), wait_seconds: mean(rank_wait_seconds), rank_wait_seconds };
    };
  }

  override score(examples: readonly WholeExample[], adapter: Adapter | undefined, temperature: number) {
    return sharedScoring(this.team, this.engine, adapter)(examples, temperature);
  }

  override async accumulate<E extends Example>(
    examples: readonly E[],
    objective: Objective<E>,
    temperature = 1,
    divisor = sum(examples.map(tokensIn)),
  ): Promise<Gradient> {
    const { shares, answers } = await shareExamples<E, "accumulate">(
      this.team,
      examples,
      (own) => super.accumulate(own, objective, temperature, divisor),
      (own) => ["accumulate", handleOf(this.adapter), own, objective.context, temperature, divisor],
    );
    const clipped = known(answers.map((each) => each.clipped));
    return {
      loss: sum(answers.map(({ loss }) => loss)),
      tokens: sum(answers.map(({ tokens }) => tokens)),
      clipped: clipped.length > 0 ? sum(clipped) : null,
      scores: inOrder(
        shares,
        answers.map(({ scores }) => scores),
      ),
    };
  }

  /** Once its own adapter has moved, rank 0 waits for no one: a run that stopped then would save it as the step before. */
  override async update(settings: UpdateSettings): Promise<number> {
    this.team.crew.tellAll("update", handleOf(this.adapter), settings);
    await this.team.sum(this.gradient.flat);
    return super.update(settings);
  }

  override free(): void {
    this.team.crew.tellAll("freeTrainer", handleOf(this.adapter));
    super.free();
  }
}

type Play = "reply" | "playGroup" | "playReplies";

/** A group or a reply that is waiting to be shared out. */
interface Request extends Piece {
  here(): Promise<Answer<Play>>;
  there: Call<Play>;
  resolve(answer: Promise<Answer<Play>>): void;
}

/** About its tokens. Encoding every prompt here would hold the other ranks up. */
function promptLength(messages: readonly Message[]): number {
  return Math.ceil(sum(messages.map(({ content }) => content.length)) / 4);
}

export class SharedCompute extends Compute {
  readonly #places: Map<Problem, number>;

  constructor(
    engine: Engine,
    job: TrainingJob,
    teacherPlan: MemoryPlan | undefined,
    private readonly team: Team,
  ) {
    super(engine, job, teacherPlan);
    this.#places = new Map(problemsOf(job).map((problem, index) => [problem, index]));
  }

  override async adapter(weights: AdapterWeights): Promise<Adapter> {
    const adapter = await super.adapter(weights);
    await this.#copy(adapter);
    return adapter;
  }

  override free(adapter: Adapter | undefined): void {
    if (adapter) this.team.crew.tellAll("freeAdapter", handleOf(adapter));
    super.free(adapter);
  }

  override async trainer(start: AdapterWeights, state: TrainerState | undefined): Promise<Trainer> {
    const trainer = new SharedTrainer(this.engine, await super.adapter(start), this.team);
    if (state) await trainer.restore(state);
    await this.#copy(trainer.adapter);
    this.team.crew.tellAll("copyTrainer", handleOf(trainer.adapter), state?.updates ?? 0);
    for (const { flat } of trainer.moments) await this.team.sum(flat);
    return trainer;
  }

  override scoring(adapter: Adapter | undefined): Scoring {
    return sharedScoring(this.team, this.engine, adapter);
  }

  override async teacher(observer?: Observer): Promise<Scoring> {
    const [here] = await Promise.all([super.teacher(observer), this.team.crew.askAll("loadTeacher")]);
    return async (examples, temperature) => {
      const { shares, answers } = await shareExamples<WholeExample, "scoreByTeacher">(
        this.team,
        examples,
        (own) => here(own, temperature),
        (own) => ["scoreByTeacher", own, temperature],
      );
      return inOrder(shares, answers);
    };
  }

  /** Callers start all their groups at once, so those of one turn of the event loop are shared out together. */
  override chatModel(adapter: Adapter | undefined, isTrained = false): ChatModel & GroupPlayer {
    const local = super.chatModel(adapter, isTrained);
    const handle = adapter && handleOf(adapter);
    const waiting: Request[] = [];
    const request = <T>(wanted: Omit<Request, "resolve">) =>
      new Promise<unknown>((resolve) => {
        if (waiting.push({ ...wanted, resolve }) === 1) queueMicrotask(() => this.#start(waiting.splice(0)));
      }) as Promise<T>;
    const play = <M extends Exclude<Play, "reply">>(
      method: M,
      group: GroupOptions,
      here: (group: GroupOptions) => Promise<Answer<M>>,
    ) => {
      const { model: _, task, scorer: __, problem, ...sampling } = group;
      return request<Answer<M>>({
        family: problem,
        shared: promptLength(task.messages(problem)),
        own: group.size * group.maxNewTokens,
        here: () => here({ ...group, model: local }),
        there: [method, handle, this.#places.get(problem)!, { ...sampling, isTrained }],
      });
    };
    const model: ChatModel = {
      precision: local.precision,
      reply: (messages, options) =>
        request({
          family: messages,
          shared: promptLength(messages),
          own: options.maxNewTokens,
          here: () => local.reply(messages, options),
          there: ["reply", handle, messages, options],
        }),
    };
    // A judge's rate limit and its count of what was spent must hold for the whole job, so rank 0 alone asks it.
    if (this.job.scorer.judges) return { ...model, playReplies: (group) => play("playReplies", group, rollReplies) };
    const episodesOf = async (group: GroupOptions) => (await rollGroup(group)).episodes;
    return {
      ...model,
      playGroup: async (group) => ({ problem: group.problem, episodes: await play("playGroup", group, episodesOf) }),
    };
  }

  #start(requests: Request[]): void {
    const shares = this.team.share<Play>(
      requests,
      (indices) => indices.map((index) => requests[index]!.here()),
      (indices) => indices.map((index) => requests[index]!.there),
    );
    for (const { rank, indices, answers } of shares) {
      const noteHome = (answer: Answer<Play>) => {
        for (const each of [answer].flat()) {
          const { trace } = "reply" in each ? each.reply : each;
          if (trace) this.team.homes.set(trace.tokens, rank);
        }
        return answer;
      };
      for (const [i, index] of indices.entries()) requests[index]!.resolve(answers[i]!.then(noteHome));
    }
  }

  #copy(adapter: Adapter): Promise<void> {
    this.team.crew.tellAll("copyAdapter", handleOf(adapter), adapter.shape);
    return this.team.sum(adapter.flat);
  }
}
