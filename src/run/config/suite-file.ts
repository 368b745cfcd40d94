/** Reads a suite from JSON, YAML or a module. What it holds is checked afterwards. */
import { existsSync } from "node:fs";
import { dirname, extname, resolve } from "node:path";
import type { Scalar } from "yaml";
import { isRow } from "../../data/json-lines.js";
import { briefly, InputError } from "../../support/errors.js";
import { readTextFile } from "../../support/files.js";
import { readJsonWithComments } from "./file.js";

/** YAML is read some fifty times more slowly than JSON. */
const MOST_YAML_CHARACTERS = 10_000_000;
/** The keys whose values are text, so that `3.10`, `007` and `true` stay as they are written. */
const TEXT_KEYS = /^(name|prompt|system|content|context|tags|answer|(any_|forbidden_)?keywords|model)$/;

/** How valid YAML would read a value without quotes as other than it was meant, and so lose a check or a part of one. */
function slipIn({ value, source = "" }: Scalar, after: string, isInBrackets: boolean): string | undefined {
  if (/^[ \t]*#\S/.test(after)) return "a # starts a comment. Put the text in quotes, or a space after the #";
  if (value === null && source === "") return "it has no value. Give it one, or write null";
  if (!isInBrackets) return undefined;
  if (/[，、]/.test(source)) return "only a plain comma parts a list. Use that, or put the text in quotes";
  if (/\d$/.test(source) && /^,\d{3}(?!\d)/.test(after))
    return "a comma parts a number in two. Put the text in quotes, or a space after the comma";
  return undefined;
}

async function readYaml(file: string): Promise<unknown> {
  const text = (await readTextFile(file)).replace(/\r\n?/g, "\n");
  if (text.length > MOST_YAML_CHARACTERS)
    throw new InputError(`${file} is over YAML's limit of ${MOST_YAML_CHARACTERS} characters. Save it as JSON.`);
  const { isPair, isSeq, parseDocument, visit } = await import("yaml");
  const parsed = parseDocument(text, { merge: true, prettyErrors: false, logLevel: "error" });
  // A warning is for such as the unknown tag in `!important`, which would drop a word.
  const [fault] = [...parsed.errors, ...parsed.warnings];
  const where = (offset: number) => `${file}, line ${text.slice(0, offset).split("\n").length}`;
  if (fault)
    throw new InputError(
      `${where(fault.pos[0])}: not valid YAML (${briefly(fault)}). Fix it, or put the text in quotes.`,
    );
  visit(parsed, {
    Scalar(place, node, path) {
      const key = String(path.findLast(isPair)?.key);
      const isText = TEXT_KEYS.test(key);
      if (place === "key" || node.type !== "PLAIN" || !(isText || node.source === "") || !path.some(isPair)) return;
      const [parent, end] = [path.at(-1), node.range![1]];
      const slip = slipIn(
        node,
        text.slice(end, end + 100),
        isSeq(parent) && parent.flow === true && /keywords|tags/.test(key),
      );
      if (slip) throw new InputError(`${where(end)}: in ${JSON.stringify(key)}, ${slip}.`);
      if (node.value !== null) node.value = node.source;
    },
  });
  try {
    return parsed.toJS({ maxAliasCount: 100_000 });
  } catch (error) {
    throw new InputError(`${file}: not valid YAML (${briefly(error)}). Fix its anchors.`);
  }
}

async function readModule(file: string): Promise<unknown> {
  await readTextFile(file);
  const { loadModule } = await import("../../support/modules/load.js");
  return loadModule(resolve(file)).catch((error) => {
    throw new InputError(`${file} does not load: ${briefly(error)}`);
  });
}

const READERS: [extensions: RegExp, read: (file: string) => Promise<unknown>][] = [
  [/^\.jsonc?$/i, readJsonWithComments],
  [/^\.ya?ml$/i, readYaml],
  [/^\.[cm]?[jt]s$/i, readModule],
];

/** A subject's or a judge's settings, with their paths starting at `base`. */
function rebased(section: unknown, base: string): unknown {
  if (!isRow(section)) return section;
  const isLocal = !("endpoint" in section || "servers" in section);
  const isPath = (key: string, value: string) =>
    ["adapter", "predictions", "cache"].includes(key) ||
    (key === "model" && isLocal && (value.startsWith(".") || existsSync(resolve(base, value))));
  return Object.fromEntries(
    Object.entries(section).map(([key, value]) => [
      key,
      typeof value === "string" && value !== "" && isPath(key, value) ? resolve(base, value) : value,
    ]),
  );
}

/** A file may hold just the list of cases. Its paths are relative to it. */
export async function readSuiteFile(file: string): Promise<object> {
  const [, read] = READERS.find(([extensions]) => extensions.test(extname(file))) ?? [];
  if (!read) throw new InputError(`${file} is not a suite. Give a .json, .yaml, .yml, .ts or .js file.`);
  const written = await read(file);
  if (Array.isArray(written)) return { cases: written };
  if (!isRow(written)) throw new InputError(`${file} holds no suite. Write an object with "cases".`);
  return { ...written, subject: rebased(written.subject, dirname(file)), judge: rebased(written.judge, dirname(file)) };
}
