/** The CUDA back end joins neighbouring ops of a decode step. That must give the bytes that each op gives alone. */
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { testBackends } from "../../helpers/backends.js";
import { Rig } from "../device/rig.js";
import { CHAINS, checkChain, POSITIONS, thenAttention } from "./chains.js";

for (const { name } of await testBackends()) {
  if (!name.startsWith("cuda")) continue;
  describe(name, () => {
    let device;
    before(async () => {
      device = await openBackend(name);
    });
    after(() => device?.close());

    for (const [op, chain, settings] of CHAINS) {
      test(`${op} after linear ${JSON.stringify(settings).replaceAll('"', "")}`, () =>
        checkChain(device, chain, settings));
    }

    test("rope names itself for a bad position, though attention does its work", async (t) => {
      const rig = new Rig(device, "bf16");
      t.after(() => rig.free());
      const [first, rope, attention] = await thenAttention(rig, { T: 3, K: 16, heads: 2, kvHeads: 1, headDim: 16 });
      const positions = rig.input("i32", 3, 1, [0, POSITIONS, 0]);
      await assert.rejects(rig.run([first, { ...rope, positions }, attention]), /rope: a position is out of range/);
    });
  });
}
