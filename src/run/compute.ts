/** All that the stages ask of the engine. `ranks/shared-compute.ts` does the same on several ranks. */
import type { ChatModel } from "../chat/chat-model.js";
import { engineModel } from "../chat/engine-model.js";
import type { Adapter } from "../engine/model/adapter.js";
import type { AdapterWeights } from "../engine/model/types.js";
import { Engine } from "../engine/sampling/engine.js";
import type { MemoryPlan } from "../engine/sampling/memory-plan.js";
import type { Observer } from "../support/observer.js";
import { type Scoring, scoreWhole, Trainer, type TrainerState } from "../train/trainer.js";
import type { TrainingJob } from "./job.js";

export class Compute {
  constructor(
    readonly engine: Engine,
    readonly job: TrainingJob,
    private readonly teacherPlan: MemoryPlan | undefined,
  ) {}

  adapter(weights: AdapterWeights): Promise<Adapter> {
    return this.engine.adapter(weights);
  }

  free(adapter: Adapter | undefined): void {
    adapter?.free();
  }

  /** A trainer of a new adapter, which holds `start` unless it goes on from `state`. */
  async trainer(start: AdapterWeights, state: TrainerState | undefined): Promise<Trainer> {
    const trainer = new Trainer(this.engine, await this.adapter(start));
    if (state) await trainer.restore(state);
    return trainer;
  }

  /** Scores examples under an adapter, or under the base model. */
  scoring(adapter: Adapter | undefined): Scoring {
    return (examples, temperature) => scoreWhole(this.engine.passes, examples, adapter, temperature);
  }

  /** Loads the teacher of distillation. Its engine is its own, so its passes leave what was kept from sampling alone. */
  async teacher(observer?: Observer): Promise<Scoring> {
    const { files, adapter: weights } = this.job.teacher!.local!;
    const engine = await Engine.load(this.engine.model.device, files, this.teacherPlan!, observer);
    const adapter = weights && (await engine.adapter(weights));
    return (examples, temperature) => scoreWhole(engine.passes, examples, adapter, temperature);
  }

  /** `isTrained` says that training on its replies follows, so that the engine may keep what it computes for them. */
  chatModel(adapter: Adapter | undefined, isTrained = false): ChatModel {
    return engineModel(this.engine.sampler(adapter, isTrained), this.job.files.chat, this.job.config.prompt.thinking);
  }
}
