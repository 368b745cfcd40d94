/** The user's own code behind a module, a program or a function, so that a change to any of it can be noticed. */
import { createHash } from "node:crypto";
import { readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { hashFiles, readJsonFile } from "../files.js";
import { PACKAGE_ROOT } from "../package.js";

const JAVASCRIPT = /\.[cm]?[jt]sx?$/;
const SCRIPT = /\.([cm]?[jt]sx?|py|sh|bash|rb|pl|php|lua|go|jar)$/;
const PACKAGE_MANAGER = /(^|\/)(npm|pnpm|yarn|bun)$/;
const RUNTIME = /(^|\/)(node|tsx|bun)$/;
const INSTALLED = /[\\/](node_modules|site-packages|\.?venv)[\\/]/;

/** These find more than a parser would, as in comments. What names no file is passed over. */
const TYPE_IMPORT = /\b(?:import|export)\s+type\s*(?:\{[^}]*\}|\*\s*as\s+\w+|\w+)\s*from/g;
const IMPORT = /\b(?:from|import|require)\s*(?:\(\s*)?["'`]([^"'`\n]{1,500})["'`]/g;
const PYTHON_IMPORT = /^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|.*)/gm;

/** The real path of a file that is neither installed nor ours. */
function ownFile(path: string): string[] {
  try {
    const real = realpathSync(path);
    return statSync(real).isFile() && !INSTALLED.test(real) && !real.startsWith(join(PACKAGE_ROOT, "dist", sep))
      ? [real]
      : [];
  } catch {
    return [];
  }
}

/** The files that Python may load for `a.b`, in the folder `root`. */
function pythonFiles(root: string, name: string): string[] {
  const parts = name.split(".").filter(Boolean);
  return parts.flatMap((_, i) => {
    const path = join(root, ...parts.slice(0, i + 1));
    return [`${path}.py`, join(path, "__init__.py")];
  });
}

function pythonImports(path: string, roots: readonly string[]): string[] {
  return [...readFileSync(path, "utf8").matchAll(PYTHON_IMPORT)].flatMap(([, from = "", names]) => {
    const dots = /^\.*/.exec(from)![0].length;
    const folders = dots > 0 ? [join(path, "../".repeat(dots))] : roots;
    const modules = (names!.match(/[\w.]+/g) ?? []).map((name) => `${from}.${name}`);
    return folders.flatMap((folder) => [from, ...modules].flatMap((name) => pythonFiles(folder, name)));
  });
}

async function javascriptImports(path: string): Promise<string[]> {
  const jiti = (await import("./load.js")).loaderFor(path);
  return [...readFileSync(path, "utf8").replace(TYPE_IMPORT, "").matchAll(IMPORT)].flatMap(([, specifier]) => {
    const url = jiti.esmResolve(specifier!, { try: true });
    return url?.startsWith("file:") ? fileURLToPath(url) : [];
  });
}

/** `entries` and all that they import, at any depth, in an order that does not depend on where they lie. */
export async function sourceFiles(entries: readonly string[], cwd = "."): Promise<string[]> {
  const files = new Set(entries.flatMap(ownFile));
  const roots = [...Array.from(files, (file) => dirname(file)), cwd, join(cwd, "src")];
  for (const path of files) {
    const imports = JAVASCRIPT.test(path)
      ? await javascriptImports(path)
      : path.endsWith(".py")
        ? pythonImports(path, roots)
        : [];
    for (const file of imports.flatMap(ownFile)) files.add(file);
  }
  return [...files];
}

/** An argument may be a shell's command line. */
const wordsOf = (args: readonly string[]) => args.flatMap((arg) => [arg, ...arg.split(/[\s"';=]+/)]);

/** The words of a command line, and of the scripts in `package.json` that it runs, at any depth. */
async function withPackageScripts(line: readonly string[], cwd: string): Promise<string[]> {
  const words = new Set(wordsOf(line));
  if (![...words].some((word) => PACKAGE_MANAGER.test(word))) return [...words];
  const manifest = await readJsonFile(join(cwd, "package.json")).catch(() => undefined);
  const scripts = new Map(Object.entries({ start: "node server.js", ...Object(manifest).scripts }));
  for (const word of words)
    if (scripts.has(word)) for (const each of wordsOf([`${scripts.get(word)}`])) words.add(each);
  return [...words];
}

/** What Node would run for a word such as `.` or `server`. */
function nodeEntry(word: string, cwd: string): string[] {
  try {
    return [createRequire(join(cwd, "any")).resolve(resolve(cwd, word))].filter((path) => JAVASCRIPT.test(path));
  } catch {
    return [];
  }
}

/** The scripts that a command line runs, and its program if that lies in its folder. Other files that it names are data. */
export async function programFiles(command: string, args: readonly string[], folder = "."): Promise<string[]> {
  const cwd = realpathSync(folder);
  const words = await withPackageScripts([command, ...args], cwd);
  const scripts = words.filter((word) => SCRIPT.test(word)).map((word) => resolve(cwd, word));
  const runtime = words.findIndex((word) => RUNTIME.test(word));
  const entry = runtime < 0 ? undefined : words.slice(runtime + 1).find((word) => /^[^-]/.test(word));
  if (entry) scripts.push(...nodeEntry(entry, cwd));
  const module = args.includes("-m") ? (args[args.indexOf("-m") + 1] ?? "") : "";
  const modules = [cwd, join(cwd, "src")].flatMap((root) => pythonFiles(root, module && `${module}.__main__`));
  const program = command.includes(sep) && !isAbsolute(command) ? ownFile(resolve(cwd, command)) : [];
  return sourceFiles([...scripts, ...modules, ...program.filter((path) => path.startsWith(cwd + sep))], cwd);
}

/** The text of a function, or of an object's methods and classes. What they hold or close over is state, and left out. */
function textOf(given: object): string {
  if (typeof given === "function") return String(given);
  const texts = Object.values(given).filter((value) => typeof value === "function");
  for (let at = Object.getPrototypeOf(given); at && at !== Object.prototype; at = Object.getPrototypeOf(at))
    texts.push(at.constructor);
  return texts.join("\n");
}

/** Of modules, each a path or what code gives in its place. */
export async function codeHash(modules: readonly (string | object)[]): Promise<string> {
  const hash = createHash("sha256");
  for (const module of modules)
    hash.update(typeof module === "string" ? await hashFiles(await sourceFiles([module])) : textOf(module));
  return hash.digest("hex");
}
