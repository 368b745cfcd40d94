/** MATH-500, and the verdicts of Math-Verify and of our maths task on pairs of a reference and a completion. */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promptSettings } from "#dist/data/prompt.js";
import { mathTask } from "#dist/tasks/maths/task.js";
import { installed, pythonPath, runInstaller } from "./setup.js";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

export const math500Path = (name) => join(process.env.RL_TRAIN_TEST_DATA, "math500", name);
export const math500 = (name) => JSON.parse(readFileSync(math500Path(name), "utf8"));

export function theirVerdicts(pairs) {
  const requirements = beside("requirements-maths.txt");
  const PYTHONPATH = installed("math-verify", readFileSync(requirements, "utf8"), (prefix) => {
    const flags = ["--quiet", "--no-deps", "--upgrade", "--target", prefix];
    runInstaller(pythonPath(), ["-m", "pip", "install", ...flags, "--requirement", requirements]);
  });
  const options = { input: JSON.stringify(pairs), env: { ...process.env, PYTHONPATH } };
  return JSON.parse(execFileSync(pythonPath(), [beside("math_verify_verdicts.py")], options));
}

export function ourVerdicts(pairs) {
  const task = mathTask(promptSettings.parse());
  const start = performance.now();
  const verdicts = pairs.map(([answer, completion]) => task.grade({ question: "", answer }, completion).correct);
  return { verdicts, seconds: (performance.now() - start) / 1000 };
}
