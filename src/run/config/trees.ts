/** Settings as trees that may hold functions, tools and rows given in code. */

import { isDeepStrictEqual } from "node:util";
import { isTool } from "../../agents/tools/tool.js";
import { PROJECTIONS } from "../../engine/model/types.js";
import { GIVEN_IN_CODE } from "../../support/run-layout.js";
import { placeOf, type Tree } from "./file.js";

/** Whether a setting is an object or a function from the caller's code, which cannot be copied or stored. */
function isGivenInCode(value: unknown, name: string): boolean {
  return (
    typeof value === "function" ||
    isTool(value) ||
    typeof Object(value).execute === "function" ||
    (["module", "chatModel"].includes(name) && typeof value === "object")
  );
}

function isSection(value: unknown, name: string): value is Tree {
  return typeof value === "object" && value !== null && !isGivenInCode(value, name);
}

/** A deep copy that shares the rows, and whatever is given in code. */
export function copied<T>(value: T, name = ""): T {
  if (!isSection(value, name) || name === "train" || name === "test") return value;
  if (Array.isArray(value)) return value.map((each) => copied(each)) as T;
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, copied(each, key)])) as T;
}

/** A copy of `tree` with each dotted key set, as `--set` does. A section is set before the keys inside it. */
export function withSettings(tree: Tree, settings: Record<string, unknown>, where: string): Tree {
  const result = copied(tree);
  for (const key of Object.keys(settings).sort((a, b) => a.localeCompare(b, "en", { numeric: true }))) {
    const { section, name } = placeOf(result, key, where);
    section[name] = copied(settings[key], name);
  }
  return result;
}

export type Difference = { key: string; before: unknown; now: unknown };

/** Every setting that differs, by its dotted key. */
export function differences(before: unknown, now: unknown, path: string[] = []): Difference[] {
  if (isDeepStrictEqual(before, now)) return [];
  const name = path.at(-1) ?? "";
  // A stored config may list the seven usual projections where the default stands for them.
  if (name === "target_modules" && now === null && isDeepStrictEqual(before, PROJECTIONS)) return [];
  if (!isSection(before, name) || !isSection(now, name)) return [{ key: path.join("."), before, now }];
  return Object.keys({ ...before, ...now }).flatMap((key) => differences(before[key], now[key], [...path, key]));
}

/** The tree as JSON holds it. What is given in code can only be named. */
export function asJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value, (name, each) => (isGivenInCode(each, name) ? GIVEN_IN_CODE : each)));
}

/** The value under a dotted key. */
export function settingAt(tree: object, key: string): unknown {
  return key.split(".").reduce<unknown>((section, name) => Reflect.get(Object(section), name), tree);
}
