/** The command line that goes on with the work of this one, as a report shows it. */
import { basename, delimiter, dirname } from "node:path";
import type { Resume } from "../report/page/state.js";
import { isKeyName } from "../support/keys.js";
import { LAUNCH } from "../support/launch.js";
import { mask } from "../support/masking.js";

const quoted = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** As in the report's config, every text among a module's options or on the way to a server may be a key. */
function mayHoldKey(key: string, value: string): boolean {
  if (mask(value) !== value) return true;
  const isPlain = /^(-?[\d.]+(e-?\d+)?|true|false|null)$/.test(value) && !isKeyName(key.split(".").at(-1)!);
  return !isPlain && /(^|[."])(options|mcpServers|a2aAgents)([."=])/.test(`${key}=${value}`);
}

/** `npx` and `npm run` put the executable on the PATH only for their own children. */
function programWords(path: string): string[] {
  if (path.endsWith(".js")) return ["node", path];
  const isOnPath = !process.env.npm_command && process.env.PATH?.split(delimiter).includes(dirname(path));
  return [isOnPath ? basename(path) : path];
}

/** Call it once the config has been read, so that its keys are known. */
export function resumeOf([, program, ...args] = process.argv): Resume {
  const hidden: string[] = [];
  const words = args
    // One trial's job leaves the rest of its sweep to do.
    .filter((arg, i) => !/^--(resume|trial(=.*)?)$/.test(arg) && args[i - 1] !== "--trial")
    .map((arg) => {
      const [, setting, key, value] = /^((?:--set=)?([^=]+)=)(.*)$/s.exec(arg) ?? [];
      if (!setting || !mayHoldKey(key!, value!)) return quoted(arg);
      hidden.push(`VALUE_${hidden.length + 1}`);
      return `${quoted(setting)}"\${${hidden.at(-1)}:?}"`;
    });
  const launcher = LAUNCH ? [LAUNCH.launcher, "-n", LAUNCH.size] : [];
  const line = [...launcher, ...programWords(program!).map(quoted), ...words, "--resume"].join(" ");
  const text = [
    "This command goes on from what was saved.",
    LAUNCH && `Add the options that you gave to ${LAUNCH.launcher}.`,
    hidden.length > 0 && `First set ${hidden.join(", ")} to what you gave there, which is hidden as it may hold a key.`,
  ];
  return { text: text.filter(Boolean).join(" "), command: `cd ${quoted(process.cwd())} && ${line}` };
}
