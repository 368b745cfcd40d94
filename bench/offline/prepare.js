/** The steps that the others need: what the host has, the kernels, and a Python in which the peers load. */
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { availableParallelism, release, totalmem } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { findNvcc, findProgram } from "#dist/engine/device/toolchain.js";
import { formatBytes } from "#dist/support/numbers.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { failed, measured, met, skipped } from "./verdicts.js";

const OPEN_DEVICE = [process.execPath, "bench/offline/open-device.js"];
/** The checks run side by side, in as many processes as the card has room for. */
const BYTES_A_PROCESS = 4e9;

/** One of the CUDA toolkit's programs, which need not be on the PATH. */
export function findCudaTool(name) {
  const nvcc = findNvcc();
  return findProgram(nvcc && join(dirname(realpathSync(nvcc)), name), name);
}

const prepend = (env, name, ...paths) => {
  env[name] = [...paths, env[name]].filter(Boolean).join(delimiter);
};

/** A new folder of links, given as `[name, target]`. */
function linkFolder(dir, links) {
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(dir, { recursive: true });
  for (const [name, target] of links) symlinkSync(target, join(dir, name));
  return dir;
}

/** Where there is no make, CMake is told to use ninja, which also stands in for make when the build looks for it. */
function useNinja({ env, work }) {
  const ninja = findProgram("ninja");
  if (findProgram("make", "gmake") || !ninja) return [];
  env.CMAKE_GENERATOR = "Ninja";
  prepend(env, "PATH", linkFolder(join(work, "bin"), [["make", ninja]]));
  return ["ninja for make"];
}

/** Where the toolkit has no cuBLAS, the build is shown the one in PyTorch's wheels. */
async function useTorchCublas({ env, work, python }, processes, nvcc) {
  if (!(await processes.attempt([nvcc, "-M", "-x", "c++", "-include", "cublasLt.h", "/dev/null"])).failure) return [];
  const script = "import json, nvidia; print(json.dumps(list(nvidia.__path__)))";
  const homes = await processes.json([python, "-c", script]).catch(() => []);
  const home = homes
    .flatMap((dir) => readdirSync(dir).map((name) => join(dir, name)))
    .find((dir) => existsSync(join(dir, "include", "cublasLt.h")));
  if (!home) return ["cuBLAS was not found"];
  const links = ["include", "lib"].flatMap((folder) =>
    readdirSync(join(home, folder))
      .filter((name) => name.includes("cublas"))
      .flatMap((name) => [...new Set([name, name.replace(/\.\d+$/, "")])].map((as) => [as, join(home, folder, name)])),
  );
  const dir = linkFolder(join(work, "cublas"), new Map(links));
  for (const name of ["CPATH", "CMAKE_LIBRARY_PATH"]) prepend(env, name, dir);
  return ["PyTorch's cuBLAS"];
}

/** Sets the build to this host's cards alone, if the toolkit knows them. */
async function inspectCuda(site, processes) {
  const query = "--query-gpu=name,compute_cap,driver_version,memory.total,memory.used,compute_mode";
  await processes.attempt(["nvidia-smi"]);
  const cards = await processes.attempt(["nvidia-smi", query, "--format=csv,noheader"]);
  const found = [cards.failure ?? cards.stdout.split("\n")[0]];
  site.cardBytes = 2 ** 20 * Number(/(\d+) MiB/.exec(cards.stdout)?.[1] ?? 0);
  const room = /Exclusive/.test(cards.stdout) ? 1 : Math.floor(site.cardBytes / BYTES_A_PROCESS);
  if (room > 0) site.slots.concurrency = Math.min(site.slots.concurrency, room);
  const nvcc = findNvcc();
  if (!nvcc) return [...found, "nvcc was not found"];
  const version = (await processes.attempt([nvcc, "--version"])).stdout.match(/release [\d.]+/);
  const known = (await processes.attempt([nvcc, "--list-gpu-code"])).stdout.split(/\s+/);
  const present = new Set([...cards.stdout.matchAll(/, (\d+)\.(\d),/g)].map(([, major, minor]) => major + minor));
  if (present.size > 0 && [...present].every((code) => known.includes(`sm_${code}`))) {
    site.env.CUDAARCHS ??= [...present].map((code) => `${code}-real`).join(";");
  }
  return [...found, `nvcc ${version}`, ...(await useTorchCublas(site, processes, nvcc))];
}

