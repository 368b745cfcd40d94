/** Transformers.js on ONNX Runtime. It is installed apart from this package, as it takes over 400 MB. */
import { installed, runInstaller } from "../../test/live/setup.js";
import { benchPath, runJob } from "../process.js";
import { onnxCopy } from "./converters.js";
import { fastestSettings } from "./search.js";

const VERSION = "4.3.2";

function install(prefix) {
  const args = ["install", "--prefix", prefix, "--no-audit", "--no-fund", `@huggingface/transformers@${VERSION}`];
  // The CPU runtime is in the package. Its install script would only fetch the GPU one.
  runInstaller("npm", args, { env: { ONNXRUNTIME_NODE_INSTALL: "skip" } });
}

async function run(job, { dtype }, { verbose } = {}) {
  const [[{ prompt, lengths }]] = job.steps;
  const prefix = installed("transformers.js", VERSION, install);
  const model = await onnxCopy(job.model, dtype);
  const task = { prefix, model, prompt, length: lengths[0], threads: job.threads };
  return runJob(process.execPath, [benchPath("sides/transformers-js-run.js")], task, { verbose });
}

export const transformersJs = {
  name: "Transformers.js",
  version: async () => `Transformers.js ${VERSION}`,
  async probe(_, shallowJob) {
    const job = await shallowJob();
    return fastestSettings({ dtype: ["fp32", "fp16"] }, async (settings) => (await run(job, settings)).seconds);
  },
  run,
};
