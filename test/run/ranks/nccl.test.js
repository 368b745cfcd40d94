/** The NCCL path on one GPU, in a world of one rank. It needs RL_TRAIN_TEST_GPU=1 and NCCL, and no MPI. */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { allocate, readFloats } from "#dist/engine/device/memory.js";
import { withSums } from "#dist/engine/ranks/sums.js";
import { train, trainTogether } from "#dist/run/train.js";
import { outcomeOf, tinyRunConfig } from "../../helpers/runs.js";

const worldOfOne = (sum) => ({
  rank: 0,
  size: 1,
  together: (work) => work(),
  sum,
});

async function assertSameAsAlone(world, device, carrier) {
  const [together, alone] = [tinyRunConfig({ device, threads: 1 }), tinyRunConfig({ device, threads: 1 })];
  const said = [];
  await trainTogether(world, together, { observer: { info: (message) => said.push(message) } });
  await train(alone);
  assert.match(said.join("\n"), new RegExp(`${carrier} sums their gradients`));
  const outcome = outcomeOf(together.output_dir);
  const metrics = outcome.metrics.map(({ wait_seconds, rank_wait_seconds, ...line }) => line);
  assert.deepEqual({ ...outcome, metrics }, outcomeOf(alone.output_dir));
}

test("on the CPU, a world of one gives a single process's bytes", () =>
  assertSameAsAlone(
    worldOfOne(async () => {}),
    "cpu",
    "MPI",
  ));

describe("NCCL", { skip: process.env.RL_TRAIN_TEST_GPU !== "1" && "RL_TRAIN_TEST_GPU is not 1" }, () => {
  const world = worldOfOne(() => assert.fail("a GPU's sum went through the host"));

  test("sums a GPU's buffer in place, and refuses once it is closed", async (t) => {
    const device = await openBackend("cuda");
    t.after(() => device.close());
    const values = Float32Array.from({ length: 1_000_003 }, (_, i) => Math.sin(i));
    const { tensors } = allocate(device, (place) => place({ dtype: "f32", rows: 1, cols: values.length }));
    await device.write(tensors, values);
    const sums = await withSums(world, device, undefined, async (open) => {
      t.diagnostic(`${open.name} on ${device.info.description}`);
      await open.join(open.invite());
      await open.sum(tensors);
      return open;
    });
    assert.deepEqual(await readFloats(device, tensors), values);
    await assert.rejects(sums.sum(tensors), /closed/);
  });

  test("a world of one gives a single process's bytes", () => assertSameAsAlone(world, "cuda", "NCCL [\\d.]+"));
});
