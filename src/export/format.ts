/** What a format must do. A new one is a file in `formats/` and a line in `formats.ts`. */
import type { Quantisation } from "../engine/device/tensor.js";
import { initialAdapter } from "../engine/model/adapter.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import type { TrainedPrompt } from "../engine/model/files/trained-prompt.js";
import type { StoredType } from "../engine/model/files/values.js";
import { targetsOf } from "../engine/model/parts.js";
import type { AdapterWeights, LoraShape } from "../engine/model/types.js";
import type { ChatTemplate, PromptDefaults } from "../engine/text/template.js";
import type { MergedWeights } from "./merged-weights.js";
import type { WeightType } from "./rounding.js";

/** What is exported. */
export interface Source {
  model: ModelFiles;
  /** Without one, the base is exported as it is. */
  adapter: AdapterWeights | undefined;
  /** The form that the run held the base's weights in. `model` then has the values that they stood for. */
  quantised?: Quantisation;
  /** The run's system prompt and thinking setting, which the export must use unless its caller says otherwise. */
  defaults: PromptDefaults & { thinking: boolean };
  /** The whole of the run's prompt, by which rl-train asks the export. */
  prompt?: TrainedPrompt;
}

export interface Draft<Type extends WeightType> extends Source {
  /** An empty folder, or one that holds a draft in another type. */
  dir: string;
  dtype: Type;
  /** It measures what rounding loses of each tensor that is taken from it. */
  weights: MergedWeights;
}

/** Loads a draft again, throws unless its weights are as they were written, and gives the chat template that it holds. */
export type Check = () => Promise<ChatTemplate>;

export interface Format<Type extends WeightType = WeightType> {
  /** The types to try, narrowest first, for a base in `base`. The first that keeps the training is written. */
  types(base: StoredType): Type[];
  /** Whether it can be written in int8. */
  quantizes: boolean;
  /** For a format that merges nothing: a sentence or two on its type and its use. */
  unmerged?(source: Source): string;
  /** For such a format: how to load the base as a quantised run had it. */
  quantisedBase?: Record<Quantisation, string>;
  /** The files of a folder in this format, besides the model card. */
  files(isQuantized: boolean): string[];
  /** A text in one of those files that only rl-train writes. */
  mark: { file: string; text: string };
  /** For the model card: the hub's name for the library that loads it, and how to use it, in Markdown. */
  library: string;
  usage(source: Source): string;
  /** Throws an InputError if the format's runtime could not run the model, with an adapter of this shape. */
  requireSupported?(model: ModelFiles, lora: LoraShape | undefined): Promise<void>;
  write(draft: Draft<Type>): Promise<Check>;
}

/** The adapter of a format that merges nothing. A new one changes nothing, so it stands for the base. */
export function adapterOf({ adapter, model: { architecture } }: Source): AdapterWeights {
  const targets = targetsOf(architecture).slice(0, 1);
  return adapter ?? initialAdapter(architecture, { rank: 1, alpha: 1, targets }, 0);
}

/** The error of a failed check. */
export function misread(what: string): Error {
  return new Error(
    `The export failed its check: ${what} read back differently from how it was written. Check the disk.`,
  );
}
