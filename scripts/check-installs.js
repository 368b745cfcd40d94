/**
 * Builds and loads the native libraries in each way that the docs give, in copies of the package under `build/installs`.
 * It takes the folder in which `.ci/run` has installed the toolkits, and needs `prebuild.js` to have run. With `--first`
 * it tries only the first way, whose library `check-machine-code.js` then reads.
 */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { beside } from "../test/helpers/nvidia-driver.js";
import { KEEP_LINKS, linkPackage } from "../test/helpers/package-copy.js";

const [cuda13, cuda12, wheel] = ["cuda", "cuda-12", "nccl-wheel"].map((name) => join(process.argv[2], name));
const A100 = beside({ name: "A100", capability: 80 });

const WAYS = [
  {
    title: "CUDA 13 in an activated conda environment, whose compiler is newer than the system's, for one generation",
    copy: "conda",
    launcher: ["micromamba", "run", "--prefix", cuda13],
    env: { NCCL_HOME: join(wheel, "nvidia", "nccl"), CUDAARCHS: "90-real" },
    libraries: ["cuda", "mpi", "nccl"],
  },
  {
    title: "CUDA 12 through CUDA_HOME, with the system's compiler, beside a card. NCCL is conda's, or else the wheel's",
    copy: "system",
    env: { CUDA_HOME: cuda12, PYTHONPATH: wheel, ...A100 },
    libraries: ["cuda", "mpi", "nccl"],
  },
  { title: "The same toolkit through CUDACXX", copy: "system", env: { CUDACXX: join(cuda12, "bin", "nvcc"), ...A100 } },
  { title: "The same build on a node with no toolkit", copy: "system" },
  { title: "Prebuilt, with CUDA 12's cuBLASLt", copy: "prebuilt", env: { PATH: "", CUDA_HOME: cuda12 } },
  { title: "Prebuilt, with CUDA 13's cuBLASLt", copy: "prebuilt", env: { PATH: "", CONDA_PREFIX: cuda13 } },
];

const ways = process.argv.includes("--first") ? WAYS.slice(0, 1) : WAYS;
for (const { title, copy, launcher = [], env, libraries = ["cuda"] } of ways) {
  console.log(title);
  const more = copy === "prebuilt" ? ["prebuilt"] : [];
  const cwd = linkPackage(join(PACKAGE_ROOT, "build", "installs", copy), "scripts", ...more);
  const [program, ...args] = [...launcher, process.execPath, ...KEEP_LINKS, "scripts/load-libraries.js", ...libraries];
  execFileSync(program, args, { cwd, env: { ...process.env, ...env }, stdio: "inherit" });
}
