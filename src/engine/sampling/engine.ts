/** One copy of the weights on one device, for both sampling and training. */
import type { Observer } from "../../support/observer.js";
import type { Device } from "../device/device.js";
import { Adapter } from "../model/adapter.js";
import { Kept } from "../model/kept.js";
import { Passes } from "../model/passes.js";
import type { AdapterWeights, ModelSource } from "../model/types.js";
import { loadModel, type Model } from "../model/weights.js";
import { Workspace } from "../model/workspace.js";
import { Decoder } from "./decoder.js";
import type { MemoryPlan } from "./memory-plan.js";
import { Sampler } from "./sampler.js";

/** Everything it allocates lasts until its device is closed. */
export class Engine {
  readonly #decoder: Decoder;
  readonly #passes: Passes | undefined;

  /** A GPU first takes its self-test, of which `observer` is told. */
  static async load(device: Device, source: ModelSource, plan: MemoryPlan, observer: Observer = {}): Promise<Engine> {
    if (device.card) await (await import("../self-test/self-test.js")).proveCard(device, plan, observer);
    return new Engine(await loadModel(device, source, plan.shape), plan, source.stopTokens);
  }

  private constructor(
    readonly model: Model,
    readonly plan: MemoryPlan,
    stopTokens: readonly number[],
  ) {
    const bytes = Math.max(plan.bytes.cache, plan.bytes.activations);
    const workspace = new Workspace(model.device, bytes);
    const kept = plan.kept && new Kept(model, plan.kept, bytes + plan.bytes.adapters);
    this.#decoder = new Decoder(model, plan.decode, workspace, stopTokens, kept);
    this.#passes = plan.passes && new Passes(model, plan.passes, workspace, kept);
  }

  get passes(): Passes {
    if (!this.#passes) throw new Error("The engine's workload has no training, so it cannot score given tokens.");
    return this.#passes;
  }

  /** Puts an adapter on the device. It must have the workload's rank and targets. */
  async adapter(weights: AdapterWeights): Promise<Adapter> {
    const { lora } = this.plan.decode;
    if (weights.rank !== lora?.rank || !weights.targets.every((target) => lora.targets.includes(target))) {
      throw new Error("The adapter's shape is not the one in the engine's workload.");
    }
    const adapter = new Adapter(this.model.device, this.model.architecture, weights, this.model.quantised);
    await adapter.write(weights);
    return adapter;
  }

  /** Samples from the base model with `adapter`. Samplers take turns. `isTrained` says that training on its replies follows. */
  sampler(adapter?: Adapter, isTrained = false): Sampler {
    const decoder = this.#decoder;
    return new Sampler(decoder, adapter, isTrained && decoder.kept?.takes(adapter));
  }
}
