/** Builds and loads the named libraries. On a machine with no GPU, CUDA gets as far as the driver's refusal. */
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { openBackend } from "#dist/engine/device/backends.js";
import { builtLibrary } from "#dist/engine/device/build.js";
import { loadNccl } from "#dist/engine/ranks/sums.js";

async function open(backend) {
  const device = await openBackend(backend);
  // An exception shows that the library's own C++ runtime works.
  assert.throws(() => device.free(1), /never existed/);
  await device.close();
  return device.info.description;
}

function refusal({ message }) {
  assert.match(message, /^no usable NVIDIA GPU/);
  return message;
}

const LOADERS = {
  cuda: async () => `${await builtLibrary("cuda")}: ${await open("cuda").catch(refusal)}`,
  mpi: async () => `it exports ${Object.keys(createRequire(import.meta.url)(await builtLibrary("mpi")))}`,
  nccl: async () => (await loadNccl()).name,
};

for (const name of process.argv.slice(2)) console.log(`  ${name}: ${await LOADERS[name]()}`);
