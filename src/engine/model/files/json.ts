import type { z } from "zod";
import { InputError, oneLine } from "../../../support/errors.js";
import { readJsonFile } from "../../../support/files.js";

/** `value` as `schema` reads it. Otherwise an InputError names `where` and the first key at fault. */
export function parseWith<T>(schema: z.ZodType<T>, value: unknown, where: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  const key = path.length > 0 ? `, key ${path.join(".")}` : "";
  throw new InputError(oneLine(`${where}${key}: ${message}. Fix or replace the file.`));
}

export async function readJsonWith<T>(schema: z.ZodType<T>, path: string): Promise<T> {
  return parseWith(schema, await readJsonFile(path), path);
}

/** The error for a feature that rl-train would otherwise run wrongly. */
export function unsupported(where: string, what: string, advice: string): InputError {
  return new InputError(oneLine(`${where}: ${what} is not supported. ${advice}`));
}
