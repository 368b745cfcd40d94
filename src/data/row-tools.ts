/** The tools that a row names, describes or, in code, holds. */
import { z } from "zod";
import { InputError } from "../support/errors.js";
import { plainJson } from "./conversation.js";
import { parseJson } from "./json-value.js";
import type { HeldTool, RowTool } from "./problem.js";

const spec = z.object({
  name: z.string().min(1),
  description: z
    .string()
    .nullish()
    .transform((text) => text ?? ""),
  parameters: z
    .record(z.string(), z.unknown())
    .nullish()
    .transform((schema) => schema ?? { type: "object", properties: {} }),
});
const described = z.union([z.object({ function: spec }).transform((tool) => tool.function), spec]);

export function isHeldTool(value: unknown): value is HeldTool {
  return typeof (value as Partial<HeldTool> | null | undefined)?.run === "function";
}

/** A list, its JSON text, or names with commas between them. */
function listIn(cell: unknown): unknown {
  if (typeof cell !== "string") return cell;
  return /^\s*\[/.test(cell) ? parseJson(cell)?.value : cell.split(",").map((name) => name.trim());
}

/** Whether a cell can only be meant as tools. A column of that name may as well list hammers and saws. */
export function isPlainlyTools(cell: unknown, builtIn: readonly string[]): boolean {
  const list = listIn(cell);
  return Array.isArray(list) && list.some((item) => isHeldTool(item) || (list.length === 1 && builtIn.includes(item)));
}

/** Undefined for an empty cell, which leaves the choice to the config. `where` starts the error. */
export function toolsIn(cell: unknown, where: string): RowTool[] | undefined {
  if (cell === undefined || cell === null || (typeof cell === "string" && cell.trim() === "")) return undefined;
  const refusal = () =>
    new InputError(
      `${where} is not a list of tools. Write it as ["NAME", …], or as [{"name": …, "description": …, "parameters": …}, …].`,
    );
  const list = listIn(cell);
  if (!Array.isArray(list)) throw refusal();
  return list.map((item) => {
    const tool = typeof item === "string" || isHeldTool(item) ? item : described.safeParse(plainJson(item)).data;
    if (tool === undefined) throw refusal();
    return tool;
  });
}
