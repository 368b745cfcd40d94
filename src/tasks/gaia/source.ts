/** Finds a split of GAIA: in the user's folder, or on the hub. */
import { existsSync, statSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { basename, dirname, join, resolve, sep } from "node:path";
import { EXTENSIONS, isDataFile } from "../../data/formats/index.js";
import { openDataset, parseDatasetName } from "../../data/hub-dataset.js";
import type { Download } from "../../support/download.js";
import { InputError } from "../../support/errors.js";
import { either } from "../../support/wording.js";
import { GAIA_ON_HUB, GAIA_SPLITS, type GaiaSplit } from "./settings.js";

const YEAR = "2023";
const METADATA = ["metadata.jsonl", "metadata.parquet"];

export interface GaiaSource {
  /** The file of questions, and what messages call it. */
  metadata: { path: string; name: string };
  /** Where an attachment can be read. Undefined if the split's folder does not hold it. */
  attachment(name: string): Promise<string | undefined>;
}

/** The places of a split's questions in a copy of the whole set, or of its year's folder. */
const placesOf = (split: string) => METADATA.flatMap((file) => [`${YEAR}/${split}/${file}`, `${split}/${file}`]);

function findMetadata(data: string, split: GaiaSplit | undefined): string {
  if (!statSync(data).isDirectory() && !isDataFile(data))
    throw new InputError(`${data} is not a file of questions (${EXTENSIONS}). Give GAIA's folder.`);
  const beside = statSync(data).isDirectory() ? METADATA.map((file) => join(data, file)).find(existsSync) : data;
  if (beside) {
    const folder = basename(dirname(resolve(beside)));
    if (split === undefined || split === folder) return beside;
    throw new InputError(`${beside} is not in a folder "${split}". Leave the split out, or give all of GAIA's folder.`);
  }
  const found = (split ? [split] : GAIA_SPLITS)
    .flatMap(placesOf)
    .map((place) => join(data, place))
    .find(existsSync);
  if (found) return found;
  throw new InputError(
    `${data} has no ${METADATA.join(" or ")}, at its top or in ${YEAR}/${split ?? GAIA_SPLITS[0]}. Give GAIA's folder.`,
  );
}

async function localSource(path: string): Promise<GaiaSource> {
  const folder = await realpath(dirname(path));
  const metadata = await realpath(path);
  // In the Hugging Face cache, every file of a snapshot is a link into one folder of blobs.
  const isCached = basename(dirname(metadata)) === "blobs" && folder.startsWith(join(metadata, "../../snapshots/"));
  const roots = isCached ? [folder, dirname(metadata)] : [folder];
  return {
    metadata: { path, name: path },
    async attachment(name) {
      const real = await realpath(join(folder, name)).catch(() => undefined);
      return real !== metadata && roots.some((root) => real?.startsWith(root + sep)) ? real : undefined;
    },
  };
}

/** Only the questions are fetched at first, and each attachment when it is asked for. */
async function hubSource(name: string, split: string, onProgress: Download["onProgress"]): Promise<GaiaSource> {
  const { chosen, has, fetch } = await openDataset(name, ({ files }) => {
    const found = placesOf(split).find((place) => files.some((file) => file.name === place));
    if (found) return found;
    throw new InputError(`${name} has no ${METADATA.join(" or ")} in ${YEAR}/${split}. Check the name and the split.`);
  });
  const fetchOne = async (path: string) => (await fetch([path], `${name}/${path}`, onProgress))[0]!;
  return {
    metadata: await fetchOne(chosen),
    async attachment(file) {
      const path = `${dirname(chosen)}/${file}`;
      return has(path) ? (await fetchOne(path)).path : undefined;
    },
  };
}

/** `data` is a folder, a file of questions, or a name on the hub. Without `split`, validation comes before test. */
export async function openGaia(
  data: string,
  split?: GaiaSplit,
  onProgress?: Download["onProgress"],
): Promise<GaiaSource> {
  if (existsSync(data)) return localSource(findMetadata(data, split));
  const part = parseDatasetName(data, split ?? GAIA_SPLITS[0]);
  if (!part) throw new InputError(`${data} does not exist. Give GAIA's folder, or ${GAIA_ON_HUB} with HF_TOKEN set.`);
  if (part.subset !== undefined || (split && part.split !== split))
    throw new InputError(
      `${data}: give only ${part.name}, and choose with ${either("the options split and levels", "--split and --level")}.`,
    );
  return hubSource(part.name, part.split, onProgress);
}
