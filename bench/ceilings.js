/** Builds `ceilings.cpp` for this processor, and runs it. */
import { join } from "node:path";
import { findProgram } from "#dist/engine/device/toolchain.js";
import { totalCacheBytes } from "./machine.js";
import { benchPath, inFolder, run } from "./process.js";

const NATIVE = process.arch === "x64" ? ["-march=native"] : [];

/** Lends `work` a function that measures the ceilings. With `kernels` "avx2", it uses no wider instructions. */
export function withCeilings({ threads, kernels }, work) {
  return inFolder({}, async (dir) => {
    const program = join(dir, "ceilings");
    const target = kernels === "avx2" ? ["-mavx2", "-mfma"] : NATIVE;
    const flags = ["-std=c++17", "-O2", "-ffp-contract=fast", "-pthread", ...target];
    await run(findProgram(process.env.CXX) ?? "c++", [...flags, benchPath("ceilings.cpp"), "-o", program]);
    const cacheBytes = totalCacheBytes();
    return work(async () => ({ ...JSON.parse(await run(program, [`${threads}`, `${cacheBytes}`])), cacheBytes }));
  });
}
