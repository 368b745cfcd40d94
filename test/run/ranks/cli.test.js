/** The executable under `mpirun`. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { defaultThreads } from "#dist/engine/device/host.js";
import { findProgram } from "#dist/engine/device/toolchain.js";
import { loadConfig, train } from "#dist/index.js";
import { checkpointSteps } from "#dist/run/folder/checkpoints.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { cli, EXECUTABLE, tinyProject } from "../../helpers/runs.js";
import { readJson, readLines, scratchFolder } from "../../helpers/scratch.js";
import { assertSameRun, launch, MPIRUN, NEEDS_MPI, onOneHost } from "./mpirun.js";

const STEPS = 20;
const project = (changes) =>
  tinyProject({
    sft: { max_steps: STEPS, batch_size: 3, learning_rate: 1e-3, logging_steps: 1, eval_steps: 10, save_steps: null },
    grpo: { max_steps: 2, batch_size: 3, learning_rate: 1e-3 },
    rewards: [{ type: "length", min: 100, unit: "characters", reward_cut_off: true }],
    precision: "fp32",
    threads: 1,
    ...changes,
  });
const STAGES = ["sft", "grpo"];
const argsFor = (dir) => ["--config", join(dir, "job.json"), "--stages", STAGES.join(), "--resume"];
const runOf = (dir) => join(dir, "run");

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const pidOf = (dir, rank) => Number(readFileSync(join(dir, `pid-${rank}`), "utf8"));

/** Runs the project on `ranks` ranks, with the signals that `traps.js` describes. */
function runWith(dir, ranks, traps, env) {
  const rank = [process.execPath, "--import", beside("traps.js"), EXECUTABLE, ...argsFor(dir)];
  return launch([...onOneHost(ranks), ...rank], { ...env, TRAPS: JSON.stringify({ dir, traps }) });
}

describe("mpirun", NEEDS_MPI, () => {
  const single = project();
  before(async () => train(await loadConfig(join(single, "job.json")), { stages: STAGES }));

  test("one rank gives a single process's bytes, and has every core that a single process would", async () => {
    const dir = project({ threads: undefined });
    const { code, stderr } = await runWith(dir, 1, []);
    assert.equal(code, 0, stderr);
    const adapter = (each) => readFileSync(join(runOf(each), "grpo", "adapter_model.safetensors"));
    assert.deepEqual(adapter(dir), adapter(single));
    assert.ok(!("wait_seconds" in readLines(runOf(dir), "metrics.jsonl")[0]));
    assert.match(stderr, new RegExp(`^Device: .* ${defaultThreads()} threads?\\)`, "m"));
  });

  test("a run outlives a signal, a killed rank and a frozen one, and resumes on other numbers of ranks", async () => {
    const dir = project();
    const saved = () => checkpointSteps(join(runOf(dir), "checkpoints", "sft"))[0];
    const STEP = "^SFT step \\d+/";
    // mpirun does not wait for a rank that it has killed.
    const assertEnded = async (ranks) => {
      const state = (rank) =>
        spawnSync("ps", ["-o", "stat=", "-p", `${pidOf(dir, rank)}`], { encoding: "utf8" }).stdout;
      for (let rank = 0; rank < ranks; rank++) {
        for (let tries = 0; /^[^Z]/.test(state(rank) ?? ""); tries++) {
          assert.ok(tries < 100, `rank ${rank} lives on`);
          await sleep(100);
        }
      }
    };

    const stopped = await runWith(dir, 2, [[STEP, 1, "SIGTERM"]]);
    assert.notEqual(stopped.code, 0);
    assert.deepEqual(stopped.stderr.match(/^error: .*/gm), ["error: Interrupted by SIGTERM. (on rank 1)"]);
    assert.equal(saved(), readLines(runOf(dir), "metrics.jsonl").length);

    const first = saved();
    const killed = await runWith(dir, 3, [
      [STEP, 1, "SIGUSR1"],
      ["^Saved a checkpoint", 2, "SIGKILL"],
    ]);
    assert.equal(killed.code, 137, killed.stderr);
    assert.match(killed.stderr, new RegExp(`Resuming SFT after step ${first}\\.`));
    assert.match(killed.stderr, /only within rounding/);
    assert.ok(saved() > first);
    await assertEnded(3);

    // The launcher notices nothing here, as with a host that has lost its network.
    const frozen = await runWith(dir, 2, [[STEP, 1, "SIGSTOP"]], { RL_TRAIN_RANK_TIMEOUT: "4" });
    assert.equal(frozen.code, 1, frozen.stderr);
    assert.match(frozen.stderr, /^error: Rank 1 has not answered for 4 s/m);
    assert.equal(saved(), readLines(runOf(dir), "metrics.jsonl").length);
    await assertEnded(2);

    await train(await loadConfig(join(dir, "job.json")), { stages: STAGES, resume: true });
    await assertSameRun(runOf(dir), runOf(single));
  });

  test("two hosts train together over their network", async (t) => {
    const script = beside("two-hosts.sh");
    const namespaces = ["--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"];
    const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
    if (!findProgram("unshare") || (await launch(["unshare", ...namespaces, "sh", script], env)).code !== 0)
      return t.skip("network namespaces cannot be made here");
    const dir = project();
    const ranks = [...MPIRUN, "--bind-to", "none", "--host", "10.0.0.1,10.0.0.2", process.execPath, EXECUTABLE];
    const { code, stdout, stderr } = await launch(["unshare", ...namespaces, "sh", script, ...ranks, ...argsFor(dir)], {
      ...env,
      TMPDIR: dir,
    });
    assert.equal(code, 0, stderr);
    assert.match(readJson(runOf(dir), "results.json").device, /^2 ranks of /);
    assert.equal(stderr.match(/^GRPO step 2\/2: .*, ranks waited \d/gm).length, 1);
    const gradientBytes = readFileSync(join(runOf(dir), "sft", "adapter_model.safetensors")).length;
    assert.ok(Number(stdout) > (STEPS * gradientBytes) / 2, stdout);
    await assertSameRun(runOf(dir), runOf(single));
  });

  test("tasks that MPI does not join do not train a copy each", async () => {
    const dir = project();
    const alone = { OMPI_MCA_ess_singleton_isolated: "1", OMPI_MCA_pml: "ob1", OMPI_MCA_btl: "self" };
    const { code, stderr } = await launch([process.execPath, EXECUTABLE, ...argsFor(dir)], {
      ...alone,
      SLURM_STEP_NUM_TASKS: "2",
    });
    assert.equal(code, 2, stderr);
    assert.match(stderr, /^error: srun started 2 ranks, but MPI joined only 1\. Give srun --mpi=pmix/m);
    assert.ok(!existsSync(runOf(dir)));
  });
});

