import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { builtLibrary } from "#dist/engine/device/build.js";
import { testBackends } from "../../helpers/backends.js";

/** Keeps a device busy for ever. `then` runs once it is. */
const busy = (library, then) => `
  const device = new (require(${JSON.stringify(library)}).Device)(2, 0);
  const place = { buffer: device.allocate(1 << 20), offset: 0 };
  const read = () => device.read(place, 1 << 20).then(read);
  read(), read();
  setTimeout(() => { ${then} }, 5);`;

const exitCode = (script) => spawnSync(process.execPath, ["-e", script], { timeout: 60_000, stdio: "inherit" }).status;

for (const { name } of await testBackends()) {
  test(`${name}: a process can exit while the device is busy`, async () => {
    assert.equal(exitCode(busy(await builtLibrary(name), "process.exit(7)")), 7);
  });

  test(`${name}: a worker thread can end while its device is busy, and the process goes on`, async () => {
    const worker = JSON.stringify(busy(await builtLibrary(name), "process.exit()"));
    const script = `const { Worker } = require("node:worker_threads");
      const next = (left) => (left ? new Worker(${worker}, { eval: true }).on("exit", () => next(left - 1)) : process.exit(7));
      next(5);`;
    assert.equal(exitCode(script), 7);
  });
}
