/** Exports a policy of a run, outside the run, or any model with any adapter. */
import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { readAdapterFor, readOwnAdapter } from "../../chat/adapter-base.js";
import { openModelFiles } from "../../chat/setup.js";
import { promptOfRun, trainedPromptOf } from "../../chat/trained-prompt.js";
import { readPeftAdapter } from "../../engine/model/files/peft.js";
import { type WriteOptions, writeExport } from "../../export/write.js";
import { defined } from "../../support/defined.js";
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { errorCode } from "../../support/files.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { option, resumeOption } from "../../support/wording.js";
import { openBaseModel } from "../base-model.js";
import { baseModelHash } from "../folder/fingerprints.js";
import { adapterDir, checkpointAdapter, keptSteps, wholeAdapter } from "../folder/kept-adapter.js";
import { type ExportResult, POLICY_NAMES, type Policy, TRAINING_STAGES, trainedPolicies } from "../folder/results.js";
import { readRun, type StoredRun } from "../folder/stored-run.js";
import {
  aboutPolicy,
  aboutTemplate,
  bestPolicy,
  describeAdapter,
  exportProgress,
  stepOf,
} from "../stages/exported-policy.js";
import {
  type ExportModelSettings,
  type ExportSettings,
  type ExportTarget,
  exportModelSettings,
  exportSettings,
} from "./settings.js";

export interface ExportedModel extends ExportResult {
  /** The export's distance from the adapter model in weight space, as a share of the base's. */
  lost_share: number;
}

interface Choice {
  policy: Policy;
  step: number | null;
}

export type Exported = ExportedModel & Choice;

interface Controls {
  observer?: Observer;
  /** Stops the export, and leaves `out` as it was. */
  signal?: AbortSignal;
}

/** Each stage that has a step to export, with those steps. */
async function stepsByStage(run: StoredRun) {
  const all = await Promise.all(TRAINING_STAGES.map(async (stage) => ({ stage, steps: await keptSteps(run, stage) })));
  return all.filter(({ steps }) => steps.length > 0);
}

async function chooseFinished(run: StoredRun, asked: Policy | undefined): Promise<Choice> {
  const { dir, results } = run;
  const trained = trainedPolicies(results);
  if (asked ? trained.includes(asked) : trained.length > 1 || results.export) {
    const policy = asked ?? bestPolicy(results);
    return { policy, step: stepOf(results, policy) };
  }
  const begun = (await stepsByStage(run)).find(({ stage }) => stage === (asked ?? stage));
  const or = begun ? `, or export a checkpoint with ${option("step")}: ${begun.steps.join(", ")}` : "";
  throw new InputError(
    asked
      ? `The run in ${dir} has no ${POLICY_NAMES[asked]} adapter. Choose from: ${trained.join(", ")}${or}.`
      : `The run in ${dir} has not finished a training stage. Go on with it, with ${resumeOption()}${or}.`,
  );
}

/** Unless a policy is asked for, a step is of the one that the run chose, or else of the latest that it has begun. */
async function chooseStep(run: StoredRun, asked: Policy | undefined, step: number): Promise<Choice> {
  const { dir, results } = run;
  if (asked === "base")
    throw new InputError("The base model has no steps. Leave out the step, or choose another policy.");
  const kept = await stepsByStage(run);
  const latest = kept.at(-1)?.stage;
  if (!latest) throw new InputError(`The run in ${dir} has no checkpoint yet. Go on with it, with ${resumeOption()}.`);
  const best = bestPolicy(results);
  const policy = asked ?? (best !== "base" && results[latest] ? best : latest);
  if (kept.some(({ stage, steps }) => stage === policy && steps.includes(step))) return { policy, step };
  const lists = kept.map(({ stage, steps }) => `${steps.join(", ")} with ${option("policy", stage)}`);
  throw new InputError(
    `The run in ${dir} has not kept step ${step} of ${POLICY_NAMES[policy]}. Its steps are ${lists.join(", and ")}. ` +
      "save_steps and keep_checkpoints decide which steps a run keeps.",
  );
}

/** The folder of the chosen adapter. The base may have none. */
async function adapterFolder(run: StoredRun, { policy, step }: Choice, observer: Observer): Promise<string | null> {
  if (policy === "base") return run.config.model.adapter;
  if (step !== run.results[policy]?.chosen_step) return checkpointAdapter(run.dir, policy, step!);
  const [own, whole] = [adapterDir(run, policy), await wholeAdapter(run, policy)];
  if (whole !== own) observer.warn?.(`The adapter in ${own} is damaged or gone, so its copy in ${whole} is used.`);
  return whole;
}

function isSameFolder(a: string, b: string): boolean {
  return existsSync(a) && existsSync(b) && realpathSync(a) === realpathSync(b);
}

/** The adapter that a run started from is part of its base model's hash, so every export needs it as it was. */
function requireStartKept(run: string, start: string | null, out: string): void {
  if (start === null) return;
  if (!existsSync(start)) throw new InputError(`The adapter that ${run} started from is not in ${start}. Put it back.`);
  if (isSameFolder(out, start))
    throw new InputError(`${out} holds the adapter that ${run} started from. Export to a new folder.`);
}

