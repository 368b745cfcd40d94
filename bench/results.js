/** The results file: `{ [machine]: { [case]: result } }`, so that separate calls and machines add up. */
import { existsSync } from "node:fs";
import { z } from "zod";
import { InputError } from "#dist/support/errors.js";
import { jsonText, readJsonFile, writeFileAtomic } from "#dist/support/files.js";
import { describeCase } from "./cases.js";

const positive = z.number().positive();
const failure = z.looseObject({ error: z.string() });
const side = z.looseObject({ seconds: positive, tokens: positive, floor: positive });
const measured = z.looseObject({
  spec: z.looseObject({ work: z.enum(["grpo", "sft", "dpo", "eval", "serve", "generate"]), model: z.string() }),
  ceilings: z.looseObject({ flops: positive, bandwidth: positive }),
  sides: z.object({ ours: side }).catchall(z.union([side, failure])),
});
const schema = z.record(z.string(), z.record(z.string(), z.union([measured, failure])));

export async function readResults(path) {
  if (!existsSync(path)) return {};
  const results = await readJsonFile(path);
  const [issue] = schema.safeParse(results).error?.issues ?? [];
  if (!issue) return results;
  const where = issue.path.length > 0 ? ` (see ${JSON.stringify(issue.path.join(" / "))})` : "";
  throw new InputError(`${path} does not hold benchmark results${where}. Give another file with --results.`);
}

/** Only the results of the version of rl-train that was measured last, and the machines that have any. */
export function currentResults(results) {
  const all = Object.values(results).flatMap(Object.values);
  const { engine } = all.reduce((a, b) => (b.date > a.date ? b : a), all[0] ?? {});
  const machines = Object.entries(results)
    .map(([machine, cases]) => [machine, Object.entries(cases).filter(([, result]) => result.engine === engine)])
    .filter(([, cases]) => cases.length > 0);
  return Object.fromEntries(machines.map(([machine, cases]) => [machine, Object.fromEntries(cases)]));
}

/**
 * The sides whose settings a case may reuse: those of the same work under its name, or else those of the reference step,
 * with every row sampled at once. A peer may be faster with other settings than `isBorrowed` ones.
 */
export function recordedSides(cases, name, spec) {
  const { work, firstToken, prompts, generations } = spec;
  const [own, reference] = [cases[name], cases["grpo-reference"]];
  const trl = reference?.spec?.reference && work === "grpo" && !firstToken && reference.sides.trl;
  const settings = trl?.settings && { ...trl.settings, batch: prompts * generations };
  const sides = own?.spec && describeCase(own.spec) === describeCase(spec) ? Object.entries(own.sides) : [];
  return {
    ...(settings && { trl: { version: trl.version, settings, tried: [], isBorrowed: true } }),
    ...Object.fromEntries(sides.filter(([, side]) => side.settings)),
  };
}

/** Replaces any earlier result of the case on this machine. */
export async function recordResult(path, machine, name, result) {
  const results = await readResults(path);
  await writeFileAtomic(path, jsonText({ ...results, [machine]: { ...results[machine], [name]: result } }));
}
