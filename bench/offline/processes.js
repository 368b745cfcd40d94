/** Runs programs for one step: each in a process group of its own, within the step's time, into the step's log. */
import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { stopwatch } from "#dist/support/time.js";
import { MARK } from "./test-reporter.js";

const REPORTER = fileURLToPath(new URL("test-reporter.js", import.meta.url));
/** A program that floods its output, as a sanitizer can, keeps this much of its start and of its end. */
const KEPT = 100_000;

const lastLine = (text) => text.trimEnd().split("\n").at(-1);

/** The line that most likely says why a program failed. */
export function causeIn(output) {
  return (output.match(/^\S*(?:[Ee]rror|Exception)\b.*?: .*/gm)?.at(-1) ?? lastLine(output)).trim();
}

function killGroup(pid) {
  try {
    process.kill(-pid, "SIGKILL");
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** Never rejects. `failure` is undefined, or says in a line what went wrong. */
function spawnToEnd([program, ...args], env, signal) {
  if (signal.aborted) return { stdout: "", output: "", failure: signal.reason };
  return new Promise((resolve) => {
    const child = spawn(program, args, { cwd: PACKAGE_ROOT, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    const text = { stdout: "", output: "" };
    child.stdout.setEncoding("utf8").on("data", (chunk) => {
      text.stdout += chunk;
      text.output += chunk;
    });
    child.stderr.setEncoding("utf8").on("data", (chunk) => {
      text.output += chunk;
    });
    const end = (failure) => {
      signal.removeEventListener("abort", abort);
      if (child.pid) killGroup(child.pid);
      resolve({ ...text, failure });
    };
    // A process that is stuck in the driver may outlive SIGKILL, so its end is not waited for.
    const abort = () => end(signal.reason);
    signal.addEventListener("abort", abort);
    child.on("error", ({ code }) => end(code === "ENOENT" ? `${program} was not found` : `${program}: ${code}`));
    child.on("close", (code, killer) => {
      if (code === 0) end(undefined);
      else end(killer ? `ended by ${killer}` : causeIn(text.output) || `exit code ${code}`);
    });
  });
}

export class Processes {
  /** `slots` is a p-limit that all steps share, and `log` takes each program's whole record. */
  constructor({ env, signal, slots, log }) {
    Object.assign(this, { env, signal, slots, log });
  }

  /** Gives `{ stdout, output, failure }`, where `output` has standard error too. */
  attempt(command, env) {
    return this.slots(async () => {
      const elapsed = stopwatch();
      const result = await spawnToEnd(command, { ...this.env, ...env }, this.signal);
      const { output, failure = "ok" } = result;
      const kept = output.length > 2 * KEPT ? `${output.slice(0, KEPT)}\n[…]\n${output.slice(-KEPT)}` : output;
      this.log(`$ ${command.join(" ")}\n${kept.trimEnd()}\n[${elapsed().toFixed(1)} s: ${failure}]`);
      return result;
    });
  }

  /** Gives standard output, or throws. */
  async run(command, env) {
    const { stdout, failure } = await this.attempt(command, env);
    if (failure) throw new Error(failure);
    return stdout.trim();
  }

  /** Runs a program whose last line is JSON. */
  async json(command, env) {
    return JSON.parse(lastLine(await this.run(command, env)));
  }

  /**
   * Runs test files in one process, so that a `wrapper` such as a sanitizer sees every kernel. Adds `tests`, each
   * `{ name, error, notes }`.
   */
  async tests(files, { pattern, wrapper = [], env } = {}) {
    const flags = [`--test-reporter=${REPORTER}`, ...(pattern ? [`--test-name-pattern=${pattern}`] : [])];
    const script = `await Promise.all(${JSON.stringify(files)}.map((file) => import(\`./\${file}\`)))`;
    const result = await this.attempt(
      [...wrapper, process.execPath, ...flags, "--input-type=module", "-e", script],
      env,
    );
    const tests = [];
    // What follows the last line break was cut short.
    for (const line of result.stdout.split("\n").slice(0, -1)) {
      const event = line.startsWith(MARK) && line.endsWith("}") ? JSON.parse(line.slice(MARK.length)) : {};
      if (event.name) tests.push({ ...event, notes: [] });
      else if (event.note) tests.at(-1)?.notes.push(event.note);
    }
    return { ...result, tests };
  }
}
