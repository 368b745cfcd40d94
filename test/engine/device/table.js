/** One table of cases for every op, to run on any back end. */
import * as attention from "./cases/attention.js";
import * as copies from "./cases/copies.js";
import * as linear from "./cases/linear.js";
import * as optimiser from "./cases/optimiser.js";
import * as quantised from "./cases/quantised.js";
import * as recurrent from "./cases/recurrent.js";
import * as rows from "./cases/rows.js";
import * as sample from "./cases/sample.js";
import { Rig } from "./rig.js";

/** By op: `check(rig, settings)` runs the op and compares it with its reference, and `cases` lists the settings. */
export const OPS = { ...copies, ...quantised, ...linear, ...rows, ...attention, ...recurrent, ...sample, ...optimiser };

/** @type {{ op: string, name: string, settings: object }[]} */
export const OP_CASES = Object.entries(OPS).flatMap(([op, { cases }]) =>
  cases.map((settings) => ({ op, name: `${op} ${JSON.stringify(settings).replaceAll('"', "")}`, settings })),
);

/**
 * Runs one case on a device, at "bf16" or "fp32", and rejects if a result, an input or a guard byte is wrong.
 * Resolves to each output's bytes.
 */
export async function runCase(device, precision, { op, settings }) {
  const rig = new Rig(device, precision, settings);
  try {
    await OPS[op].check(rig, settings);
    return await rig.finish();
  } finally {
    rig.free();
  }
}
