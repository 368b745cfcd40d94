/** Options that several commands take. */
import { type Command, InvalidArgumentError, Option } from "commander";
import { PRECISIONS, type Precision } from "../engine/device/open.js";

export function number(text: string): number {
  if (text.trim() === "" || !Number.isFinite(Number(text))) throw new InvalidArgumentError("It must be a number.");
  return Number(text);
}

export interface DeviceOptions {
  device?: "auto" | "cpu" | "cuda";
  precision?: Precision;
  threads?: number;
  profile?: boolean;
}

export function withDeviceOptions(command: Command): Command {
  return command
    .addOption(new Option("--device <device>", "where to run (default: auto)").choices(["auto", "cpu", "cuda"]))
    .addOption(
      new Option("--precision <type>", "the type of the weights; int8 and nf4 save memory (default: bf16)").choices(
        PRECISIONS,
      ),
    )
    .option("--threads <n>", "CPU threads (default: one per physical core)", number)
    .option("--profile", "show at the end where the time went, by phase and op");
}

export function withSetOption(command: Command): Command {
  const collect = (setting: string, earlier: string[] = []) => [...earlier, setting];
  return command.option("--set <key=value>", "change a setting of the config; may be repeated", collect);
}

/** The options that were given, as KEY=VALUE settings under the keys that they stand for. */
export function asSettings(values: Record<string, unknown>): string[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}=${JSON.stringify(value)}`,
  );
}

/** `values` without those of options that were left out. */
export function given<T extends object>(values: T): Partial<T> {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as Partial<T>;
}
