/** An adapter has learnt to work with its base's rounding, so it never meets another precision unnoticed. */
import { type Precision, quantisationOf } from "../engine/device/open.js";
import { FILES } from "../engine/model/files/names.js";
import type { ChatFiles } from "../engine/model/files/open.js";
import { readPeftAdapter } from "../engine/model/files/peft.js";
import { isExport } from "../engine/model/files/text-files.js";
import type { AdapterWeights, Architecture } from "../engine/model/types.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";

/** Reads the adapter in `dir` for use at `precision`. A mismatch is refused under the default, and else warned of. */
export async function readAdapterFor(
  dir: string,
  architecture: Architecture,
  precision: Precision,
  observer: Observer,
): Promise<AdapterWeights> {
  const weights = await readPeftAdapter(dir, architecture);
  const { trainedOn } = weights;
  if (trainedOn === quantisationOf(precision)) return weights;
  if (precision === "bf16") {
    throw new InputError(
      `The adapter in ${dir} was trained on ${trainedOn} weights, and precision is bf16. Set precision to ` +
        `${trainedOn}, or remove base_precision from a copy's ${FILES.adapterConfig} to use it on these.`,
    );
  }
  observer.warn?.(
    `The adapter in ${dir} was trained on ${trainedOn ?? "unquantised"} weights, and precision is ${precision}. ` +
      "Its replies and scores will differ from those of its run.",
  );
  return weights;
}

/** Reads an adapter that a run at `precision` trained. One of another precision has been put in its place. */
export async function readOwnAdapter(
  dir: string,
  architecture: Architecture,
  precision: Precision,
): Promise<AdapterWeights> {
  const weights = await readPeftAdapter(dir, architecture);
  if (weights.trainedOn === quantisationOf(precision)) return weights;
  throw new InputError(
    `The adapter in ${dir} has ${weights.trainedOn ? `base_precision ${weights.trainedOn}` : "no base_precision"}, ` +
      `and its run was at ${precision}. Put the run's own adapter back, as it was written.`,
  );
}

/** A merged update is often smaller than a quantised weight's step. */
export async function warnIfMerged({ name, dir }: ChatFiles, precision: Precision, observer: Observer): Promise<void> {
  if (!quantisationOf(precision) || !(await isExport(dir))) return;
  observer.warn?.(
    `${name} is a merged model, and rounding it to ${precision} may lose much of its training. ` +
      "Its base model with its adapter keeps all of it.",
  );
}
