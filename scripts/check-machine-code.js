/**
 * Checks the sm_90 machine code in a CUDA library or object: every kernel waits for earlier ones before it stores or
 * ends, only the intended ones load before that, and none spills more than it is allowed. It needs cuobjdump and nvdisasm.
 */
import { execFileSync } from "node:child_process";
import { faultsOf } from "../test/helpers/machine-code.js";

/** These load weights or cached keys while they wait. Their launches set `reads_pending` where that is not safe. */
const LOADS_EARLY = /^(sliced_product|paged_decode|rms_norm_forward)</;

/** Bytes of stack under CUDA 13.2. Every other kernel has none. */
const STACK_BYTES = {
  "lora_narrow<1, true, true>": 24,
  "lora_narrow<4, false, true>": 16,
  "lora_narrow<4, true, true>": 16,
  "lora_widen<false, false>": 16,
  "lora_widen<true, false>": 16,
  "lora_widen<true, true>": 16,
  "rms_norm_forward<8, true>": 8,
  "sliced_product<4>": 8,
};

const run = (program, args, input) => execFileSync(program, args, { input, encoding: "utf8", maxBuffer: 2 ** 28 });
const dump = (option) => run("c++filt", ["--no-params"], run("cuobjdump", [option, "-arch", "sm_90", process.argv[2]]));
const shortName = (name) => name.replaceAll(/rl::(gpu::)?|\(anonymous namespace\)::/g, "");

const usages = dump("--dump-resource-usage").matchAll(/Function (.*):\s+REG:\d+ STACK:(\d+)/g);
const stacks = new Map([...usages].map(([, name, bytes]) => [shortName(name), Number(bytes)]));
const listings = dump("--dump-sass").split("Function : ").slice(1);
const faults = listings.flatMap((listing) => {
  const name = shortName(listing.slice(0, listing.indexOf("\n")));
  const allowed = { loadsEarly: LOADS_EARLY.test(name), stackBytes: STACK_BYTES[name] ?? 0 };
  return faultsOf({ listing, stackBytes: stacks.get(name) }, allowed).map((fault) => `${name} ${fault}.`);
});
if (listings.length === 0) faults.push("There is no machine code for sm_90.");

console.log(faults.join("\n") || `All ${listings.length} kernels wait in time, and spill no more than they may.`);
process.exitCode = Number(faults.length > 0);
