import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const script = fileURLToPath(new URL("text_reference.py", import.meta.url));

export const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const withoutPython = !process.env.RL_TRAIN_PYTHON && "RL_TRAIN_PYTHON is not set";

/** The results of `[function, ...arguments]` calls to text_reference.py, made in order in one process. */
export function python(...calls) {
  const options = { input: JSON.stringify(calls), encoding: "utf8", maxBuffer: 2 ** 28, stdio: "pipe" };
  return JSON.parse(execFileSync(process.env.RL_TRAIN_PYTHON, [script], options).trimEnd().split("\n").at(-1));
}