test("several ranks with no MPI stop with the reason", async () => {
  const [copy, dir] = [scratchFolder(), project()];
  for (const name of ["dist", "native", "CMakeLists.txt", "package.json"])
    cpSync(join(PACKAGE_ROOT, name), join(copy, name), {
      recursive: true,
      filter: (path) => !/\.(map|ts)$/.test(path),
    });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(copy, "node_modules"));
  const env = { PATH: "", SLURM_STEP_ID: "0", SLURM_STEP_NUM_TASKS: "4", SLURM_PROCID: "3" };
  const { code, stderr } = await launch([process.execPath, join(copy, "dist/cli/main.js"), ...argsFor(dir)], env);
  assert.equal(code, 2);
  assert.match(stderr, /^error: srun started 4 ranks, which need MPI to train together\. No MPI \(mpicxx\) was found/m);
  assert.ok(!existsSync(runOf(dir)));
});

test("other commands refuse to run once for each rank", async () => {
  const { code, stderr } = await cli(["report", "run"], { env: { PMI_SIZE: "2", PMI_RANK: "0" } });
  assert.equal(code, 2);
  assert.match(stderr, /only training shares its work among them\. Run report as one process/);
});

test("a rank's reward process has none of the launcher's variables", async () => {
  const dir = project({ rewards: [{ module: "./reward.mjs" }] });
  const reward = `import { writeFileSync } from "node:fs";
    writeFileSync(new URL("env.json", import.meta.url), JSON.stringify(process.env));
    export default () => 1;`;
  writeFileSync(join(dir, "reward.mjs"), reward);
  const env = { OMPI_COMM_WORLD_SIZE: "2", OMPI_COMM_WORLD_RANK: "0", PMIX_RANK: "0", OWN: "kept" };
  const { code, stderr } = await cli([...argsFor(dir), "--dry-run"], { env });
  assert.equal(code, 0, stderr);
  const { OMPI_COMM_WORLD_SIZE, PMIX_RANK, OWN, RL_TRAIN_ALONE } = readJson(dir, "env.json");
  assert.deepEqual([OMPI_COMM_WORLD_SIZE, PMIX_RANK, OWN, RL_TRAIN_ALONE], [undefined, undefined, "kept", "1"]);
});
