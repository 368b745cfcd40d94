import { existsSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import { FILES } from "../model/files/names.js";
import { type ModelFiles, openModel } from "../model/files/open.js";
import type { StoredType } from "../model/files/values.js";
import type { Message } from "../model/text/chat-format.js";
import { type AdapterWeights, projectionName, projectionShape } from "../model/types.js";
import { InputError } from "../support/errors.js";
import { replaceFolder } from "../support/files.js";
import { checksumOf, MergedWeights } from "./merged-weights.js";
import { holdsOnlyAnExport, writeModelFolder } from "./model-folder.js";

/** An export must be at least ten times nearer to the adapter model than the base is. */
const MAX_LOST_SHARE = 0.1;

export interface MergeOptions {
  model: ModelFiles;
  /** Without one, the base weights are exported as they are. */
  adapter: AdapterWeights | undefined;
  /** A new or empty folder, or an earlier export, which is replaced. */
  out: string;
  /** The run's system prompt and thinking setting, which become the chat template's defaults. */
  system?: string;
  thinking: boolean;
  /** The text of `README.md`. */
  card: string;
}

export interface MergeResult {
  dtype: StoredType;
  /** A sentence on why the weights have that type. */
  reason: string;
  /** The export's distance from the adapter model in weight space, as a share of the base's distance. */
  lostShare: number;
}

async function requireReplaceable(out: string, model: ModelFiles): Promise<void> {
  if (!existsSync(out)) return;
  if (!(await stat(out)).isDirectory()) throw new InputError(`${out} is a file. Export to a new folder.`);
  if (join(await realpath(model.dir), sep).startsWith(join(await realpath(out), sep))) {
    throw new InputError(`${out} holds the base model, which is never overwritten. Export to a new folder.`);
  }
  if ((await readdir(out)).length === 0 || (await holdsOnlyAnExport(out))) return;
  throw new InputError(`${out} holds files that are not an rl-train export. Export to a new folder.`);
}

function requireFit({ rank, targets, matrices }: AdapterWeights, { architecture, name }: ModelFiles): void {
  for (let layer = 0; layer < architecture.layers; layer++) {
    for (const target of targets) {
      const { rows, cols } = projectionShape(architecture, target);
      const module = projectionName(layer, target);
      const { a, b } = matrices.get(module) ?? {};
      if (a?.length !== rank * cols || b?.length !== rows * rank) {
        throw new InputError(`The adapter does not fit ${module} of ${name}. Use the model that it was trained on.`);
      }
    }
  }
}

function percent(share: number): string {
  return Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "all";
}

/** Writes the weights in the base's type if that keeps the training, and in fp32 otherwise. */
async function writeWeights(
  path: string,
  { model, adapter }: MergeOptions,
): Promise<MergeResult & { checksum: number }> {
  const weights = new MergedWeights(model.tensors, adapter);
  const baseType = model.tensors.layouts.find(({ name }) => name === `${projectionName(0, "q_proj")}.weight`)!.dtype;
  // The estimate only spares a write that would be thrown away: the base's type is kept on the full measure alone.
  let lost = (await weights.estimate()).lostShare;
  if (lost <= MAX_LOST_SHARE) {
    const { distances, checksum } = await weights.write(path, false);
    lost = distances.lostShare;
    if (lost <= MAX_LOST_SHARE) {
      const why =
        distances.base === 0 ? "there is no update to round" : `rounding loses ${percent(lost)} of the update`;
      return { dtype: baseType, reason: `The base is ${baseType}, and ${why}.`, lostShare: lost, checksum };
    }
  }
  const { distances, checksum } = await weights.write(path, true);
  if (!Number.isFinite(distances.lostShare)) {
    throw new InputError(`Merging the adapter into ${model.name} gives NaN or infinity. Use an earlier checkpoint.`);
  }
  const reason = `Rounding to ${baseType} would lose ${percent(lost)} of the update, over the limit of ${percent(MAX_LOST_SHARE)}.`;
  return { dtype: "f32", reason, lostShare: distances.lostShare, checksum };
}

/**
 * Writes `model` with `adapter` merged in as a Hugging Face folder. The folder appears only after it has been opened
 * again, and its weights and its default prompt found to be right.
 */
export async function exportMerged(options: MergeOptions): Promise<MergeResult> {
  const { model, adapter, out, thinking, card } = options;
  await requireReplaceable(out, model);
  if (adapter) requireFit(adapter, model);
  // A base that is itself an export has been putting its own system prompt in.
  const system = options.system ?? model.defaults.system;
  const question: Message = { role: "user", content: "What is 2 + 3?" };
  const messages: Message[] = system === undefined ? [question] : [{ role: "system", content: system }, question];
  const trainedPrompt = model.chat.renderPrompt(messages, { thinking });

  return replaceFolder(out, async (dir) => {
    const { checksum, ...result } = await writeWeights(join(dir, FILES.weights), options);
    await writeModelFolder(dir, model, { dtype: result.dtype, defaults: { system, thinking }, card });
    const written = await openModel(dir);
    if ((await checksumOf(written.tensors)) !== checksum) {
      throw new Error(`The weights for ${out} read back differently from how they were written. Check the disk.`);
    }
    if (written.chat.renderPrompt([question], { thinking }) !== trainedPrompt) {
      throw new Error(`The chat template for ${out} does not render the prompt that the model was trained on.`);
    }
    return result;
  });
}
