/** Keeps a caller's paths inside the working directory. The checks change no path, and write nothing. */
import { lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { InputError } from "../../support/errors.js";

const MOST_CHARACTERS = 4096;
const MOST_ENTRIES = 100_000;
/** Only the W&B client opens this folder of a run, and it leaves links to its own cache there. */
const UNOPENED = "wandb";

/** Where programs keep keys, settings and code: `.env`, `.git`, `node_modules`. */
export function isPrivate(name: string): boolean {
  return name.startsWith(".") || name.toLowerCase() === "node_modules";
}

function attempt<T>(call: () => T): T | undefined {
  try {
    return call();
  } catch {
    return undefined;
  }
}

/** Where an absolute path leads, whether or not it exists yet. Nothing, if a link in it is broken. */
function destination(path: string): string | undefined {
  const real = attempt(() => realpathSync.native(path));
  if (real !== undefined || attempt(() => lstatSync(path))) return real;
  const parent = destination(dirname(path));
  return parent && join(parent, basename(path));
}

/** The names that lead from `folder` down to `path`. Nothing, if it is not inside. */
function namesBelow(folder: string, path: string | undefined): string[] | undefined {
  const names = path === undefined ? undefined : relative(folder, path).split(sep);
  return names?.[0] === ".." ? undefined : names;
}

/** Refuses to serve a folder that holds the user's keys and caches. Some clients start a server in `/`. */
export function checkWorkingFolder(): void {
  if (namesBelow(process.cwd(), destination(homedir()))) {
    throw new InputError(
      `${process.cwd()} holds all of your home folder, which is too much to serve. Name a project's: rl-train mcp DIR.`,
    );
  }
}

/** The path as a caller would write it. */
export function shortPath(path: string): string {
  return relative(process.cwd(), resolve(path)) || ".";
}

/**
 * Refuses a path that leads out of the folder, or to anything private or other than a file or a folder. `what` names it
 * in the error, which is the same whether or not an outside path exists. Returns where it leads.
 */
export function checkPath(path: string, what: string): string {
  const refusal = (fault: string) => new InputError(`${what} ${JSON.stringify(path.slice(0, 200))} ${fault}.`);
  if (path.length > MOST_CHARACTERS) throw refusal(`has over ${MOST_CHARACTERS} characters. Give a path`);
  // After a link, the system and `resolve` disagree on where ".." leads.
  const real = path.split(sep).includes("..") ? undefined : destination(resolve(path));
  const names = namesBelow(process.cwd(), real);
  if (!names) throw refusal(`does not stay inside the server's folder. Use a path in ${process.cwd()}, with no ".."`);
  if (names.some(isPrivate)) throw refusal("is hidden or in node_modules. Use another place");
  const found = attempt(() => statSync(real!));
  if (found && !found.isFile() && !found.isDirectory()) throw refusal("is neither a file nor a folder. Give one");
  return real!;
}

/** As `checkPath`, and for a folder that exists, the same for every link and special file below it. */
export function checkTree(path: string, what: string): void {
  // A set's iterator also visits what is added on the way, and a link that leads in a circle adds nothing.
  const places = new Set([checkPath(path, what)]);
  let entries = 0;
  for (const place of places) {
    if (!attempt(() => statSync(place).isDirectory())) continue;
    for (const entry of readdirSync(place, { withFileTypes: true })) {
      if (++entries > MOST_ENTRIES)
        throw new InputError(
          `${what} ${JSON.stringify(path)} holds over ${MOST_ENTRIES} files. Give a smaller folder.`,
        );
      if (entry.isFile() || entry.name === UNOPENED) continue;
      const inner = join(place, entry.name);
      places.add(entry.isDirectory() ? inner : checkPath(shortPath(inner), `${what}: its entry`));
    }
  }
}
