import assert from "node:assert/strict";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readConfigs } from "#dist/engine/model/files/open.js";
import { writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { evaluate, train } from "#dist/index.js";
import { randomAdapter } from "../helpers/engine.js";
import { inputError } from "../helpers/refusals.js";
import { lengthReward, outcomeOf, sumRows, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

/** 16 training problems, so an epoch is four steps in both stages. */
const configOf = (changes = {}) =>
  tinyRunConfig({
    ...changes,
    sft: { max_steps: 9, eval_steps: 3, logging_steps: 1, ...changes.sft },
    grpo: { max_steps: 6, batch_size: 4, ...changes.grpo },
  });

/** Runs until a message matches, as a signal would stop it. */
async function interrupt(config, pattern, options) {
  const stop = new AbortController();
  const info = (message) => pattern.test(message) && stop.abort(new Error("stopped"));
  await assert.rejects(train(config, { resume: true, signal: stop.signal, observer: { info }, ...options }), /stopped/);
}

async function resume(config, options) {
  const messages = [];
  const note = (message) => messages.push(message);
  const results = await train(config, { resume: true, observer: { info: note, warn: note }, ...options });
  return { results, log: messages.join("\n") };
}

async function uninterrupted(changes) {
  const config = configOf(changes);
  await train(config);
  return outcomeOf(config.output_dir);
}
const expected = await uninterrupted();

for (const stage of ["SFT", "GRPO"]) {
  for (const step of [3, 4, 5]) {
    test(`${stage} stopped after step ${step}, where an epoch is 4, resumes to the same bytes on other threads`, async () => {
      const config = configOf({ threads: 2 });
      await interrupt(config, new RegExp(`^${stage} step ${step}/`));
      const { log } = await resume({ ...config, threads: 1 });
      assert.match(log, new RegExp(`Resuming ${stage} after step ${step}\\.`));
      assert.doesNotMatch(log, /within rounding|Stage prepare/);
      assert.deepEqual(outcomeOf(config.output_dir), expected);
    });
  }
}

for (const [family, config] of Object.entries({
  lfm2: { full_attn_idxs: [1], block_multiple_of: 16 },
  qwen3_5_text: {
    full_attention_interval: 2,
    partial_rotary_factor: 1,
    linear_num_key_heads: 1,
    linear_num_value_heads: 2,
    linear_key_head_dim: 16,
    linear_value_head_dim: 16,
  },
})) {
  test(`a run of ${family}, which has recurrent layers, resumes to the same bytes with no sampler gap`, async () => {
    const base_model = await writeTinyChatModel(scratchFolder(), { family, config });
    const changes = { model: { base_model }, sft: { max_steps: 1 }, grpo: { max_steps: 3, keep_activations: false } };
    const stopped = configOf(changes);
    await interrupt(stopped, /^GRPO step 2\//);
    await resume(stopped);
    const outcome = outcomeOf(stopped.output_dir);
    assert.deepEqual(outcome, await uninterrupted(changes));
    assert.deepEqual(
      outcome.metrics.flatMap(({ sampler_gap }) => sampler_gap ?? []),
      [0, 0, 0],
    );
  });
}

test("a Gemma 4 run, from an adapter that leaves a layer out, resumes to the same bytes", async () => {
  const config = {
    layer_types: ["sliding_attention", "full_attention", "full_attention"],
    sliding_window: 8,
    global_head_dim: 32,
    num_kv_shared_layers: 1,
    hidden_size_per_layer_input: 8,
    vocab_size_per_layer_input: 272,
    final_logit_softcapping: 5,
  };
  const base_model = await writeTinyChatModel(scratchFolder(), { family: "gemma4_text", layers: 3, config });
  const { architecture } = await readConfigs(base_model);
  const lora = { rank: 2, alpha: 4, targets: ["q_proj", "v_proj"], excluded: ["model.layers.1.self_attn.q_proj"] };
  const adapter = scratchFolder();
  await writePeftAdapter(adapter, randomAdapter(architecture, 1, lora), { architecture, baseModel: base_model });
  const changes = { model: { base_model, adapter }, sft: { max_steps: 2 }, grpo: { max_steps: 3 } };
  const stopped = configOf(changes);
  await interrupt(stopped, /^GRPO step 2\//);
  await resume(stopped);
  assert.deepEqual(outcomeOf(stopped.output_dir), await uninterrupted(changes));
});

test("a run that stored the seven usual targets goes on under the default", async () => {
  const config = configOf({ lora: { target_modules: [...PROJECTIONS] } });
  await interrupt(config, /^SFT step 3\//);
  await resume({ ...config, lora: { rank: 4 } });
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("a stop between a batch's updates goes back to the start of that batch", async () => {
  const changes = { grpo: { updates_per_batch: 3, max_steps: 9 } };
  const config = configOf(changes);
  await interrupt(config, /^GRPO step 5\//);
  assert.match((await resume(config)).log, /Resuming GRPO after step 3\./);
  assert.deepEqual(outcomeOf(config.output_dir), await uninterrupted(changes));
});

test("an evaluation goes on from the problems that it had finished", async () => {
  let calls = 0;
  const counting = (input) => {
    calls++;
    return lengthReward(input);
  };
  const config = configOf({ rewards: [{ type: "accuracy" }, { module: counting, name: "lengthReward" }] });
  const progress = ({ done }) => {
    if (done === 4) throw new Error("stopped");
  };
  await assert.rejects(train(config, { stages: ["eval-sft"], observer: { progress } }), /stopped/);
  const journal = join(config.output_dir, "checkpoints", "eval-base.jsonl");
  const kept = readFileSync(journal, "utf8").split("\n").slice(0, 5);
  writeFileSync(journal, `${kept.join("\n")}\n{"id": "torn`);
  calls = 0;
  await resume(config, { stages: ["eval-sft"] });
  assert.equal(calls, 2);
  assert.equal(
    readFileSync(join(config.output_dir, "eval/base/samples.jsonl"), "utf8"),
    expected["eval/base/samples.jsonl"],
  );
});

test("a finished run is left as it is", async () => {
  const config = configOf();
  const { results } = await resume(config);
  const again = await resume(config);
  assert.doesNotMatch(again.log, /Stage/);
  assert.deepEqual(again.results, JSON.parse(JSON.stringify(results)));
});

test("the reference adapter comes from the checkpoint", async () => {
  const config = configOf();
  await interrupt(config, /^GRPO step 2\//);
  const other = configOf({ seed: 7 });
  const { sft } = await train(other, { stages: ["sft"] });
  const file = "adapter_model.safetensors";
  writeFileSync(join(config.output_dir, "sft", file), readFileSync(join(sft.adapter, file)));
  await resume(config, { stages: ["sft", "grpo"] });
  assert.deepEqual(
    readLines(config.output_dir, "metrics.jsonl").map(({ seconds, ...line }) => line),
    expected.metrics,
  );
});

const DAMAGE = {
  "a flipped bit": (dir) => {
    const bytes = readFileSync(join(dir, "mean", "adapter_model.safetensors"));
    bytes[bytes.length - 9] ^= 1;
    writeFileSync(join(dir, "mean", "adapter_model.safetensors"), bytes);
  },
  "a truncated adapter": (dir) => truncateSync(join(dir, "adapter_model.safetensors"), 100),
  "a lost reference": (dir) => rmSync(join(dir, "reference"), { recursive: true }),
  "an empty manifest": (dir) => writeFileSync(join(dir, "checkpoint.json"), ""),
  "an altered position": (dir) => {
    const manifest = readJson(dir, "checkpoint.json");
    writeFileSync(
      join(dir, "checkpoint.json"),
      JSON.stringify({ ...manifest, position: { ...manifest.position, updates: 1 } }),
    );
  },
};
for (const [name, damage] of Object.entries(DAMAGE)) {
  test(`a checkpoint with ${name} is named, and the one before it used`, async () => {
    const config = configOf({ grpo: { save_steps: 1 } });
    await interrupt(config, /^GRPO step 5\//);
    const dir = join(config.output_dir, "checkpoints", "grpo");
    assert.deepEqual(readdirSync(dir), ["step-3", "step-4", "step-5"]);
    damage(join(dir, "step-5"));
    assert.match((await resume(config)).log, /step-5 is damaged.*\nResuming GRPO after step 4\./);
    assert.deepEqual(outcomeOf(config.output_dir), expected);
  });
}

test("a checkpoint from a newer release is refused, not passed over", async () => {
  const config = configOf();
  await interrupt(config, /^SFT step 2\//);
  writeFileSync(join(config.output_dir, "checkpoints/sft/step-2/checkpoint.json"), '{ "format_version": 2 }');
  await assert.rejects(resume(config), inputError(/format version 2.*newer rl-train/));
});

test("checkpoints are also written by time, and on request", async () => {
  const steps = (config) => readdirSync(join(config.output_dir, "checkpoints", "sft"));
  const timed = configOf({ sft: { save_steps: null, save_minutes: 1e-9 } });
  await train(timed, { stages: ["sft"] });
  assert.deepEqual(steps(timed), ["step-7", "step-8", "step-9"]);
  const [asked, saveRequests] = [configOf(), new EventTarget()];
  const info = (message) => message.startsWith("SFT step 2/") && saveRequests.dispatchEvent(new Event("save"));
  await train(asked, { stages: ["sft"], saveRequests, observer: { info } });
  assert.deepEqual(steps(asked), ["step-2", "step-9"]);
});

test("what alters the result is refused with the difference, and what does not is allowed", async () => {
  const config = configOf();
  await interrupt(config, /^GRPO step 3\//);
  const refusal = (changes, pattern) =>
    assert.rejects(resume({ ...configOf(changes), output_dir: config.output_dir }), inputError(pattern));
  await assert.rejects(train(config), inputError(/goes on with resume: true/));
  await refusal({ grpo: { learning_rate: 0.5 } }, /grpo\.learning_rate was 0\.01 and is now 0\.5/);
  await refusal({ precision: "fp32" }, /precision was "bf16"/);
  await refusal({ rewards: [...config.rewards, { type: "closeness" }] }, /rewards\.2 was absent and is now/);
  await refusal({ data: { train: sumRows(21) } }, /the data changed/);
  await refusal({ grpo: { max_steps: 5 } }, /is to take 6 steps of grpo/);
  await refusal({ sft: { max_steps: 12 } }, /has begun grpo from 9 steps of sft/);
  await resume({ ...configOf({ grpo: { logging_steps: 5, save_steps: 2 } }), output_dir: config.output_dir });
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("a finished run can train for longer, as if it had been that long from the start", async () => {
  const config = configOf({ grpo: { max_steps: 4 } });
  await train(config);
  await resume({ ...configOf(), output_dir: config.output_dir });
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("training on keeps a user's files beside the adapter, and touches nothing behind a link", async () => {
  const [config, elsewhere] = [configOf({ grpo: { max_steps: 4 } }), scratchFolder()];
  await train(config);
  const kept = [join(config.output_dir, "grpo", "notes.txt"), join(elsewhere, ".draft.0123abcd.partial")];
  for (const path of kept) writeFileSync(path, "mine");
  symlinkSync(elsewhere, join(config.output_dir, "linked"));
  const weights = () => readFileSync(join(config.output_dir, "grpo", "adapter_model.safetensors"));
  const before = weights();
  await resume({ ...configOf(), output_dir: config.output_dir });
  assert.ok(!weights().equals(before));
  for (const path of kept) assert.equal(readFileSync(path, "utf8"), "mine");
});

test("a smaller memory budget resumes within rounding, and says so; a larger one keeps the plan", async () => {
  const config = configOf({ memory_budget: 0.0247, threads: 1, precision: "fp32" });
  const roomy = { ...config, memory_budget: 1 };
  await interrupt(config, /^SFT step 2\//);
  const { plan } = readJson(config.output_dir, "results.json");
  assert.deepEqual((await resume(roomy)).results.plan, plan);

  const other = { ...roomy, output_dir: scratchFolder() };
  await interrupt(other, /^SFT step 2\//);
  assert.match((await resume({ ...other, memory_budget: config.memory_budget })).log, /within rounding/);
  const lastLoss = ({ output_dir }) => readLines(output_dir, "metrics.jsonl")[8].loss;
  // Nine steps of fp32 sums in another order.
  assert.ok(Math.abs(lastLoss(other) - lastLoss(config)) < 1e-4);
});

test("stages that do not train neither warn of another memory plan nor lose the run's", async () => {
  const config = configOf();
  await train(config, { stages: ["prepare"] });
  const { plan } = (await resume(config, { stages: ["sft", "eval-sft", "grpo"] })).results;
  const { results } = await resume(config, { stages: ["export"] });
  assert.doesNotMatch(results.warnings.join("\n"), /within rounding/);
  assert.deepEqual([results.plan, Object.keys(plan)], [plan, ["rows", "pages", "tokens", "recompute"]]);
});

test("a reward that keeps failing stops the run with its last step saved", async () => {
  let isBroken = false;
  const reward = (input) => (isBroken ? Number.NaN : lengthReward(input));
  const config = configOf({
    rewards: [{ type: "accuracy" }, { module: reward, name: "lengthReward", max_failures: 0 }],
  });
  const info = (message) => {
    isBroken ||= message.startsWith("GRPO step 3/");
  };
  await assert.rejects(train(config, { observer: { info } }), /lengthReward/);
  isBroken = false;
  assert.match((await resume(config)).log, /Resuming GRPO after step 3\./);
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("a new run can start from any PEFT adapter, which is then its base and its reference", async () => {
  const { sft } = await train(configOf({ lora: { rank: 2, target_modules: ["q_proj", "up_proj"] } }), {
    stages: ["sft"],
  });
  const config = configOf({ model: { adapter: sft.adapter } });
  const { grpo } = await train(config, { stages: ["eval-sft", "grpo"] });
  const { samples } = await evaluate({ model: tinyModelFolder, adapter: sft.adapter }, config);
  assert.deepEqual(readLines(config.output_dir, "eval/base/samples.jsonl"), samples);
  assert.deepEqual(
    [readLines(config.output_dir, "metrics.jsonl")[0].kl, readJson(grpo.adapter, "adapter_config.json").r],
    [0, 2],
  );
});

test("a finished run whose checkpoints are gone cannot train for longer, and is left whole", async () => {
  const config = configOf();
  await train(config);
  rmSync(join(config.output_dir, "checkpoints"), { recursive: true });
  await assert.rejects(
    resume({ ...config, grpo: { ...config.grpo, max_steps: 8 } }),
    inputError(/no checkpoint of grpo/),
  );
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("a job that starts while the old one is still saving takes over from it", async () => {
  const [config, stop] = [configOf(), new AbortController()];
  let next;
  const info = (message) => {
    if (!message.startsWith("GRPO step 2/")) return;
    next = resume(config);
    stop.abort(new Error("stopped"));
  };
  await assert.rejects(train(config, { signal: stop.signal, observer: { info } }), /stopped/);
  assert.match((await next).log, /Resuming GRPO after step 2\./);
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("a lock that another machine left is taken over once it is stale", async () => {
  const config = configOf();
  const lock = join(config.output_dir, ".lock");
  mkdirSync(lock, { recursive: true });
  writeFileSync(`${lock}-owner`, `another-machine\n${process.pid}\n`);
  utimesSync(lock, new Date(), new Date(Date.now() - 9000));
  await resume(config);
  assert.deepEqual(outcomeOf(config.output_dir), expected);
});

test("a run that loses its lock stops, and writes no more", async () => {
  const config = configOf({ grpo: { max_steps: 1e6, save_steps: null, eval_steps: null } });
  const info = (message) =>
    message.startsWith("GRPO step 1/") && rmSync(join(config.output_dir, ".lock"), { recursive: true });
  await assert.rejects(train(config, { stages: ["grpo"], observer: { info } }), /lock .* was removed/);
  assert.ok(!readdirSync(config.output_dir).includes("checkpoints"));
});
