/** Reads a sweep, and checks the configs of its space against the schema. It opens no data and no model. */

import { dirname, join, parse, resolve } from "node:path";
import type { Config } from "../run/config/config.js";
import { applySetting, parseConfig, readSettingsFile, resolvePaths, type Tree } from "../run/config/file.js";
import { asJson, copied, withSettings } from "../run/config/trees.js";
import { usualTraining } from "../run/default-stages.js";
import type { TrainingStage } from "../run/folder/results.js";
import { earlierDefaults } from "../run/folder/version-1.js";
import { InputError, oneLine } from "../support/errors.js";
import { randomStream } from "../support/random.js";
import { validated } from "../support/validate.js";
import { TRAINING_STAGES } from "../train/stages.js";
import { checkFairness } from "./fairness.js";
import { type Search, searchOf } from "./search.js";
import { type SweepInput, type SweepSettings, sweepSchema } from "./settings.js";
import { combinations, type Dimension, type Point, parseSpace, type Space, settingsAt, valueAt } from "./space.js";
import { readState } from "./state.js";

const MOST_PROBES = 2000;

export interface Plan {
  settings: SweepSettings;
  dir: string;
  space: Space;
  search: Search;
  /** In the pipeline's order. The last is the one that is judged. */
  stages: TrainingStage[];
  seeds: readonly number[];
  /** The first point of the space, and then that point with each other choice in turn. */
  variations: Point[];
  /** How many points were checked against the schema. */
  checked: number;
  /** A point's config as a user would write it: with no defaults filled in, as some follow from other keys. */
  written(point: Point, seed: number, output_dir: string): Tree;
  config(point: Point, seed?: number, output_dir?: string): Config;
}

export function valueText(value: unknown): string {
  const shown = asJson({ value }).value;
  return oneLine(typeof shown === "string" ? shown : String(JSON.stringify(shown)));
}

export function describeSettings(settings: Record<string, unknown>): string {
  return Object.entries(settings)
    .map(([key, value]) => `${key}=${valueText(value)}`)
    .join(", ");
}

/** The coordinates that stand for a dimension in the checks: every choice, or a range's ends and values between them. */
function probesOf(dimension: Dimension): number[] {
  if ("choices" in dimension) return [...dimension.choices.keys()];
  const { least, most, isInteger } = dimension;
  return [...new Set([least, most, valueAt(dimension, Math.SQRT1_2), ...(isInteger ? [least + 1] : [])])];
}

/** The first point, and those that differ from it in one dimension. */
function variationsOf(lists: readonly number[][]): Point[] {
  const first = lists.map((list) => list[0]!);
  return [first, ...lists.flatMap((list, i) => list.slice(1).map((each) => first.with(i, each)))];
}

/** Every combination of the probes or, of very many, each probe and a sample of their combinations. */
function probePoints(space: Space): Point[] {
  const lists = space.map(probesOf);
  if (lists.reduce((count, list) => count * list.length, 1) <= MOST_PROBES) return combinations(lists);
  const random = randomStream(["sweep", "probes"]);
  const draw = () => lists.map((list) => list[Math.floor(random() * list.length)]!);
  return [...variationsOf(lists), ...Array.from({ length: MOST_PROBES }, draw)];
}

/** A searched key has dots of its own, so all that follows `space.` is one name. */
function applyOwnSetting(written: Tree, setting: string): void {
  const [, key, text] = /^space\.([^=]+)=(.*)$/s.exec(setting) ?? [];
  if (key === undefined) applySetting(written, setting);
  else {
    const read: Tree = {};
    applySetting(read, `values=${text}`);
    written.space = { ...(written.space as Tree), [key]: read.values };
  }
}

