/** `compile DEVICE` builds its kernels, and `open DEVICE` prints what it opened. Both print the back end's name too. */
import { cpuBackends, openBackend } from "#dist/engine/device/backends.js";
import { builtLibrary } from "#dist/engine/device/build.js";

const [action, kind] = process.argv.slice(2);
const backend = kind === "cuda" ? "cuda" : (await cpuBackends())[0];
if (action === "compile") {
  console.log(JSON.stringify({ backend, library: await builtLibrary(backend) }));
} else {
  const device = await openBackend(backend);
  console.log(JSON.stringify({ backend, ...device.info }));
  await device.close();
}
