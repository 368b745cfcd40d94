/** ONNX Runtime, an optional peer, and the part of its interface that rl-train uses. */
import { createRequire } from "node:module";
import { InputError, messageOf, oneLine } from "../../support/errors.js";

const PACKAGE = "onnxruntime-node";
const require = createRequire(import.meta.url);

export interface Tensor {
  data: Float32Array | BigInt64Array;
  dims: readonly number[];
}

/** A loaded graph. */
export interface Session {
  /** Gives every output. Inputs that the graph does not have are passed over. */
  run(inputs: Record<string, Tensor>): Promise<Record<string, Tensor>>;
  close(): Promise<void>;
}

interface Runtime {
  Tensor: new (data: Tensor["data"], dims: Tensor["dims"]) => Tensor;
  InferenceSession: {
    create(
      path: string,
      options: object,
    ): Promise<Pick<Session, "run"> & { inputNames: readonly string[]; release(): Promise<void> }>;
  };
}

export function hasOnnxRuntime(): boolean {
  try {
    return Boolean(require.resolve(PACKAGE));
  } catch {
    return false;
  }
}

/** Loads a graph onto the CPU. With null `threads` the runtime takes one for each physical core. */
export async function openSession(graph: string, threads: number | null): Promise<Session> {
  if (!hasOnnxRuntime()) {
    // In a clone, npm installs an optional peer only with the last flag.
    throw new InputError(
      `${graph} needs ${PACKAGE}, which comes with Transformers.js. Where rl-train is installed, run: ` +
        "ONNXRUNTIME_NODE_INSTALL=skip npm install @huggingface/transformers --save-prod",
    );
  }
  // The runtime would report its use to its makers.
  process.env.ORT_DISABLE_TELEMETRY ??= "1";
  const { InferenceSession, Tensor } = require(PACKAGE) as Runtime;
  // The runtime's own log would repeat each error that it throws.
  const options = { executionProviders: ["cpu"], intraOpNumThreads: threads ?? 0, logSeverityLevel: 4 };
  const session = await InferenceSession.create(graph, options).catch((error) => {
    throw new InputError(oneLine(`${graph} cannot be loaded (${messageOf(error)}). Export the model again.`));
  });
  return {
    run(inputs) {
      const given = session.inputNames.filter((name) => name in inputs);
      return session.run(
        Object.fromEntries(given.map((name) => [name, new Tensor(inputs[name]!.data, inputs[name]!.dims)])),
      );
    },
    close: () => session.release(),
  };
}
