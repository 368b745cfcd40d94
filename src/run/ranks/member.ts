/** What a rank other than 0 does when it is called. It knows nothing of stages or steps, and writes nothing. */

import type { ChatModel, ReplyOptions } from "../../chat/chat-model.js";
import type { Device } from "../../engine/device/device.js";
import { Adapter } from "../../engine/model/adapter.js";
import type { Example } from "../../engine/model/micro-batches.js";
import type { LoraShape } from "../../engine/model/types.js";
import type { Sums } from "../../engine/ranks/sums.js";
import { Engine } from "../../engine/sampling/engine.js";
import type { PlanChoices } from "../../engine/sampling/memory-plan.js";
import type { Message } from "../../engine/text/message.js";
import { type GroupOptions, rollGroup, rollReplies } from "../../tasks/group.js";
import { dpoObjective } from "../../train/dpo.js";
import { lossIn } from "../../train/grpo.js";
import { type Objective, sftObjective } from "../../train/objectives.js";
import { type Scoring, scoreWhole, Trainer, type UpdateSettings } from "../../train/trainer.js";
import { Compute } from "../compute.js";
import { storedForm } from "../config/stored.js";
import type { Fingerprints } from "../folder/results.js";
import type { TrainingJob } from "../job.js";
import { planJob } from "../planning/memory.js";

/** Ranks name an adapter by rank 0's handle on it, and a trainer by its adapter. No handle is the base model. */
type Handle = number;

type GroupSampling = Omit<GroupOptions, "model" | "task" | "scorer" | "problem"> & { isTrained: boolean };

/** Ranks name a problem by its place in this list, as it may hold functions. */
export function problemsOf({ data }: TrainingJob) {
  return [...data.train, ...data.validation, ...data.test];
}

/** What ranks must agree on. */
export function identityOf({ config, stages, sft, dpo }: TrainingJob, { info }: Device, fingerprints: Fingerprints) {
  const longest = { sft: sft.longest, dpo: dpo.longest };
  return { settings: storedForm(config), stages, fingerprints, kind: info.kind, longest };
}
export type Identity = ReturnType<typeof identityOf>;

export interface Membership {
  job: TrainingJob;
  device: Device;
  sums: Sums;
  identity: Identity;
  /** Which device this rank chose, and why. */
  choice: string;
}

export class Member {
  readonly #of: Membership;
  readonly #problems: ReturnType<typeof problemsOf>;
  readonly #adapters = new Map<Handle | undefined, Adapter>();
  /** For each adapter, the model that is only asked and the one whose replies are trained on. */
  readonly #models = new Map<Handle | undefined, ChatModel[]>();
  readonly #trainers = new Map<Handle, Trainer>();
  #compute!: Compute;
  #teacher!: Scoring;

  constructor(membership: Membership) {
    this.#of = membership;
    this.#problems = problemsOf(membership.job);
  }

  describe() {
    return { identity: this.#of.identity, choice: this.#of.choice };
  }

  join(invitation: Uint8Array) {
    return this.#of.sums.join(invitation);
  }

  /** Rank 0's plan is taken wherever it fits, so that a resumed run computes as before on every rank. Gives its warnings. */
  async load(plan: PlanChoices) {
    const { job, device } = this.#of;
    const own = planJob(job, device.info, plan);
    const warnings: string[] = [];
    const engine = await Engine.load(device, job.files, own, { warn: (message) => warnings.push(message) });
    this.#compute = new Compute(engine, job, own.teacher.grpo);
    return warnings;
  }

  async loadTeacher() {
    this.#teacher = await this.#compute.teacher();
  }

  /** Weights arrive as a sum, to which only rank 0 brings anything but zeros. */
  copyAdapter(handle: Handle, shape: LoraShape) {
    const { job, device, sums } = this.#of;
    const adapter = new Adapter(device, job.files.architecture, shape);
    this.#adapters.set(handle, adapter);
    return sums.sum(adapter.flat);
  }

  async copyTrainer(handle: Handle, updates: number) {
    const trainer = new Trainer(this.#compute.engine, this.#adapters.get(handle)!, updates);
    this.#trainers.set(handle, trainer);
    for (const { flat } of trainer.moments) await this.#of.sums.sum(flat);
  }

  freeAdapter(handle: Handle) {
    this.#adapters.get(handle)!.free();
    this.#adapters.delete(handle);
    this.#models.delete(handle);
  }

  freeTrainer(handle: Handle) {
    this.#trainers.get(handle)!.free();
    this.#trainers.delete(handle);
  }

  reply(handle: Handle | undefined, messages: readonly Message[], options: ReplyOptions) {
    return this.#model(handle).reply(messages, options);
  }

  async playGroup(handle: Handle | undefined, problem: number, sampling: GroupSampling) {
    return (await rollGroup(this.#group(handle, problem, sampling))).episodes;
  }

  playReplies(handle: Handle | undefined, problem: number, sampling: GroupSampling) {
    return rollReplies(this.#group(handle, problem, sampling));
  }

  score(handle: Handle | undefined, examples: readonly Example[], temperature: number) {
    return scoreWhole(this.#compute.engine.passes, examples, this.#adapters.get(handle), temperature);
  }

  scoreByTeacher(examples: readonly Example[], temperature: number) {
    return this.#teacher(examples, temperature);
  }

  /** With no `context`, the objective is SFT's. */
  accumulate(
    handle: Handle,
    examples: readonly Example[],
    context: Objective<Example>["context"],
    temperature: number,
    divisor: number,
  ) {
    const { own, config } = this.#of.job;
    const objective = !context
      ? sftObjective
      : "beta" in context
        ? dpoObjective(context.beta)
        : lossIn({ own, settings: config.grpo }, context).objective;
    return this.#trainers.get(handle)!.accumulate(examples, objective as Objective<Example>, temperature, divisor);
  }

  async update(handle: Handle, settings: UpdateSettings) {
    const trainer = this.#trainers.get(handle)!;
    await this.#of.sums.sum(trainer.gradient.flat);
    await trainer.update(settings);
  }

  #group(handle: Handle | undefined, problem: number, { isTrained, ...sampling }: GroupSampling): GroupOptions {
    const { task, scorer } = this.#of.job;
    return { ...sampling, model: this.#model(handle, isTrained), task, scorer, problem: this.#problems[problem]! };
  }

  #model(handle: Handle | undefined, isTrained = false): ChatModel {
    const open = (trained: boolean) => this.#compute.chatModel(this.#adapters.get(handle), trained);
    if (!this.#models.has(handle)) this.#models.set(handle, [open(false), open(true)]);
    return this.#models.get(handle)![Number(isTrained)]!;
  }
}
