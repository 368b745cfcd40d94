/**
 * Names an option or a command in a message as its reader would write it. The reader is a program that calls the
 * library, unless the executable has said otherwise. Outside `cli/`, every flag in a message comes through here.
 */
import { flagName } from "./flags.js";

let reader: "code" | "command line" = "code";

export function writeMessagesFor(who: typeof reader): void {
  reader = who;
}

/** For advice that the functions below cannot give, as where a flag is not named after its option. */
export function either(inCode: string, onCommandLine: string): string {
  return reader === "code" ? inCode : onCommandLine;
}

/** `the option stages` or `--stages`, and with a value `stages: ["prepare","sft"]` or `--stages prepare,sft`. */
export function option(key: string, value?: unknown): string {
  const flag = `--${flagName(key)}`;
  if (value === undefined) return either(`the option ${key}`, flag);
  return either(`${key}: ${JSON.stringify(value)}`, value === true ? flag : `${flag} ${value ?? "none"}`);
}

/** A key of the config, with a placeholder for its value: `output_dir: DIR` or `--set output_dir=DIR`. */
export function setting(key: string, placeholder: string): string {
  return either(`${key}: ${placeholder}`, `--set ${key}=${placeholder}`);
}

/** `exportRun()` or `rl-train export`. */
export function command(name: string, functionName = name): string {
  return either(`${functionName}()`, `rl-train ${name}`);
}

/** What a run that has stopped goes on with. */
export function resumeOption(): string {
  return option("resume", true);
}
