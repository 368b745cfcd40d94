/** Makes a command's options from the schemas of its settings, and holds those that several commands take. */
import { type Command, InvalidArgumentError, Option } from "commander";
import { z } from "zod";
import { type DeviceSettings, deviceSettings } from "../engine/device/open.js";
import { defined } from "../support/defined.js";
import { type FlagHint, type FlagHints, flagName } from "../support/flags.js";
import { masked } from "../support/masking.js";
import { printable } from "./display.js";

export function number(text: string): number {
  if (text.trim() === "" || !Number.isFinite(Number(text))) throw new InvalidArgumentError("It must be a number.");
  return Number(text);
}

/** A schema, and those inside its defaults, optionals and the like. */
function layersOf(schema: z.ZodType): z.ZodType[] {
  const { innerType } = schema.def as { innerType?: z.ZodType };
  return innerType ? [schema, ...layersOf(innerType)] : [schema];
}

/** A sentence of the config's reference as a line of help, where null is what leaving the option out gives. */
function helpOf(layers: readonly z.ZodType[], help: string | undefined): string {
  const described = layers.find(({ description }) => description)?.description ?? "";
  const text = described
    .replaceAll("`", "")
    .replace(/\. (?:null is|By default,?) (.*)\.$/i, " (default: $1)")
    .replace(/^[A-Z](?=[a-z ])/, (first) => first.toLowerCase())
    .replace(/\.$/, "");
  const usual = layers.find((layer) => layer instanceof z.ZodDefault)?.def.defaultValue;
  const isShown = typeof usual === "string" || typeof usual === "number";
  return `${help ?? text}${isShown ? ` (default: ${usual})` : ""}`;
}

/** Reads one value. What is wrong with it, other than its kind, is for the schema to say. */
function readerOf(type: z.ZodType): (text: string) => unknown {
  if (type instanceof z.ZodNumber) return number;
  const mayBeNumber = type instanceof z.ZodUnion && type.options.some((each) => each instanceof z.ZodNumber);
  return (text) => (mayBeNumber && /^\s*\d+\s*$/.test(text) ? Number(text) : text);
}

/** Its value stands under the setting's key, and is absent unless given: the schema fills in the default. */
function optionOf(key: string, schema: z.ZodType, hint: FlagHint = {}): Option {
  const layers = layersOf(schema);
  const type = layers.at(-1)!;
  const item = type instanceof z.ZodArray ? (type.element as z.ZodType) : type;
  const isList = item !== type;
  // A list of texts is repeated, since a run of them would swallow the command's arguments.
  const isVariadic = hint.isVariadic ?? (isList && (item instanceof z.ZodEnum || item instanceof z.ZodNumber));
  const { name = flagName(key), preset, conflicts = [] } = hint;
  const value = (hint.value ?? (item instanceof z.ZodNumber ? "n" : name)) + (isVariadic ? "..." : "");
  const isOn = type instanceof z.ZodBoolean && schema.safeParse(undefined).data === true;
  const argument = type instanceof z.ZodBoolean ? "" : preset ? ` [${value}]` : ` <${value}>`;
  const help = helpOf(layers, hint.help) + (isList && !isVariadic && !preset ? "; may be repeated" : "");
  const option = new Option(`--${isOn ? "no-" : ""}${name}${argument}`, help).conflicts(conflicts);
  option.attributeName = () => key;
  option.makeOptionMandatory(!schema.safeParse(undefined).success);
  if (type instanceof z.ZodBoolean) return option;
  if (item instanceof z.ZodEnum) return option.choices(item.options as string[]);
  const read = readerOf(item);
  if (preset) return option.preset(preset).argParser((text) => text.split(",").map((each) => read(each.trim())));
  return option.argParser((text, earlier: unknown) => (isList ? [...((earlier ?? []) as []), read(text)] : read(text)));
}

export function optionsOf<Shape extends Record<string, z.ZodType>>(
  shape: Shape,
  hints: FlagHints<Shape> = {},
): Option[] {
  return Object.entries(shape).flatMap(([key, schema]) => {
    const option = optionOf(key, schema, hints[key]);
    if (!hints[key]?.hasNegation) return option;
    const negation = new Option(`--no-${option.name()}`, `the opposite of ${option.long}`);
    return [option, Object.assign(negation, { attributeName: () => key })];
  });
}

/** Adds an option for each setting in `shape`: `max_new_tokens` and `maxNewTokens` are both `--max-new-tokens`. */
export function withOptions<Shape extends Record<string, z.ZodType>>(
  command: Command,
  shape: Shape,
  hints?: FlagHints<Shape>,
): Command {
  for (const option of optionsOf(shape, hints)) command.addOption(option);
  return command;
}

/** Of a command's options, those that were given for the settings in `shape`. */
export function givenFor<Options extends object, Shape extends object>(options: Options, shape: Shape) {
  const entries = Object.entries(defined(options)).filter(([key]) => Object.hasOwn(shape, key));
  return Object.fromEntries(entries) as Pick<Options, keyof Shape & keyof Options>;
}

export interface DeviceOptions extends Partial<DeviceSettings> {
  profile?: boolean;
}

export const DEVICE_HINTS = {
  precision: { value: "type", help: "the type of the weights; int8 and nf4 save memory" },
  memory_budget: { value: "GiB" },
};

export function withProfileOption(command: Command): Command {
  return command.option("--profile", "show at the end where the time went, by phase and op");
}

/** For every command that loads a model. */
export function withDeviceOptions(command: Command): Command {
  return withProfileOption(withOptions(command, deviceSettings.shape, DEVICE_HINTS));
}

/** For the commands that ask a local model outside a task. */
export const ASKING_HINTS = {
  adapter: { value: "dir" },
  system: { value: "text" },
  template: { value: "text" },
  thinking: { hasNegation: true },
  ...DEVICE_HINTS,
};

export const deviceOf = (options: DeviceOptions): Partial<DeviceSettings> => givenFor(options, deviceSettings.shape);

export interface JsonOption {
  json?: boolean;
}

export function withJsonOption(command: Command, help = "print the result as JSON"): Command {
  return command.option("--json", help);
}

/** JSON leaves DEL and the C1 controls as they are, and a terminal would act on them. An `indent` of 0 gives one line. */
export function printJson(value: object, indent = 2): void {
  const text = JSON.stringify(masked(value), null, indent);
  process.stdout.write(`${text.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`)}\n`);
}

/** Prints a command's result: as JSON if that was asked for, and otherwise as its `text`. */
export function printResult<T extends object>({ json }: JsonOption, result: T, text: (result: T) => string): void {
  if (json) printJson(result);
  else console.log(printable(text(result)));
}

export function withSetOption(command: Command): Command {
  const collect = (setting: string, earlier: string[] = []) => [...earlier, setting];
  return command.option("--set <key=value>", "change a setting of the config; may be repeated", collect);
}

/** The options that were given, as KEY=VALUE settings under the keys that they stand for. */
export function asSettings(values: Record<string, unknown>): string[] {
  return Object.entries(defined(values)).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
}
