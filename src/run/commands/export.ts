/** Exports a policy of a run, outside the run. */
import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { readAdapterFor, readOwnAdapter } from "../../chat/adapter-base.js";
import { promptOfRun } from "../../chat/trained-prompt.js";
import { writeExport } from "../../export/write.js";
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { errorCode } from "../../support/files.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { option, resumeOption } from "../../support/wording.js";
import { openBaseModel } from "../base-model.js";
import { baseModelHash } from "../folder/fingerprints.js";
import { adapterDir, wholeAdapter } from "../folder/kept-adapter.js";
import { type ExportResult, POLICY_NAMES, type Policy, type Results, trainedPolicies } from "../folder/results.js";
import { readRun } from "../folder/stored-run.js";
import { aboutPolicy, bestPolicy, exportProgress, stepOf } from "../stages/exported-policy.js";
import { type ExportSettings, exportSettings } from "./settings.js";

export interface Exported extends ExportResult {
  policy: Policy;
  step: number | null;
  /** The export's distance from the adapter model in weight space, as a share of the base's. */
  lost_share: number;
}

function choosePolicy(run: string, results: Results, asked: Policy | undefined): Policy {
  const trained = trainedPolicies(results);
  if (asked && !trained.includes(asked)) {
    throw new InputError(
      `The run in ${run} has no ${POLICY_NAMES[asked]} adapter. Choose from: ${trained.join(", ")}.`,
    );
  }
  if (!asked && trained.length === 1 && !results.export) {
    throw new InputError(`The run in ${run} has not finished a training stage. Go on with it, with ${resumeOption()}.`);
  }
  return asked ?? bestPolicy(results);
}

/** The adapter that a run started from is part of its base model's hash, so every export needs it as it was. */
function requireStartKept(run: string, start: string | null, out: string): void {
  if (start === null) return;
  if (!existsSync(start)) throw new InputError(`The adapter that ${run} started from is not in ${start}. Put it back.`);
  if (existsSync(out) && realpathSync(out) === realpathSync(start))
    throw new InputError(`${out} holds the adapter that ${run} started from. Export to a new folder.`);
}

function unwritable(out: string, error: unknown): unknown {
  if (!["EACCES", "EEXIST", "ENAMETOOLONG", "ENOTDIR", "EPERM", "EROFS"].includes(errorCode(error) ?? "")) return error;
  return new InputError(oneLine(`Cannot write to ${out} (${messageOf(error)}). Export to another folder.`));
}

/**
 * Writes one of a run's policies in a format, with the run's system prompt and thinking setting. It needs the base
 * model's files and no GPU, and changes nothing in the run. `signal` stops it, and leaves `out` as it was.
 */
export async function exportRun(
  run: string,
  input: ExportSettings,
  { observer = {}, signal }: { observer?: Observer; signal?: AbortSignal } = {},
): Promise<Exported> {
  const { format, quantize, out, ...settings } = validated(exportSettings, input, "export");
  const stored = await readRun(run);
  const { results, config } = stored;
  const policy = choosePolicy(run, results, settings.policy);

  // An export takes any name that is not absolute for one on the hub.
  const { model: given = config.model.base_model } = settings;
  const base = existsSync(given) ? resolve(given) : given;
  if (resolve(base) === base && !existsSync(base)) {
    throw new InputError(`The base model of ${run} is not in ${base}. Say where it is, with ${option("model")}.`);
  }
  requireStartKept(run, config.model.adapter, out);
  const files = await openBaseModel(config, observer, base);
  const trainedOn = results.fingerprints?.base_model;
  if (trainedOn && trainedOn !== (await baseModelHash(files, config.model.adapter))) {
    throw new InputError(
      `${base} is not the model that ${run} was trained on. Give that one, with ${option("model")}.`,
    );
  }
  const from = policy === "base" ? config.model.adapter : await wholeAdapter(stored, policy);
  if (policy !== "base" && from !== adapterDir(stored, policy))
    observer.warn?.(`The adapter in ${adapterDir(stored, policy)} is damaged or gone, so its copy in ${from} is used.`);
  const read = policy === "base" ? readAdapterFor : readOwnAdapter;
  const { dtype, reason, lostShare } = await writeExport({
    format,
    quantize,
    out,
    model: files,
    adapter: from === null ? undefined : await read(from, files.architecture, config.precision, observer),
    precision: config.precision,
    ...promptOfRun(config, results.system),
    about: aboutPolicy(results, policy, config),
    onProgress: exportProgress(observer, format, signal),
  }).catch((error) => {
    throw unwritable(out, error);
  });
  return { policy, step: stepOf(results, policy), format, path: resolve(out), dtype, reason, lost_share: lostShare };
}
