/**
 * Exports a run in every merged format, runs each in its own runtime, and prints the figures of docs/models.md:
 * `node scripts/measure-export.js RUN [PROBLEMS]`. It installs what the live tests and the benchmark do.
 */
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { VARIANT_NAMES, variantOf } from "#dist/export/formats.js";
import { evaluate, exportRun } from "#dist/index.js";
import { formatBytes, sum } from "#dist/support/numbers.js";
import { llamaServerPath } from "../bench/sides/llama-build.js";
import { largestError, rmsError } from "../test/helpers/compare.js";
import { readJson, scratchFolder } from "../test/helpers/scratch.js";
import {
  llamaCppLogProbs,
  transformersJs,
  transformersJsLogProbs,
  withLlamaCpp,
} from "../test/live/export-runtimes.js";
import { pythonPath } from "../test/live/setup.js";
import { python } from "../test/live/text-python.js";

/** The replies whose tokens are scored. */
const SCORED = 10;

const [run, count = 100] = process.argv.slice(2);
process.env.RL_TRAIN_PYTHON = pythonPath();
const {
  model: { base_model: base },
  data,
  prompt,
  seed,
  eval: evaluation,
} = readJson(run, "config.json");
const settings = {
  data,
  prompt,
  seed,
  eval: { ...evaluation, max_samples: Number(count) },
  precision: "fp32",
  threads: 1,
};

const exports = {};
for (const name of VARIANT_NAMES.filter((each) => each !== "gguf-lora"))
  exports[name] = await exportRun(run, { ...variantOf(name), out: scratchFolder() });
const {
  peft: { path: adapter },
  ...merged
} = exports;
const reference = await evaluate({ model: base, adapter }, settings);
const { chat } = await openModelFolder(merged.hf.path);
const examples = reference.samples.slice(0, SCORED).map(({ question, completion }) => ({
  prompt: chat.encodePrompt([{ role: "user", content: question }], { thinking: prompt.thinking }),
  tokens: chat.encodeReply(completion),
}));

function inPython(model, adapter) {
  return python(...examples.map(({ prompt, tokens }) => ["follow", model, adapter, prompt, tokens])).flatMap(
    ({ logProbs }) => logProbs,
  );
}

/** `answer` is given the user message alone, so the export must bring the system prompt itself. */
async function measure(score, answer) {
  const logProbs = [];
  for (const { prompt, tokens } of examples) logProbs.push(...(await score(prompt, tokens)));
  let queue;
  const reply = (messages, { maxNewTokens }) => {
    queue = Promise.resolve(queue).then(() => answer(messages.slice(-1), maxNewTokens));
    return queue.then((text) => ({ text, finishReason: "stop", tokenCount: null }));
  };
  return { logProbs, ...(await evaluate({ chatModel: { reply } }, settings)) };
}

const RUNTIMES = {
  hf: async (path) => ({ logProbs: inPython(path, null), ...(await evaluate({ model: path }, settings)) }),
  // conda-forge's build has no AVX code, and would take many times as long.
  gguf: (path) =>
    withLlamaCpp(
      path,
      (post) =>
        measure(
          (prompt, tokens) => llamaCppLogProbs(post, prompt, tokens, 100),
          async (messages, max_tokens) =>
            (await post("/v1/chat/completions", { messages, max_tokens, temperature: 0 })).choices[0].message.content,
        ),
      llamaServerPath(),
    ),
  async onnx(path) {
    const pipe = await transformersJs().pipeline("text-generation", path, {
      session_options: { intraOpNumThreads: 1 },
    });
    return measure(
      (prompt, tokens) => transformersJsLogProbs(pipe, prompt, tokens),
      async (messages, max_new_tokens) =>
        (await pipe(messages, { max_new_tokens, do_sample: false }))[0].generated_text.at(-1).content,
    ).finally(() => pipe.dispose());
  },
};

const expected = inPython(base, adapter);
function print(name, dir, { logProbs, summary, samples }) {
  const size =
    dir && formatBytes(sum(readdirSync(dir, { recursive: true }).map((file) => statSync(join(dir, file)).size)));
  const gaps = [rmsError, largestError].map((error) => error(logProbs, expected).toPrecision(2));
  const same = samples?.filter(({ completion }, i) => completion === reference.samples[i].completion).length;
  console.log(`| ${[name, size, ...gaps, summary?.correct, same].join(" | ")} |`);
}

console.log(`${expected.length} tokens, ${reference.summary.total} problems\n`);
console.log("| Model | Size | RMS gap | Largest gap | Right | Same replies |\n| --- | --- | --- | --- | --- | --- |");
print("Base", undefined, { logProbs: inPython(base, null) });
print("Base with the adapter", undefined, { logProbs: expected, ...reference });
for (const { format, dtype, path } of Object.values(merged))
  print(`\`${format}\`, ${dtype}`, path, await RUNTIMES[format](path));
