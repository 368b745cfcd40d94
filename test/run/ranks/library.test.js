/** Three ranks train every kind of run through the library, and a single process trains the same. */
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { train } from "#dist/index.js";
import { TOOL_LESSON, toolWith } from "../../helpers/episodes.js";
import { tinyRunConfig } from "../../helpers/runs.js";
import { readJson, readLines, scratchFolder } from "../../helpers/scratch.js";
import { assertSameRun, launch, NEEDS_MPI, onOneHost } from "./mpirun.js";
import { PROGRAM, scenarios, trainScenario } from "./scenarios.js";

describe("three ranks", NEEDS_MPI, () => {
  const [dir, single] = [scratchFolder(), scratchFolder()];
  const taught = join(single, "taught");
  const all = scenarios(single, join(taught, "sft"));
  const stepsOf = (start) =>
    readLines(
      dir,
      Object.keys(all).find((name) => name.startsWith(start)),
      "metrics.jsonl",
    );
  let outcomes;

  before(async () => {
    const lesson = { ...TOOL_LESSON, tools: [toolWith(() => "")], threads: 1, output_dir: taught };
    await train(tinyRunConfig(lesson), { stages: ["sft"] });
    const { code, stderr } = await launch(
      [...onOneHost(3), process.execPath, PROGRAM, dir, join(taught, "sft")],
      {},
      360,
    );
    assert.deepEqual([code, stderr], [0, ""]);
    outcomes = readJson(dir, "outcomes-0.json");
  });

  for (const [name, scenario] of Object.entries(all)) {
    test(`take the same steps as one: ${name}`, async () => {
      assert.match(outcomes[name].device ?? outcomes[name], /^3 ranks of /);
      await trainScenario(single, name, scenario);
      await assertSameRun(join(dir, name), join(single, name));
    });
  }

  test("those runs did what they are named for", () => {
    assert.ok(stepsOf("DAPO").some(({ resampled_groups }) => resampled_groups > 0));
    assert.ok(stepsOf("GSPO").some(({ clipped_share }) => clipped_share > 0));
    assert.ok(stepsOf("a step").every(({ grad_norm }) => grad_norm === 0));
    assert.ok(stepsOf("a judge")[0].grad_norm > 0);
    const last = stepsOf("tools").at(-1);
    assert.ok(last.mean_turns > 1.5 && last.grad_norm > 0, JSON.stringify(last));
  });

  test("give the same bytes whether activations are kept or not", () => {
    const adapterOf = (name) => readFileSync(join(dir, name, "grpo", "adapter_model.safetensors"));
    assert.ok(adapterOf("GSPO").equals(adapterOf("GSPO, with no activations kept")));
  });

  test("all score, and all get rank 0's outcome", () => {
    assert.deepEqual(new Set(readLines(dir, "scorers.txt")), new Set([0, 1, 2]));
    for (const rank of [1, 2]) assert.deepEqual(readJson(dir, `outcomes-${rank}.json`), outcomes);
  });

  test("log their waits, which are longer for those with no work", () => {
    for (const { seconds, wait_seconds, rank_wait_seconds: waits } of stepsOf("ranks with no work")) {
      assert.ok(waits.length === 3 && waits[0] > 0 && waits[1] > waits[0] && waits[2] <= seconds, `${waits}`);
      assert.ok(waits[0] < wait_seconds && wait_seconds < waits[1]);
    }
  });

  test("stop with another rank's failure", () => {
    assert.match(outcomes.reward, /^Error: The reward .* no licence.* \(on rank 1\)$/);
  });

  test("refuse, before anything is written, a rank whose job differs or cannot fit", () => {
    assert.match(outcomes.settings, /^InputError: Rank 1 has other settings than rank 0: seed was 0 and is now 1/);
    assert.match(outcomes.data, /^InputError: Rank 1 differs from rank 0 in its data/);
    assert.match(outcomes.memory, /^InputError: This job needs at least .* \(on rank 2\)$/);
    for (const name of ["settings", "data", "memory"]) assert.ok(!existsSync(join(dir, name)));
  });
});
