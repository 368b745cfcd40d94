/** Times one greedy sequence in Transformers.js, from token ids to token ids, and writes `result.json`. */
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const { prefix, model: dir, prompt, length, threads } = JSON.parse(readFileSync("job.json", "utf8"));
const { AutoModelForCausalLM, Tensor } = createRequire(join(prefix, "package.json"))("@huggingface/transformers");

const model = await AutoModelForCausalLM.from_pretrained(dir, {
  local_files_only: true,
  device: "cpu",
  // This names the file, model.onnx, whatever type that holds.
  dtype: "fp32",
  session_options: { intraOpNumThreads: threads, interOpNumThreads: 1 },
});

const rowOf = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);

async function generate(ids, count) {
  const inputs = { input_ids: rowOf(ids), attention_mask: rowOf(ids.map(() => 1)) };
  const output = await model.generate({ ...inputs, max_new_tokens: count, do_sample: false, eos_token_id: -1 });
  return Array.from(output.data, Number).slice(ids.length);
}

// Keeps the runtime's one-off set-up out of the time.
await generate(prompt.slice(0, 4), 2);
const start = performance.now();
const ids = await generate(prompt, length);
const seconds = (performance.now() - start) / 1000;
writeFileSync("result.json", JSON.stringify({ seconds, lengths: [[ids.length]], ids }));
