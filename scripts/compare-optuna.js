/**
 * Prints the table of docs/scaling.md: random search, our TPE and Optuna's on standard test functions.
 * Usage: node scripts/compare-optuna.js PYTHON, where that Python has Optuna.
 */
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { median } from "#dist/support/numbers.js";
import { searched, TEST_FUNCTIONS } from "../test/helpers/test-functions.js";

const SEEDS = [...Array(20).keys()];
const BUDGETS = [20, 50];

/** Optuna proposes points and is told their values, so both searches meet the very same functions. */
const OPTUNA = `
import json, sys, optuna
optuna.logging.set_verbosity(optuna.logging.ERROR)
def suggest(trial, name, values):
    if isinstance(values, list):
        return trial.suggest_categorical(name, list(range(len(values))))
    [(kind, ends)] = values.items()
    return (trial.suggest_int if kind == "integer" else trial.suggest_float)(name, *ends, log=kind == "log")
print(json.dumps(optuna.__version__), flush=True)
for line in sys.stdin:
    space, trials, seed = json.loads(line)
    def objective(trial):
        print(json.dumps([suggest(trial, str(i), values) for i, values in enumerate(space)]), flush=True)
        return float(sys.stdin.readline())
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, trials)
`;

const python = spawn(process.argv[2] ?? "python3", ["-c", OPTUNA], { stdio: ["pipe", "pipe", "inherit"] });
const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
const receive = async () => JSON.parse((await lines.next()).value);
const send = (value) => python.stdin.write(`${JSON.stringify(value)}\n`);

async function optunaRegrets({ f, space, least }, trials, seed) {
  send([space, trials, seed]);
  const regrets = [];
  while (regrets.length < trials) {
    regrets.push(f(await receive()) - least);
    send(regrets.at(-1));
  }
  return regrets;
}

console.log(`| Function | Trials | Random | TPE | Optuna ${await receive()} |\n| --- | --- | --- | --- | --- |`);
for (const [name, problem] of Object.entries(TEST_FUNCTIONS)) {
  const theirs = [];
  for (const seed of SEEDS) theirs.push(await optunaRegrets(problem, BUDGETS.at(-1), seed));
  for (const trials of BUDGETS) {
    const ours = ["random", "tpe"].map((method) =>
      SEEDS.map((seed) => searched(problem, method, trials, seed)[0].regret),
    );
    const columns = [...ours, theirs.map((regrets) => Math.min(...regrets.slice(0, trials)))];
    console.log(`| ${name} | ${trials} | ${columns.map((each) => Number(median(each).toPrecision(2))).join(" | ")} |`);
  }
}
python.stdin.end();
