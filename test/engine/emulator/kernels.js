/** The emulator knows a kernel by its address in the library. This gives their names. */
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { builtLibrary } from "#dist/engine/device/build.js";

const OPS = new URL("../../../native/cuda/ops/", import.meta.url);
const DECLARATION = /__global__ void\s+(?:__launch_bounds__\([^)]*\)\s+)?(\w+)\(/g;

/** The name of each kernel in the sources, without template arguments. */
export const DECLARED = readdirSync(OPS).flatMap((file) =>
  [...readFileSync(new URL(file, OPS), "utf8").matchAll(DECLARATION)].map(([, name]) => name),
);

const symbols = execFileSync("nm", ["-C", await builtLibrary("cuda-emulated")], {
  encoding: "utf8",
  maxBuffer: 1 << 26,
});
/** A lambda inside a kernel has the kernel's name too, followed by its own in braces. */
const SYMBOL = /^(\w+) t (?:void )?rl::gpu::\(anonymous namespace\)::((\w+)(?:<[^(\n]*>)?)\([^{\n]*\)$/gm;

/** Every variant that was compiled, such as `lora_narrow<4, false, true>`, by its address. */
export const VARIANTS = new Map(
  [...symbols.matchAll(SYMBOL)]
    .filter((match) => DECLARED.includes(match[3]))
    .map(([, address, variant]) => [String(Number.parseInt(address, 16)), variant]),
);

/** The addresses of the variants whose names match, as RL_EMULATOR_SPOIL takes them. */
export function addressesOf(pattern) {
  const found = [...VARIANTS].filter(([, variant]) => pattern.test(variant));
  if (found.length === 0) throw new Error(`No kernel matches ${pattern}.`);
  return found.map(([address]) => address).join();
}
