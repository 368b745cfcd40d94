/** What quantising a model costs in accuracy, on worked solutions, and what it does to speed. */
import { Command } from "commander";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { initialAdapter } from "#dist/engine/model/adapter.js";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { largest, mean, sum } from "#dist/support/numbers.js";
import { stopwatch } from "#dist/support/time.js";
import { loadProblems } from "#dist/tasks/load.js";
import { sftObjective } from "#dist/train/objectives.js";
import { Trainer } from "#dist/train/trainer.js";

const LORA = { rank: 16, alpha: 32, targets: PROJECTIONS };
const [ROWS, NEW_TOKENS] = [[1, 4, 8, 32], 24];

const options = new Command()
  .option("--model <model>", "a hub name or a folder", "HuggingFaceTB/SmolLM2-135M-Instruct")
  .option("--data <source>", "problems with worked solutions", "gsm8k")
  .option("--problems <n>", "how many of them are scored", Number, 32)
  .option("--device <device>", "cpu or cuda", "cpu")
  .option("--threads <n>", "CPU threads", Number)
  .parse()
  .opts();

const files = await openModelFolder(options.model);
const examples = (await loadProblems(options.data, "test", {})).slice(0, options.problems).map((problem) => ({
  prompt: files.chat.encodePrompt([{ role: "user", content: problem.question }], { thinking: false }),
  completion: files.chat.encodeReply(problem.solution),
}));
const lengthOf = ({ prompt, completion }) => prompt.length + completion.length;
const longest = largest(examples.map(lengthOf));
const training = { exampleTokens: longest, stepTokens: 4 * longest };
const workload = { lora: LORA, sequenceTokens: longest, replies: largest(ROWS), training };

/** Tokens a second, in the second of two tries. */
async function rateOf(tokens, work) {
  await work();
  const seconds = stopwatch();
  await work();
  return Math.round(tokens / seconds());
}

const table = {};
let exact;
for (const precision of ["bf16", "int8", "nf4"]) {
  const settings = deviceSettings.parse({ device: options.device, threads: options.threads, precision });
  const { device } = await openDevice(settings);
  const plan = planMemory(files.architecture, workload, device.info, settings);
  const engine = await Engine.load(device, { ...files, stopTokens: [] }, plan);
  const logProbs = (await engine.passes.score(examples, undefined, 1)).flatMap(({ logProbs }) => [...logProbs]);
  exact ??= logProbs;
  const gap = mean(logProbs.map((value, i) => Math.abs(value - exact[i])));
  const row = { MB: Math.round(plan.bytes.weights / 1e6), loss: -mean(logProbs).toFixed(3), gap: +gap.toFixed(3) };

  const adapter = await engine.adapter(initialAdapter(files.architecture, LORA, 0));
  const [sampler, trainer, batch] = [engine.sampler(adapter), new Trainer(engine, adapter), examples.slice(0, 4)];
  const reply = (_, i) => sampler.sample({ prompt: [0], maxNewTokens: NEW_TOKENS, temperature: 1, key: [i] });
  for (const length of ROWS)
    row[`decode ${length}`] = await rateOf(length * NEW_TOKENS, () => Promise.all(Array.from({ length }, reply)));
  row.train = await rateOf(sum(batch.map(lengthOf)), () => trainer.accumulate(batch, sftObjective));
  table[precision] = row;
  await device.close();
}
console.log(`${exact.length} tokens of ${examples.length} solutions. Speeds are tokens a second.`);
console.table(table);