/** Each of `overrides` is a KEY=VALUE: a key of the sweep, or else of its config. Their paths start at the working directory. */
async function readSweep(input: string | SweepInput, overrides: readonly string[]) {
  const isFile = typeof input === "string";
  const [where, folder] = isFile ? [input, dirname(input)] : ["sweep", "."];
  const written = isFile ? await readSettingsFile(input) : (copied({ ...input }) as Tree);
  if (!("space" in written)) {
    throw new InputError(
      `${where} has no "space", so it is no sweep. Write one like { "base": "config.json", "space": ` +
        '{ "grpo.learning_rate": { "log": [1e-5, 1e-3] } } }.',
    );
  }
  for (const key of ["base", "output_dir"])
    if (typeof written[key] === "string" && written[key]) written[key] = resolve(folder, written[key]);
  if (isFile) written.output_dir ??= join("checkpoints", parse(input).name);
  const isOwn = (setting: string) => Object.hasOwn(sweepSchema.shape, setting.split(/[.=]/)[0]!);
  for (const setting of overrides.filter(isOwn)) applyOwnSetting(written, setting);
  const settings = validated(sweepSchema, written, where);

  const tree = typeof settings.base === "string" ? await readSettingsFile(settings.base) : settings.base;
  if (typeof settings.base === "string") resolvePaths(tree, dirname(settings.base));
  const base = withSettings(tree, settings.set, `${where}: set:`);
  resolvePaths(base, folder);
  const fixed = overrides.filter((setting) => !isOwn(setting));
  for (const setting of fixed) applySetting(base, setting);
  resolvePaths(base, ".");
  const given = [...Object.keys(settings.set), ...fixed.map((setting) => setting.split("=")[0]!)];
  const twice = given.find((key) => Object.hasOwn(settings.space, key));
  if (twice) throw new InputError(`${where}: ${twice} is both set and searched. Remove one of the two.`);
  if (settings.seeds && given.includes("seed"))
    throw new InputError(`${where}: seed is set, but "seeds" replaces it. Remove one of the two.`);
  return { settings, base, where, folder };
}

/** Rows given in code are the same at every point, and too many to check at each. */
function withFewRows(tree: Tree): Tree {
  for (const [section, key] of [
    ["data", "train"],
    ["data", "test"],
    ["dpo", "data"],
  ] as const) {
    const rows = (tree[section] as Tree | undefined)?.[key];
    if (Array.isArray(rows)) (tree[section] as Tree)[key] = rows.slice(0, 1);
  }
  return tree;
}

export async function planSweep(input: string | SweepInput, overrides: readonly string[] = []): Promise<Plan> {
  const { settings, base, where, folder } = await readSweep(input, overrides);
  const space = parseSpace(settings.space, where);
  const search = searchOf(space, settings, where);
  const dir = resolve(settings.output_dir);

  const treeAt = (point: Point) => {
    const tree = withSettings(base, settingsAt(space, point), `${where}: space:`);
    resolvePaths(tree, folder);
    return tree;
  };
  const parsed = (tree: Tree, point: Point) =>
    parseConfig(tree, `${where}, at ${describeSettings(settingsAt(space, point)).slice(0, 300)}`);
  const points = new Map([...probePoints(space), ...search.planned].map((point) => [String(point), point]));
  const configs = [...points.values()].map((point) => parsed(withFewRows(treeAt(point)), point));
  const listed = settings.stages ?? usualTraining(configs[0]!);
  const stages = TRAINING_STAGES.filter((stage) => listed.includes(stage));
  checkFairness(Object.keys(settings.space), configs, stages, where);

  const seeds = settings.seeds ?? [configs[0]!.seed];
  const stored = (await readState(dir).catch(() => undefined))?.configs ?? [];
  const written: Plan["written"] = (point, seed, output_dir) => {
    const given = treeAt(point);
    const earlier = stored.length > 0 ? earlierDefaults(parsed(withFewRows(treeAt(point)), point), stored) : {};
    const { $schema, ...tree } = withSettings(given, earlier, where);
    // Trials would otherwise all keep their adapters in one place.
    for (const stage of TRAINING_STAGES) delete (tree[stage] as Tree | undefined)?.output_dir;
    return { ...tree, seed, output_dir };
  };
  return {
    settings,
    dir,
    space,
    search,
    stages,
    seeds,
    variations: variationsOf(space.map((each) => ("choices" in each ? probesOf(each) : [each.least]))),
    checked: points.size,
    written,
    config: (point, seed = seeds[0]!, output_dir = dir) => parsed(written(point, seed, output_dir), point),
  };
}
