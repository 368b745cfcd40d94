import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, existsSync, truncateSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, test } from "node:test";
import { hasNvidiaDriver } from "#dist/engine/device/open.js";
import { cli, tinyProject } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

const configIn = (dir) => ["--config", join(dir, "job.json")];
const hasGpu = await hasNvidiaDriver();

/** A loopback port that was ours a moment ago, and on which nothing listens now. */
async function closedPort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

describe("rl-train --config", { concurrency: 2 }, () => {
  const devices = process.env.RL_TRAIN_TEST_GPU === "1" ? ["cpu", "cuda"] : ["cpu"];
  for (const device of devices) {
    test(`runs all six stages on ${device}, with results on standard output and plain progress on standard error`, async () => {
      const dir = tinyProject({ device });
      const { code, stdout, stderr } = await cli([...configIn(dir), "--set", "grpo.max_steps=2", "--set", "eval.k=2"]);
      assert.equal(code, 0, stderr);
      assert.match(
        stdout,
        /^model +accuracy +95% interval +accuracy@2.*\nbase .*\nSFT .*\nGRPO .*\n\nWarning: The SFT model's accuracy/,
      );
      assert.match(stdout, /Exported the GRPO model \(step 2\).*\nTime: /);
      assert.match(stderr, /Device: .*\n(.*\n)*GRPO step 2\/2: reward/);
      assert.doesNotMatch(stderr, /[^\P{Cc}\n]/u);
      assert.deepEqual(Object.keys(readJson(dir, "run", "results.json").test.grpo.reward_terms), ["accuracy", "size"]);
    });
  }

  test("--stages runs only those", async () => {
    const dir = tinyProject();
    assert.equal((await cli([...configIn(dir), "--stages", "grpo, prepare"])).code, 0);
    assert.deepEqual(Object.keys(readJson(dir, "run", "results.json").stages), ["prepare", "grpo"]);
  });

  test("--dry-run shows the trained tokens, the rewards, the parameters and the memory, and writes nothing", async () => {
    const dir = tinyProject();
    const { code, stdout } = await cli([...configIn(dir), "--dry-run"]);
    assert.equal(code, 0);
    assert.match(stdout, /assistant\n<think><\/think>⟦Step 1: \d+ \+ 2 = \d+\nFinal Answer: \d+<\|im_end\|>⟧/);
    assert.match(stdout, /accuracy +1\.000/);
    // Two layers at rank 4: q and o are 64 + 64, k and v 64 + 32, and the MLP's three 64 + 128.
    assert.match(stdout, /Trainable parameters: 8,192\n/);
    assert.match(stdout, /total: [\d.]+ MiB of a budget of/);
    assert.ok(!existsSync(join(dir, "run")));
  });

  const faults = {
    "a bad key": () => ({ args: ["--set", "grpo.kl=1"], cause: /unknown key "grpo\.kl"/ }),
    "an unknown stage": () => ({ args: ["--stages", "train"], cause: /no stage "train"/ }),
    "an unknown option": () => ({ args: ["--dryrun"], cause: /unknown option/ }),
    "an unknown command": () => ({ args: ["trian"], cause: /no command "trian"/ }),
    "a missing model": () => ({ args: ["--set", "model.base_model=./gone"], cause: /no model folder/ }),
    "too small a budget": () => ({ args: ["--set", "memory_budget=0.001"], cause: /needs at least/ }),
    "too long a reply": () => ({ args: ["--set", "grpo.max_new_tokens=5000"], cause: /train\.jsonl.*room for 2048/ }),
    "a missing reward": () => ({ args: ["--set", "rewards.1.module=gone.ts"], cause: /gone\.ts/ }),
    "an unreachable hub": async () => ({
      args: ["--set", "model.base_model=some/model"],
      env: {
        HF_ENDPOINT: `http://127.0.0.1:${await closedPort()}`,
        HF_HUB_CACHE: scratchFolder(),
        HF_HUB_OFFLINE: "0",
      },
      cause: /127\.0\.0\.1/,
    }),
    "truncated weights": async () => {
      const model = await writeTinyChatModel(scratchFolder());
      truncateSync(join(model, "model.safetensors"), 50_000);
      return { args: ["--set", `model.base_model=${model}`], cause: /model\.safetensors/ };
    },
    "a malformed data line": (dir) => {
      appendFileSync(join(dir, "train.jsonl"), '{"question": "1 + 1?", \n');
      return { args: [], cause: /train\.jsonl line 21/ };
    },
    ...(!hasGpu && { "no GPU": () => ({ args: ["--device", "cuda"], cause: /no GPU can be used: ./ }) }),
  };
  for (const [name, arrange] of Object.entries(faults)) {
    test(`${name} gets a one-line cause and exit code 2, before any training`, async () => {
      const dir = tinyProject();
      const { args, env, cause } = await arrange(dir);
      const { code, stdout, stderr } = await cli([...configIn(dir), ...args], { env });
      const [error, ...rest] = stderr
        .trimEnd()
        .split("\n")
        .filter((line) => !/^(Device:|Compiling|\(Did you mean)/.test(line));
      assert.deepEqual([code, stdout, rest], [2, "", []], stderr);
      assert.match(error, cause);
      assert.ok(!existsSync(join(dir, "run")));
    });
  }
});