function unwritable(out: string, error: unknown): unknown {
  if (!["EACCES", "EEXIST", "ENAMETOOLONG", "ENOTDIR", "EPERM", "EROFS"].includes(errorCode(error) ?? "")) return error;
  return new InputError(oneLine(`Cannot write to ${out} (${messageOf(error)}). Export to another folder.`));
}

/** An export takes any name that is not absolute for one on the hub. */
function absoluteIfLocal(model: string): string {
  return existsSync(model) ? resolve(model) : model;
}

async function write(
  target: ExportTarget,
  source: Omit<WriteOptions, keyof ExportTarget>,
  { observer = {}, signal }: Controls,
): Promise<ExportedModel> {
  const { format, out } = target;
  const onProgress = exportProgress(observer, format, signal);
  signal?.throwIfAborted();
  const { dtype, reason, lostShare } = await writeExport({ ...target, ...source, onProgress }).catch((error) => {
    throw unwritable(out, error);
  });
  return { format, path: resolve(out), dtype, reason, lost_share: lostShare };
}

/**
 * Writes one of a run's policies in a format, with the run's system prompt and thinking setting. It needs the base
 * model's files and no GPU, and changes nothing in the run.
 */
export async function exportRun(run: string, input: ExportSettings, controls: Controls = {}): Promise<Exported> {
  const { observer = {} } = controls;
  const { policy: asked, step, model, ...target } = validated(exportSettings, input, "export");
  const stored = await readRun(run);
  const { results, config } = stored;
  const choice = await (step === undefined ? chooseFinished(stored, asked) : chooseStep(stored, asked, step));

  const base = absoluteIfLocal(model ?? config.model.base_model);
  if (resolve(base) === base && !existsSync(base)) {
    throw new InputError(`The base model of ${run} is not in ${base}. Say where it is, with ${option("model")}.`);
  }
  requireStartKept(run, config.model.adapter, target.out);
  const files = await openBaseModel(config, observer, base);
  const trainedOn = results.fingerprints?.base_model;
  if (trainedOn && trainedOn !== (await baseModelHash(files, config.model.adapter))) {
    throw new InputError(
      `${base} is not the model that ${run} was trained on. Give that one, with ${option("model")}.`,
    );
  }
  const from = await adapterFolder(stored, choice, observer);
  const read = choice.policy === "base" ? readAdapterFor : readOwnAdapter;
  const source = {
    model: files,
    adapter: from === null ? undefined : await read(from, files.architecture, config.precision, observer),
    precision: config.precision,
    ...promptOfRun(config, results.system),
    about: aboutPolicy(results, choice.policy, config, choice.step),
  };
  return { ...choice, ...(await write(target, source, controls)) };
}

/**
 * Writes any model in a format, with any PEFT adapter or none. It keeps the prompt that they were trained with, if they
 * say so, and the rounding of a base that the adapter was trained on.
 */
export async function exportModel(input: ExportModelSettings, controls: Controls = {}): Promise<ExportedModel> {
  const settings = validated(exportModelSettings, input, "export");
  const { model, adapter: dir, chat_template: chatTemplate, system, thinking, ...target } = settings;
  if (dir !== undefined && isSameFolder(dir, target.out))
    throw new InputError(`${target.out} holds the adapter, which is never overwritten. Export to a new folder.`);
  const files = await openModelFiles(absoluteIfLocal(model), controls.observer ?? {}, { adapter: dir, chatTemplate });
  const adapter = dir === undefined ? undefined : await readPeftAdapter(dir, files.architecture);
  const prompt = { thinking: false, ...(await trainedPromptOf(files.dir, dir)), ...defined({ system, thinking }) };
  const what = dir === undefined ? "as it was given" : `with ${describeAdapter(resolve(dir))}`;
  const about = `This is the model ${what}. It was exported outside a run, so it has no test score.`;
  const source = { model: files, adapter, precision: adapter?.trainedOn, ...prompt };
  return write(target, { ...source, about: about + aboutTemplate(prompt.template) }, controls);
}

/** For the command line and the MCP server, which take the settings of both. */
export function exportEither(
  run: string | undefined,
  settings: ExportSettings & Partial<ExportModelSettings>,
  controls: Controls,
): Promise<ExportedModel & Partial<Choice>> {
  const { model } = settings;
  const choices = `a run folder, or else ${option("model")} and perhaps ${option("adapter")}`;
  if (run === undefined && model === undefined) throw new InputError(`Say what to export: ${choices}.`);
  const { shape } = run === undefined ? exportModelSettings : exportSettings;
  const stray = Object.keys(settings).find((key) => !Object.hasOwn(shape, key));
  if (stray) {
    const cause = run === undefined ? "needs a run folder" : "is for a model that is exported without a run folder";
    throw new InputError(`Leave out ${option(stray)}, which ${cause}. Give ${choices}.`);
  }
  return run === undefined ? exportModel({ ...settings, model: model! }, controls) : exportRun(run, settings, controls);
}
