/** The keys by which a PEFT config picks modules, and gives each its rank and scale. */
import { runInNewContext } from "node:vm";
import { z } from "zod";
import { InputError, oneLine } from "../../../support/errors.js";
import { targetsOf } from "../parts.js";
import type { Architecture, LoraShape, Projection } from "../types.js";

/** A list of names or of their ends, or a pattern for a whole name. */
const modules = z.union([z.string(), z.array(z.string())]).nullish();

export const choiceKeys = z.object({
  r: z.int().positive(),
  lora_alpha: z.number().positive().default(8),
  use_rslora: z.boolean().default(false),
  target_modules: modules,
  exclude_modules: modules,
  layers_to_transform: z.union([z.int(), z.array(z.int())]).nullish(),
  rank_pattern: z.record(z.string(), z.int().positive()).nullish(),
  alpha_pattern: z.record(z.string(), z.number().positive()).nullish(),
});

const PATTERN_MILLISECONDS = 10_000;

/** For each name, the first of the patterns that matches all of it, or −1. A pattern could backtrack for ever. */
function firstMatches(patterns: readonly string[], names: readonly string[], where: string): number[] {
  if (patterns.length === 0) return names.map(() => -1);
  try {
    const compiled = patterns.map((pattern) => new RegExp(`^(?:${pattern})$`));
    const match = () => names.map((name) => compiled.findIndex((pattern) => pattern.test(name)));
    return runInNewContext("match()", { match }, { timeout: PATTERN_MILLISECONDS });
  } catch (error) {
    const cause = (error as Error).message.slice(0, 300);
    throw new InputError(oneLine(`${where}: a pattern cannot be used (${cause}). List the modules' names instead.`));
  }
}

/** Whether `given` picks each name. */
function picks(given: z.infer<typeof modules>, names: readonly string[], where: string): boolean[] {
  if (typeof given === "string") return firstMatches([given], names, where).map((index) => index === 0);
  return names.map((name) => given?.some((end) => name === end || name.endsWith(`.${end}`)) ?? false);
}

function byPattern(values: Record<string, number> | null | undefined, names: readonly string[], where: string) {
  const entries = Object.entries(values ?? {});
  const patterns = entries.map(([key]) => `(.*\\.)?(${key})`);
  return firstMatches(patterns, names, where).map((index) => entries[index]?.[1]);
}

/**
 * The projections that PEFT would adapt under `config`, each with its rank, and the alpha that gives its scale in plain
 * LoRA. `storedNames` has the name in the file of each module that has tensors.
 */
export function choicesOf(
  config: z.infer<typeof choiceKeys>,
  projections: readonly (Projection & { layer: number })[],
  storedNames: ReadonlyMap<string, string>,
  where: string,
) {
  // Patterns were written for the names of the model that the adapter was made on, which may be multimodal.
  const [text, stored] = [...storedNames][0]!;
  const prefix = stored.slice(0, stored.length - text.length + "model.".length);
  const names = projections.map(({ name }) => name.replace(/^model\./, prefix));
  const { target_modules: targets } = config;
  const isTarget =
    !targets || targets === "all-linear"
      ? projections.map(({ name }) => storedNames.has(name))
      : picks(targets, names, `${where}, target_modules`);
  const isExcluded = picks(config.exclude_modules, names, `${where}, exclude_modules`);
  const layers = [config.layers_to_transform ?? []].flat();
  const ranks = byPattern(config.rank_pattern, names, `${where}, rank_pattern`);
  const alphas = byPattern(config.alpha_pattern, names, `${where}, alpha_pattern`);
  return projections.flatMap((projection, i) => {
    const isInLayers = layers.length === 0 || (names[i]!.includes(".layers.") && layers.includes(projection.layer));
    const isNamedInFull = Array.isArray(targets) && targets.includes(names[i]!);
    if (!isTarget[i] || isExcluded[i] || !(isInLayers || isNamedInFull)) return [];
    const rank = ranks[i] ?? config.r;
    // rsLoRA scales by alpha / √rank.
    return { ...projection, rank, alpha: (alphas[i] ?? config.lora_alpha) * (config.use_rslora ? Math.sqrt(rank) : 1) };
  });
}

/** The keys that make PEFT adapt just these modules. */
export function targetingOf(architecture: Architecture, lora: LoraShape) {
  const { wrapper } = architecture;
  const targets = targetsOf(architecture).filter((target) => lora.targets.includes(target));
  // The end of a name serves a text model and a multimodal one alike.
  const excluded = lora.excluded?.map((name) => name.replace(/^model\./, "")) ?? [];
  return {
    // A list would also pick the modules of the same names in the towers for images and sound.
    target_modules: wrapper
      ? `model\\.(language_model\\.)?(layers\\.\\d+\\.(\\w+\\.)?)?(${targets.join("|")})`
      : targets,
    ...(excluded.length > 0 && { exclude_modules: excluded }),
  };
}
