/** Compiles the kernels that this machine may not be able to run: AVX-512 and arm64. */
import { execFileSync } from "node:child_process";
import { availableParallelism } from "node:os";
import { builtLibrary, headerOptions } from "#dist/engine/device/build.js";

console.log(await builtLibrary("cpu-avx512"));

const arm64 = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", "CXX_COMPILER=aarch64-linux-gnu-g++"];
const options = [...arm64.map((option) => `-DCMAKE_${option}`), "-DRL_STRICT=1", ...headerOptions()];
const cmake = (...args) => execFileSync("cmake", args, { stdio: ["ignore", "ignore", "inherit"] });
cmake("-S", ".", "-B", "build/arm64", ...options);
cmake("--build", "build/arm64", "--target", "cpu-probe", "cpu-portable", "--parallel", String(availableParallelism()));
console.log("build/arm64/cpu-portable.node");
