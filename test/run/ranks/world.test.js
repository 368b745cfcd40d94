/** No wait for another rank is endless, and no busy rank is taken for dead. */
import assert from "node:assert/strict";
import { before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { builtLibrary } from "#dist/engine/device/build.js";
import { findProgram } from "#dist/engine/device/toolchain.js";
import { MpiWorld } from "#dist/engine/ranks/world.js";
import { launch, NEEDS_MPI, onOneHost } from "./mpirun.js";

const PROGRAM = fileURLToPath(new URL("world-program.js", import.meta.url));
process.env.RL_TRAIN_RANK_TIMEOUT = "3";

describe("two ranks", { ...NEEDS_MPI, concurrency: true }, () => {
  const run = (name) => launch([...onOneHost(2), "--bind-to", "none", process.execPath, PROGRAM, name]);
  before(() => builtLibrary("mpi"));

  test("wait for one whose event loop is blocked, in a run and after it", async () => {
    assert.deepEqual(await run("busy"), { code: 0, stdout: "3\n", stderr: "" });
  });

  test("end if one freezes after the run", async () => {
    const { code, stderr } = await run("frozenAtExit");
    assert.equal(code, 1, stderr);
    assert.match(stderr, /^error: Rank 1 has not answered for 3 s, after the run had ended/m);
  });

  test("show an error that one does not catch", async () => {
    const { code, stderr } = await run("threw");
    assert.equal(code, 1, stderr);
    assert.match(stderr, /^Error: a fault of the program's own/m);
  });

  test("end if one exits while the other starts a run", async () => {
    const { code, stderr } = await run("exited");
    assert.equal(code, 1, stderr);
    assert.match(stderr, /Rank 1 has exited/);
  });
});

test("a rank whose peers never start says so, and gives up", async () => {
  const said = [];
  const world = new MpiWorld(() => ({ hasStarted: () => false }));
  await assert.rejects(
    world.start((message) => said.push(message)),
    /did not all start within 60 s/,
  );
  assert.match(said.join("\n"), /^Waiting up to 60 s for the other ranks.*$/);
});

test("a rank whose MPI is stuck in a call gives up", async (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const world = new MpiWorld(() => ({ rank: () => 0, size: () => 2, heard: () => 7 }));
  const waiting = world.together(() => world.receive(1));
  for (let i = 0; i < 8; i++) t.mock.timers.tick(500);
  await assert.rejects(waiting, /Rank 1 has not answered for 3 s/);
});

test("what is typed into the shell of srun --pty is no rank, and what srun starts from there is", {
  skip: !(process.platform === "linux" && findProgram("script")) && "needs Linux's script",
}, async () => {
  const module = JSON.stringify(import.meta.resolve("#dist/support/launch.js"));
  const env = {
    SHELL: "/bin/sh",
    SLURM_STEP_ID: "0",
    SLURM_STEP_NUM_TASKS: "4",
    SLURM_PROCID: "0",
    SLURM_PTY_PORT: "1",
    NODE: process.execPath,
    CODE: `import(${module}).then(({ LAUNCH }) => console.log(String(LAUNCH?.size ?? 1)))`,
    TASK: 'export SLURM_TASK_PID=$$; $HOW "$NODE" -e "$CODE"; true',
  };
  const commands = [
    'sh -c "$TASK"',
    'PMI_SIZE=4 sh -c "$TASK"',
    'PMI_SIZE=2 MPI_LOCALNRANKS=2 sh -c "$TASK"',
    'HOW=exec sh -c "$TASK"',
    'true | sh -c "$TASK"',
  ];
  const { stdout } = await launch(["script", "--quiet", "--command", commands.join("; "), "/dev/null"], env);
  assert.deepEqual(stdout.match(/\d+/g), ["1", "1", "2", "4", "4"]);
});

test("a command that hangs fails its test, and is ended", async () => {
  const deaf = ["sh", "-c", "trap '' TERM; exec sleep 600"];
  await assert.rejects(launch(deaf, {}, 0.1), /had not ended after 0.1 s/);
});
