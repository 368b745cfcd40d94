/** The Python peers: TRL for training, and `transformers` for sampling. */
import { pythonPath } from "../../test/live/setup.js";
import { benchPath, run, runJob } from "../process.js";

const PACKAGES = ["trl", "transformers", "peft", "torch"];
const VERSIONS = `from importlib.metadata import version
print(", ".join(f"{name} {version(name)}" for name in ${JSON.stringify(PACKAGES)}))`;

/** Holds PyTorch's own kernels and each library that it may call to AVX2. */
const AVX2_ONLY = {
  ATEN_CPU_CAPABILITY: "avx2",
  ONEDNN_MAX_CPU_ISA: "AVX2",
  MKL_ENABLE_INSTRUCTIONS: "AVX2",
  OPENBLAS_CORETYPE: "Haswell",
};

const SCRIPTS = {
  grpo: "trl_grpo.py",
  sft: "trl_sft.py",
  dpo: "trl_dpo.py",
  eval: "sampling.py",
  generate: "sampling.py",
};

/** A GPU is not probed: what fits and pays there does not show on a shallow model. Pass `peerSettings` to vary these. */
const GPU_SETTINGS = {
  grpo: { dtype: "bfloat16", autocast: true, sampler: "generate", batch: null, microBatch: 16 },
  sft: { dtype: "bfloat16", autocast: true, packTo: 1024, microBatch: 8, compile: true },
  dpo: { dtype: "bfloat16", autocast: true, microBatch: 4 },
  eval: { dtype: "bfloat16", sampler: "generate", batch: 512 },
  generate: { dtype: "bfloat16", sampler: "generate", batch: 1 },
};

function runScript(script, job, { verbose }) {
  const env = { OMP_NUM_THREADS: `${job.threads}`, HF_HUB_OFFLINE: "1", ...(job.kernels === "avx2" && AVX2_ONLY) };
  return runJob(pythonPath(), ["-B", benchPath(`python/${script}`)], job, { env, verbose });
}

function pythonPeer(name) {
  return {
    name,
    version: async () => (await run(pythonPath(), ["-c", VERSIONS])).trim(),
    probeFile: benchPath("python/probe.py"),
    async probe(job, shallowJob, options) {
      if (job.device === "cuda") return { settings: GPU_SETTINGS[job.work], tried: [] };
      const { settings, tried } = await runScript(
        "probe.py",
        { ...(await shallowJob()), microBatch: options.trlMicroBatch },
        options,
      );
      return { settings, tried };
    },
    async run(job, settings, options) {
      const { firstTokenAt, startedAt, ...result } = await runScript(SCRIPTS[job.work], { ...job, settings }, options);
      return job.firstToken ? { seconds: firstTokenAt - startedAt } : result;
    },
  };
}

export const trl = pythonPeer("TRL");
export const transformers = pythonPeer("transformers");
