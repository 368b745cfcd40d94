/** The tools that a row names, describes or, in code, holds. */
import { z } from "zod";
import type { ToolSpec } from "../engine/text/message.js";
import { parseJson, plainJson, withoutPadding } from "./json-value.js";
import type { HeldTool, RowTool } from "./problem.js";
import { UnusableRow } from "./row.js";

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

/** In a schema, null is a value only of these keys. Under any other it comes from a table that gives each object every key. */
const NULLABLE = ["default", "const"];

function describedBy(item: unknown, isPadded: boolean): ToolSpec | undefined {
  const written = Object(withoutPadding(plainJson(item), isPadded ? [] : NULLABLE));
  return spec.safeParse(written.function ?? { parameters: written.input_schema, ...written }).data;
}

export function isHeldTool(value: unknown): value is HeldTool {
  return typeof (value as Partial<HeldTool> | null | undefined)?.run === "function";
}

/** Whether a row's tool can be called. One that is only described can be offered, and no more. */
export function isRunnable(tool: RowTool): boolean {
  return typeof tool === "string" || isHeldTool(tool);
}

/** A list, its JSON text, or names with commas between them. */
function listIn(cell: unknown): unknown {
  if (typeof cell !== "string") return cell;
  return /^\s*\[/.test(cell) ? parseJson(cell)?.value : cell.split(",").map((name) => name.trim());
}

/** Whether a cell can only be meant as tools. A column of that name may as well list hammers and saws. */
export function isPlainlyTools(cell: unknown, builtIn: readonly string[]): boolean {
  const list = listIn(cell);
  if (!Array.isArray(list)) return false;
  const isDescribed = (item: { function?: unknown; name?: unknown; parameters?: unknown } | null) =>
    item?.function || (item?.name && (item.parameters || "input_schema" in item));
  return list.some((item) => isHeldTool(item) || isDescribed(item) || (list.length === 1 && builtIn.includes(item)));
}

/** Undefined for an empty cell, which leaves the choice to the config. `where` starts the error. */
export function toolsIn(cell: unknown, where: string, isPadded = false): RowTool[] | undefined {
  if (cell === undefined || cell === null || (typeof cell === "string" && cell.trim() === "")) return undefined;
  const refusal = () =>
    new UnusableRow(
      `${where} is not a list of tools. Write it as ["NAME", …], or as [{"name": …, "description": …, "parameters": …}, …].`,
    );
  const list = listIn(cell);
  if (!Array.isArray(list)) throw refusal();
  return list.map((item) => {
    const tool = isRunnable(item) ? item : describedBy(item, isPadded && typeof cell !== "string");
    if (tool === undefined) throw refusal();
    return tool;
  });
}
