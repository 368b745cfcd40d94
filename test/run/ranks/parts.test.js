import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { gpuOrdinal, placement, seatOf } from "#dist/engine/ranks/seats.js";
import { shareOut } from "#dist/run/ranks/shares.js";
import { disagreement } from "#dist/run/ranks/team.js";
import { Waits } from "#dist/run/ranks/waits.js";
import { launchOf } from "#dist/support/launch.js";
import { sum } from "#dist/support/numbers.js";

const apart = (...lengths) => lengths.map((own, family) => ({ family, shared: 0, own }));

test("shares go by length, and a family is split only where that pays for its prompt", () => {
  assert.deepEqual(shareOut(apart(1, 9, 4, 4), 2), [[1], [0, 2, 3]]);
  assert.deepEqual(shareOut(apart(5), 3), [[0], [], []]);
  const family = (name, shared) => Array(4).fill({ family: name, shared, own: 10 });
  const sizes = (pieces) => shareOut(pieces, 2).map((share) => share.length);
  assert.deepEqual(sizes([...family("a", 5), ...family("b", 5), ...family("c", 5)]), [6, 6]);
  assert.deepEqual(sizes([...family("a", 500), ...family("b", 500), ...family("c", 500)]), [6, 6]);
  assert.deepEqual(sizes([...family("a", 500), ...family("b", 400)]), [4, 4]);
});

test("pieces stay on the rank that sampled them, as far as the shares are even", () => {
  const at = (...homes) => apart(5, 5, 4, 4).map((piece, i) => ({ ...piece, home: homes[i] }));
  assert.deepEqual(shareOut(at(1, 0, 0, 1), 2).flat(), [1, 2, 0, 3]);
  assert.deepEqual(shareOut(at(1, 1, 1, 0), 2).flat(), [0, 3, 1, 2]);
});

test("every piece goes to one rank, and no share is longer than another by more than a piece", () => {
  const piece = fc.record({ family: fc.nat(6), own: fc.nat(200), home: fc.option(fc.nat(3), { nil: undefined }) });
  const property = fc.property(fc.array(piece, { maxLength: 60 }), fc.integer({ min: 1, max: 9 }), (given, ranks) => {
    const pieces = given.map((each) => ({ ...each, shared: 13 * each.family }));
    const shares = shareOut(pieces, ranks);
    assert.deepEqual(
      shares.flat().sort((a, b) => a - b),
      [...pieces.keys()],
    );
    const loadOf = (share) => sum(new Set(share.map((i) => pieces[i].shared))) + sum(share.map((i) => pieces[i].own));
    const loads = shares.map(loadOf);
    assert.ok(Math.max(...loads) - Math.min(...loads) <= Math.max(0, ...pieces.map(({ shared, own }) => shared + own)));
  });
  fc.assert(property, { seed: 11 });
});

test("a rank waits while another works and in a sum, but not while none has work", async () => {
  let now = 0;
  const waits = new Waits(3, () => now);
  const start = (who) => {
    let finish;
    const task = waits.during(who, new Promise((resolve) => (finish = resolve)));
    return (time) => {
      now = time;
      finish();
      return task;
    };
  };
  await start(0)(5);
  const since = waits.stopwatch();
  const [first, second] = [start(0), start(1)];
  await first(7);
  await second(10);
  now = 20;
  await start("sum")(21);
  assert.deepEqual(since(), [4, 1, 6]);
});

test("only a launcher that started several processes makes ranks", () => {
  const srun = { SLURM_NTASKS: "8", SLURM_PROCID: "0", SLURM_STEP_ID: "0" };
  const cases = [
    [{}, undefined],
    [{ OMPI_COMM_WORLD_SIZE: "1", OMPI_COMM_WORLD_RANK: "0", ...srun }, undefined],
    [{ OMPI_COMM_WORLD_SIZE: "3", OMPI_COMM_WORLD_RANK: "2", ...srun }, ["mpirun", 2, 3]],
    [{ PMI_SIZE: "2", PMI_RANK: "1" }, ["mpirun", 1, 2]],
    [{ ...srun, SLURM_STEP_NUM_TASKS: "4", SLURM_PROCID: "3" }, ["srun", 3, 4]],
    [srun, ["srun", 0, 8]],
    [{ ...srun, SLURM_STEP_NUM_TASKS: "1" }, undefined],
    // A batch script, and the shell of salloc.
    [{ SLURM_NTASKS: "8", SLURM_PROCID: "0" }, undefined],
    [{ ...srun, SLURM_STEP_ID: "4294967290", SLURM_STEP_NUM_TASKS: "8" }, undefined],
    [{ ...srun, RL_TRAIN_ALONE: "1" }, undefined],
  ];
  for (const [env, expected] of cases) {
    const launch = launchOf(env);
    assert.deepEqual(launch && Object.values(launch), expected, JSON.stringify(env));
  }
});

test("ranks share a host's cores, and leave a default binding only if it wastes some", () => {
  const all = [0, 1, 2, 3];
  const on = (host, offered, ...sets) => sets.map((cores) => ({ host, cores, offered }));
  const seat = { neighbours: 2, localRank: 1 };
  assert.deepEqual(seatOf(on("a", all, [0], [1]), 1), { ...seat, sharers: 2, cores: all });
  assert.deepEqual(seatOf(on("a", all, [0, 1], [2, 3]), 1), { ...seat, sharers: 1 });
  assert.deepEqual(seatOf(on("a", undefined, [0], [1]), 1), { ...seat, sharers: 1 });
  assert.deepEqual(seatOf(on("a", undefined, [], []), 1), { ...seat, sharers: 2 });
  assert.deepEqual(seatOf([...on("a", all, all), ...on("b", all, all, all)], 2), { ...seat, sharers: 2 });

  const bound = { OMPI_MCA_orte_bound_at_launch: "1" };
  assert.ok(placement(bound).offered);
  assert.ok(!placement({ ...bound, OMPI_MCA_hwloc_base_binding_policy: "core" }).offered);
  assert.ok(!placement({ ...bound, OMPI_MCA_rmaps_base_mapping_policy: "slot:PE=4" }).offered);
});

test("a rank takes the GPU of its local rank, or the only one that it is shown", () => {
  assert.deepEqual(
    ["", "4,5,6", "6"].map((visible) => gpuOrdinal({ localRank: 2 }, visible)),
    [2, 2, 0],
  );
});

test("a rank that found no GPU of its own says why", () => {
  const own = { settings: {}, stages: ["sft"], fingerprints: {}, kind: "cuda", longest: {} };
  const choice = "Device: a CPU; there is no GPU 1.";
  assert.equal(disagreement(own, { identity: own, choice }), undefined);
  assert.match(disagreement(own, { identity: { ...own, kind: "cpu" }, choice }), /no GPU 1\. Start one rank for each/);
});
