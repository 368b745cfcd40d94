import { existsSync } from "node:fs";
import { extname } from "node:path";
import type { Download } from "../support/download.js";
import { InputError } from "../support/errors.js";
import { PAIR_NAMES, USUAL_COLUMNS } from "./columns.js";
import type { DataFile, FileRow } from "./formats/format.js";
import { EXTENSIONS, isDataFile, readDataFiles } from "./formats/index.js";
import { fetchDataset, parseDatasetName } from "./hub-dataset.js";
import { orUnusable, problemOf, type Reading } from "./layouts.js";
import { isPair, pairOf } from "./pairs.js";
import type { Problem, Row, SourceRow, Split } from "./problem.js";
import { columnsIn, renderTemplate } from "./prompt.js";
import { column } from "./row.js";
import type { PairColumns } from "./settings.js";

/** A built-in name, a hub dataset, the path of a file, or the rows themselves. */
export type DataSource = string | readonly Row[];

export interface LoadOptions
  extends Pick<Reading, "columns" | "use" | "prompt" | "onUnread">,
    Pick<DataFile, "onText"> {
  /** Follows the download of a built-in or hub data set. */
  onProgress?: Download["onProgress"];
  /** Present if the training source is `dpo.data`. Test rows may then be preference pairs too. */
  pairs?: Partial<PairColumns>;
}

/** A data set that a task brings with it. */
export type Dataset = (split: Split, onProgress?: Download["onProgress"]) => SourceRow[] | Promise<SourceRow[]>;

export function describeSource(source: DataSource, split: Split, { pairs }: LoadOptions = {}): string {
  return typeof source === "string" ? source : pairs && split === "train" ? "dpo.data" : `data.${split}`;
}

/** `datasets` are the built-in ones, by name. */
export async function readRows(
  source: DataSource,
  split: Split,
  { onProgress, onText, columns, prompt, pairs }: LoadOptions,
  datasets: ReadonlyMap<string, Dataset>,
): Promise<FileRow[]> {
  if (typeof source !== "string")
    return source.map((row, i) => ({ row, origin: `${describeSource(source, split, { pairs })} row ${i + 1}` }));
  const builtIn = datasets.get(source);
  if (builtIn) return builtIn(split, onProgress);
  const dataset = existsSync(source) ? undefined : parseDatasetName(source, split);
  if (!dataset && !isDataFile(source)) {
    const extension = extname(source).toLowerCase();
    const cause = extension ? `${extension} files are not supported` : "not a data file, and no such built-in data set";
    const names = [...datasets.keys()].join(", ");
    throw new InputError(`${source}: ${cause}. Give a file (${EXTENSIONS}), a hub's owner/name, or one of: ${names}.`);
  }
  // These tell a header from a title above it, and a row from an object that holds rows.
  const given = [
    ...Object.values(columns ?? {}),
    ...(pairs ? [...Object.values(pairs), ...Object.values(PAIR_NAMES).flat(2)] : []),
  ];
  const named = [...given.filter((name) => typeof name === "string"), ...columnsIn(prompt?.template ?? "")];
  const known = new Set(
    [...USUAL_COLUMNS, ...named].flatMap((name) => [name, name.split(".")[0]!]).map((name) => name.toLowerCase()),
  );
  const hasPositions = given.some((name) => typeof name === "number");
  const isColumnName = (name: string) => known.has(name.trim().toLowerCase());
  const files = dataset ? await fetchDataset(dataset, onProgress) : [{ path: source, name: source }];
  return readDataFiles(
    files.map((file) => ({ ...file, isColumnName, hasPositions, onText })),
    source,
  );
}

/** The problem in a row, unless its answer comes from a number that may have a decimal comma. */
function unambiguousProblem({ doubtful = [], ...source }: FileRow, id: string, reading: Reading): Problem {
  const problem = problemOf(source, id, reading);
  for (const name of doubtful) {
    const without = problemOf({ ...source, row: { ...source.row, [name]: "" } }, id, {
      ...reading,
      onUnread: undefined,
    });
    if (without.answer === problem.answer) continue;
    throw new InputError(
      `${source.origin}: the answer ${JSON.stringify(source.row[name])} is ambiguous in a file that may use decimal ` +
        "commas. Write numbers like 1234 or 1.2340, or save the file with commas between cells and decimal points.",
    );
  }
  return problem;
}

function problemsOfRows(
  rows: readonly FileRow[],
  split: Split,
  reading: Reading,
  read = unambiguousProblem,
): Problem[] {
  const causes: string[] = [];
  return rows.map((row, i) => {
    const id = `${split}-${i + 1}`;
    const problem = orUnusable(row, id, () => read(row, id, reading));
    // A fault of most rows is one of the file or the settings.
    if (problem.unusable?.kind === "unreadable" && causes.push(problem.unusable.message) > rows.length / 2)
      throw new InputError(causes[0]);
    return problem;
  });
}

const SAMPLE = 200;

/**
 * Whether "target" is a number that the prompt states, as in "Make 24 from 3, 7 and 8". A prompt that lists the labels
 * to choose from states those of the other rows too.
 */
function isTargetGiven(rows: readonly FileRow[], split: Split, options: LoadOptions): boolean {
  const sample = rows.slice(0, SAMPLE);
  const targets = sample.map((row) => String(column(row, "target")).trim());
  if (!targets.every((target) => /^-?[\d.]+$/.test(target))) return false;
  const prompts = problemsOfRows(sample, split, { ...options, onUnread: undefined }).map(
    (problem) =>
      (problem.unusable ? "" : renderTemplate(options.prompt?.template ?? "{{question}}", problem))
        .match(/-?\d+(?:\.\d+)?/g)
        ?.map(Number) ?? [],
  );
  const values = [...new Set(targets)].map(Number);
  const states = (numbers: number[], i: number) =>
    numbers.includes(Number(targets[i])) && (values.length === 1 || !values.every((value) => numbers.includes(value)));
  return prompts.filter(states).length >= 0.9 * sample.length;
}

/** A problem for every row. One that cannot be read is `unusable`, unless most cannot, which is an InputError. */
export function readProblems(rows: readonly FileRow[], split: Split, options: LoadOptions): Problem[] {
  const notAnswers = isTargetGiven(rows, split, options) ? ["target"] : [];
  const hasVerdicts = rows.every((row) => /^[01]$/.test(String(column(row, "label")).trim()));
  return problemsOfRows(rows, split, { ...options, notAnswers, hasVerdicts });
}

/** The same for a source of preference pairs. Nothing, if it is not one. */
export function readPairs(rows: readonly FileRow[], split: Split, options: LoadOptions): Problem[] | undefined {
  const { pairs } = options;
  if (!pairs || (split === "test" && !rows.some((row) => isPair(row, pairs)))) return undefined;
  return problemsOfRows(rows, split, options, ({ row, origin }, id) => pairOf({ row, origin }, id, options, pairs));
}
