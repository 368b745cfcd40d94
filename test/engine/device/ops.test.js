import { after, before, describe, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { testBackends } from "../../helpers/backends.js";
import { OP_CASES, runCase } from "./table.js";

for (const { name, precisions } of await testBackends()) {
  for (const precision of precisions) {
    describe(`the op table on ${name} in ${precision}`, () => {
      let device;
      before(async () => {
        device = await openBackend(name, { threads: 2 });
      });
      after(() => device?.close());
      for (const opCase of OP_CASES) test(opCase.name, () => runCase(device, precision, opCase));
    });
  }
}
