/** Transformers.js on ONNX Runtime. */
import { TRANSFORMERS_JS, transformersJsPrefix } from "../../test/live/setup.js";
import { benchPath, runJob } from "../process.js";
import { onnxCopy } from "./converters.js";
import { fastestSettings } from "./search.js";

async function run(job, { dtype }, { verbose } = {}) {
  const [[{ prompt, lengths }]] = job.steps;
  const prefix = transformersJsPrefix();
  const model = await onnxCopy(job.model, dtype);
  const task = { prefix, model, prompt, length: lengths[0], threads: job.threads };
  return runJob(process.execPath, [benchPath("sides/transformers-js-run.js")], task, { verbose });
}

export const transformersJs = {
  name: "Transformers.js",
  version: async () => `Transformers.js ${TRANSFORMERS_JS}`,
  async probe(_, shallowJob) {
    const job = await shallowJob();
    return fastestSettings({ dtype: ["fp32", "fp16"] }, async (settings) => (await run(job, settings)).seconds);
  },
  run,
};
