/**
 * Runs steps within a time limit, and goes on past failures. A step is an object:
 *
 * - `name`, and `checks`: the titles of its rows in the table.
 * - `needs`: the steps that must first end without a failure. They stand earlier in the list.
 * - `wants`: the steps that are chosen along with it, and whose failure it can bear.
 * - `seconds`: its time limit. A step with none only reads what others found, and so runs even when time is up.
 * - `isTiming`: timings run last, one at a time, with nothing beside them. All other steps start as soon as they can.
 * - `skip`: why it cannot run here, if it cannot.
 * - `run(signal)`: gives a verdict for each check. `signal` aborts when the time is up.
 */
import { setMaxListeners } from "node:events";
import { InputError, messageOf } from "#dist/support/errors.js";
import { stopwatch } from "#dist/support/time.js";
import { failed, skipped } from "./verdicts.js";

/** Less than this is not worth starting a step with. */
const LEAST_SECONDS = 5;

/** The named steps and all that they need or want, in the list's order. */
export function chosenSteps(steps, names) {
  const chosen = new Set();
  const add = (name) => {
    const step = steps.find((each) => each.name === name);
    if (!step) throw new InputError(`There is no step "${name}". Choose from ${steps.map((s) => s.name).join(", ")}.`);
    chosen.add(step);
    [...(step.needs ?? []), ...(step.wants ?? [])].forEach(add);
  };
  names.forEach(add);
  return steps.filter((step) => chosen.has(step));
}

async function verdictsOf(step, seconds, stop) {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(`not done in ${Math.round(seconds)} s`), 1000 * seconds);
  const onStop = () => limit.abort(stop.reason);
  setMaxListeners(0, stop, limit.signal);
  stop.addEventListener("abort", onStop);
  try {
    return await step.run(limit.signal);
  } catch (error) {
    return step.checks.map(() => failed(messageOf(error)));
  } finally {
    clearTimeout(timer);
    stop.removeEventListener("abort", onStop);
    limit.abort("its step ended");
  }
}

/** Calls `onEnd(step, rows, seconds)` for every step, whether it ran or not. `stop` ends all steps early. */
export async function runSteps(steps, { seconds, stop, onEnd }) {
  const elapsed = stopwatch();
  const ends = new Map();

  async function run(step) {
    const needs = await Promise.all((step.needs ?? []).map(async (name) => ({ name, isUsable: await ends.get(name) })));
    const lacking = needs.find(({ isUsable }) => !isUsable);
    const left = seconds - elapsed();
    const tooLate = step.seconds && (stop.reason ?? (left < LEAST_SECONDS && "no time left"));
    const reason = step.skip || tooLate || (lacking && `needs ${lacking.name}`);
    const took = stopwatch();
    const verdicts = reason
      ? step.checks.map(() => skipped(reason))
      : await verdictsOf(step, step.seconds ? Math.min(step.seconds, left) : LEAST_SECONDS, stop);
    const rows = step.checks.map((check, i) => ({ step: step.name, check, ...verdicts[i] }));
    onEnd(step, rows, took());
    return !reason && rows.every(({ status }) => status !== "failed");
  }

  for (const step of steps) if (!step.isTiming) ends.set(step.name, run(step));
  await Promise.all(ends.values());
  for (const step of steps) if (step.isTiming) ends.set(step.name, await run(step));
}