async function host(site, processes) {
  for (const tool of ["cmake", process.env.CXX ?? "c++", "ldd"]) await processes.attempt([tool, "--version"]);
  await processes.attempt(["df", "-h", site.work, site.env.TMPDIR]);
  const facts = [`${availableParallelism()} cores`, formatBytes(totalmem()), `Linux ${release()}`, ...useNinja(site)];
  return [measured([...(site.onGpu ? await inspectCuda(site, processes) : []), ...facts].join("; "))];
}

async function compile(processes, kind) {
  try {
    return await processes.json([...OPEN_DEVICE, "compile", kind]);
  } catch (error) {
    const log = /the whole output is in (.*)\)/.exec(error.message)?.[1];
    if (log) processes.log(readFileSync(log, "utf8"));
    throw error;
  }
}

async function build(site, processes) {
  // The checks also compute references on the CPU.
  const kinds = [...new Set([site.device, "cpu"])];
  const [{ backend, library }] = await Promise.all(kinds.map((kind) => compile(processes, kind)));
  Object.assign(site.env, { RL_TRAIN_TEST_BACKENDS: backend, RL_TRAIN_TEST_GPU: site.onGpu ? "1" : "0" });
  const dump = site.onGpu && findCudaTool("cuobjdump");
  if (dump) await processes.attempt([dump, "--dump-resource-usage", library]);
  return [met(site.onGpu ? `cuda for ${site.env.CUDAARCHS ?? "the default cards"}` : backend)];
}

async function open(site, processes) {
  const { kind, description, freeBytes } = await processes.json([...OPEN_DEVICE, "open", site.device]);
  if (kind === "cuda") site.gpu = description;
  return [met(`${description}, ${formatBytes(freeBytes)} free`)];
}

/** Tries the archive's versions first, which are the tested ones, and then the host's own with its gaps filled. */
async function peers(site, processes) {
  const { python, env } = site;
  const choices = await processes.json([python, "bench/offline/choose_wheels.py", join(PACKAGE_ROOT, "wheels")]);
  const tries = [];
  for (const paths of new Set([choices.pinned, choices.lacking].map((wheels) => wheels.join(delimiter)))) {
    const PYTHONPATH = [paths, process.env.PYTHONPATH].filter(Boolean).join(delimiter);
    const probe = await processes
      .json([python, "bench/offline/probe_peers.py"], { PYTHONPATH })
      .catch(({ message }) => ({ versions: {}, errors: { torch: message, trl: message } }));
    tries.push({ PYTHONPATH, ...probe });
    if (!probe.errors.trl) break;
  }
  const countOf = ({ versions }) => Object.keys(versions).length;
  const { PYTHONPATH, versions, errors } = tries.sort((a, b) => countOf(b) - countOf(a))[0];
  env.PYTHONPATH = PYTHONPATH;
  site.withoutTrl = errors.trl;
  const { trl, ...others } = versions;
  const cause = errors.torch ?? errors.transformers ?? errors.peft;
  return [
    cause ? failed(cause) : met(`${Object.entries(others).flat().join(" ")}; no kernels from the hub`),
    trl ? met(`TRL ${trl}`) : skipped(`TRL cannot run here: ${errors.trl}`),
  ];
}

export const PREPARE = [
  { name: "host", checks: ["what it has"], seconds: 30, run: host },
  { name: "build", checks: ["the kernels compile"], needs: ["host"], seconds: 150, run: build },
  { name: "open", checks: ["the device opens"], needs: ["build"], seconds: 30, run: open },
  { name: "peers", checks: ["transformers and PEFT load", "TRL loads"], seconds: 120, run: peers },
];
