/** Which files of a hub dataset make up a split: as its card says, or else as their names do. */
import { posix } from "node:path";
import picomatch from "picomatch";
import { z } from "zod";
import { InputError, oneLine } from "../support/errors.js";
import { EXTENSIONS, isDataFile } from "./formats/index.js";

export interface DatasetPart {
  name: string;
  subset?: string;
  split: string;
}

/** A data file, and where it belongs. */
interface Placed {
  path: string;
  subset: string;
  split: string | undefined;
}

const DEFAULT = "default";
const NOT_DATA = /(^|\/)(\.|__)|(^|\/)(dataset_infos?|dataset_dict|config|state)\.json$/;
const SHARD = /-\d{5}-of-\d{5}.*(?=\.\w+$)/;
const SPLIT_WORDS = new Map([
  ...["train", "training"].map((word) => [word, "train"] as const),
  ...["validation", "valid", "val", "dev"].map((word) => [word, "validation"] as const),
  ...["test", "testing", "eval", "evaluation"].map((word) => [word, "test"] as const),
]);

const glob = z.string().min(1).max(1000);
const globs = z.union([glob.transform((one) => [one]), z.array(glob)]);
const configsSchema = z.array(
  z.object({
    config_name: z.coerce.string(),
    default: z.boolean().optional(),
    data_dir: z.string().optional(),
    data_files: z.union([globs, z.array(z.object({ split: z.coerce.string(), path: globs }))]).optional(),
  }),
);
type Config = z.infer<typeof configsSchema>[number];

function splitNamedIn(text: string): string | undefined {
  const words = text.toLowerCase().split(/[^a-z]+/);
  return words.map((word) => SPLIT_WORDS.get(word)).find(Boolean);
}

/** Reads `main/train-00000-of-00002.parquet`, `data/test/part-1.csv`, `my_train.jsonl` and the like. */
function placeByName(path: string): Placed {
  const folders = path.split("/");
  const file = folders.pop()!;
  const splitFolder = folders.find((folder) => SPLIT_WORDS.has(folder));
  const sharded = SHARD.test(file) ? file.slice(0, file.search(SHARD)) : undefined;
  const subset = folders.filter((folder) => folder !== splitFolder && folder !== "data").join("/");
  return { path, subset: subset || DEFAULT, split: splitNamedIn(splitFolder ?? "") ?? sharded ?? splitNamedIn(file) };
}

function placeByCard({ config_name: subset, data_dir, data_files }: Config, paths: readonly string[]): Placed[] {
  const matching = (patterns: string[]) => {
    const matches = picomatch(patterns.map((pattern) => posix.join(data_dir ?? "", pattern)));
    return paths.filter((path) => matches(path));
  };
  if (!data_files) return matching(["**"]).map((path) => ({ ...placeByName(path), subset }));
  return data_files.flatMap((entry) => {
    const { split, path: patterns } = typeof entry === "string" ? { split: "train", path: [entry] } : entry;
    return matching(patterns).map((path) => ({ path, subset, split }));
  });
}

function listOf(names: Iterable<string | undefined>): string {
  const all = [...new Set(names)].filter(Boolean);
  return oneLine(all.slice(0, 20).join(", ")) + (all.length > 20 ? ` and ${all.length - 20} more` : "");
}

function chooseSubset({ name, subset }: DatasetPart, placed: readonly Placed[], configs: readonly Config[]): string {
  const subsets = new Set(placed.map((file) => file.subset));
  const preferred = configs.find((config) => config.default)?.config_name ?? DEFAULT;
  const chosen = subset ?? (subsets.size === 1 ? placed[0]!.subset : preferred);
  if (subsets.has(chosen)) return chosen;
  const fault = subset === undefined ? "has several subsets" : `has no subset "${subset}"`;
  throw new InputError(`${name} ${fault}. Write ${name}:SUBSET, with one of: ${listOf(subsets)}.`);
}

/** The paths of a split's files, in order. `card` is the `configs` entry of the dataset's card, if it has one. */
export function filesOfSplit(part: DatasetPart, allPaths: readonly string[], card: unknown): string[] {
  const { name, split } = part;
  const byHand = "Download the file that you want, and give its path.";
  const configs = configsSchema.safeParse(card ?? []).data;
  if (!configs) throw new InputError(`${name} lists its files in a form that is not supported. ${byHand}`);
  const paths = allPaths.filter((path) => !NOT_DATA.test(path)).sort();
  const readable = paths.filter(isDataFile);
  // A file that the card names stays in, readable or not, so that no split is ever read in part.
  const placed =
    configs.length > 0
      ? configs.flatMap((config) => placeByCard(config, config.data_files ? paths : readable))
      : readable.map(placeByName);
  if (placed.length === 0) throw new InputError(`${name} has no data files of a supported kind (${EXTENSIONS}).`);

  const subset = chooseSubset(part, placed, configs);
  const inSubset = placed.filter((file) => file.subset === subset);
  const files = inSubset.some((file) => file.split) ? inSubset : inSubset.map((file) => ({ ...file, split: "train" }));
  const chosen = [...new Set(files.filter((file) => file.split === split).map((file) => file.path))];
  if (chosen.length === 0) {
    const splits = listOf(files.map((file) => file.split));
    throw new InputError(`${name} has no split "${split}". End the name with #SPLIT, with one of: ${splits}.`);
  }
  const unreadable = chosen.find((path) => !isDataFile(path));
  if (unreadable) throw new InputError(`${name} keeps data in ${listOf([unreadable])}. Convert it to ${EXTENSIONS}.`);
  const declared = configs.some((config) => config.config_name === subset && config.data_files);
  const series = new Set(chosen.map((path) => path.replace(SHARD, "").replace(/\d+/g, "")));
  if (!declared && series.size > 1) {
    throw new InputError(`${name} has several files that may be its "${split}" split: ${listOf(chosen)}. ${byHand}`);
  }
  return chosen;
}
