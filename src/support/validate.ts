/** Checks settings against a schema, and turns the first fault into one line. */
import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { InputError, oneLine } from "./errors.js";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** The dotted path of every key, with `*` for a list's index or a name of the user's. */
function keyPaths(schema: JsonSchema | boolean | undefined, path: string[] = []): string[][] {
  if (typeof schema !== "object") return [];
  return [
    ...Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => [
      [...path, key],
      ...keyPaths(inner, [...path, key]),
    ]),
    ...[...(schema.anyOf ?? []), ...(schema.oneOf ?? [])].flatMap((option) => keyPaths(option, path)),
    ...keyPaths(schema.items as JsonSchema | undefined, [...path, "*"]),
    ...keyPaths(schema.additionalProperties, [...path, "*"]),
  ];
}

/** The known key with the nearest name. One in another section must be nearly the same to win. */
function nearestKey(schema: z.ZodType, parent: readonly PropertyKey[], key: string): string {
  const candidates = keyPaths(z.toJSONSchema(schema, { io: "input" })).map((path) => {
    const name = path.at(-1)!;
    const isSibling = path.length === parent.length + 1 && parent.every((part, i) => [part, "*"].includes(path[i]!));
    const edits = distance(key.toLowerCase(), name) / Math.max(key.length, name.length);
    const contains = Math.min(key.length, name.length) > 3 && (name.includes(key) || key.includes(name));
    return {
      path: isSibling ? [...parent, name] : path,
      cost: edits / (contains ? 2 : 1) + (isSibling ? 0 : edits < 0.25 ? 0.35 : 1),
    };
  });
  // The key itself may be known, but for another type of reward.
  const others = candidates.filter(({ path }) => path.join() !== [...parent, key].join());
  return others.reduce((best, each) => (each.cost < best.cost ? each : best)).path.join(".");
}

/** What zod says of an issue, without its heading. */
export function issueText({ message }: z.core.$ZodIssue): string {
  return message.replace(/^(Invalid \w+|Too \w+): /, "");
}

function describe(schema: z.ZodType, issue: z.core.$ZodIssue): string {
  const path = issue.path.join(".");
  if (issue.code === "unrecognized_keys") {
    const key = issue.keys[0]!;
    return `unknown key "${[...issue.path, key].join(".")}". Did you mean "${nearestKey(schema, issue.path, key)}"?`;
  }
  if (issue.code === "invalid_type" && issue.input === undefined && path) return `${path} is missing. Add it.`;
  // A wrong `type` is reported with the object that holds it.
  const value = "discriminator" in issue ? Reflect.get(Object(issue.input), String(issue.discriminator)) : issue.input;
  const isPlain = issue.code !== "custom" && ["string", "number", "boolean"].includes(typeof value);
  const given = isPlain ? ` is ${JSON.stringify(value).slice(0, 60)}` : "";
  return `${path || "the top level"}${given}: ${issueText(issue)}.`;
}

/** `where` names the source of `input` in the error. */
export function validated<Schema extends z.ZodType>(schema: Schema, input: unknown, where: string): z.output<Schema> {
  const result = schema.safeParse(input, { reportInput: true });
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelt key also shows up as a missing one, and the misspelling is the more useful of the two.
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0]!;
  throw new InputError(oneLine(`${where}: ${describe(schema, issue)}`));
}
