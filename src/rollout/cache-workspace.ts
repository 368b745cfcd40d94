/** What keeps a KV cache from going stale while its sampler waits for the next turn of an episode. */
import { Adapter } from "../model/adapter.js";
import type { AdapterWeights, Architecture } from "../model/types.js";
import { Workspace } from "../model/workspace.js";

/** A workspace that knows who used it last. */
export class CacheWorkspace extends Workspace {
  #lastUser: object | undefined;

  override use<T>(work: () => Promise<T>): Promise<T> {
    return this.useAs({}, work);
  }

  /** As `use`. `isIntact` says that nothing has used the buffer, or changed an adapter, since `user` last did. */
  useAs<T>(user: object, work: (isIntact: boolean) => Promise<T>): Promise<T> {
    const isIntact = this.#lastUser === user;
    this.#lastUser = user;
    return super.use(() => work(isIntact));
  }
}

/** An adapter that is written only in a turn at the workspace, as an optimiser updates it. */
export class SampledAdapter extends Adapter {
  #workspace: Workspace | undefined;

  /** No cache can depend on a new adapter, so this waits for no sampler. */
  static async load(workspace: Workspace, architecture: Architecture, weights: AdapterWeights): Promise<Adapter> {
    const adapter = new SampledAdapter(workspace.device, architecture, weights);
    await adapter.write(weights);
    adapter.#workspace = workspace;
    return adapter;
  }

  override write(weights: AdapterWeights): Promise<void> {
    return this.#workspace ? this.#workspace.use(() => super.write(weights)) : super.write(weights);
  }
}
