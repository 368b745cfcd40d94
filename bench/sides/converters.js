/** GGUF and ONNX copies of a model folder, each made once. */
import { join } from "node:path";
import { installed, pythonPath, runInstaller } from "../../test/live/setup.js";
import { cachedFolder } from "../cache.js";
import { benchPath, run } from "../process.js";

const GGUF = ["gguf==0.19.0"];
const ONNX = ["onnxruntime-genai==0.18.0", "onnx==1.24.0", "onnx-ir==1.2.0"];

/** Runs Python with the packages added, in an environment of their own that leaves the peers' as it is. */
function runWith(name, packages, args) {
  const prefix = installed(name, [pythonPath(), ...packages].join("\n"), (dir) => {
    runInstaller(pythonPath(), ["-m", "venv", "--system-site-packages", dir]);
    runInstaller(join(dir, "bin", "python"), ["-m", "pip", "install", "--quiet", ...packages]);
  });
  return run(join(prefix, "bin", "python"), args, { env: { HF_HUB_OFFLINE: "1" } });
}

/** The file of a copy in "f16", "bf16", "q8_0" or "q4_0". */
export async function ggufCopy(model, dtype) {
  const file = (dir) => join(dir, "model.gguf");
  const fill = (dir) => runWith("gguf", GGUF, [benchPath("python/to_gguf.py"), model, file(dir), dtype]);
  return file(await cachedFolder("gguf", [model, dtype, GGUF], fill));
}

/** The folder of a copy in "fp32" or "fp16". */
export function onnxCopy(model, dtype) {
  const fill = (dir) => runWith("onnx", ONNX, [benchPath("python/to_onnx.py"), model, dir, dtype]);
  return cachedFolder("onnx", [model, dtype, ONNX], fill);
}
