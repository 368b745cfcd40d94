/** The steps that check results. They run the project's own tests on the device. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { OPS } from "../../test/engine/device/table.js";
import { findCudaTool } from "./prepare.js";
import { failed, met, sanitizerVerdict, skipped, testsVerdict } from "./verdicts.js";

const OP_TABLE = ["test/engine/device/ops.test.js", "test/engine/emulator/paths.test.js"];
const RECORDED = ["test/engine/parity/recorded.test.js"];
const ENGINE = [
  "engine/device/device",
  "engine/device/refusals",
  "engine/device/repeatable",
  "engine/sampling/sampler",
  "train/trainer",
  "engine/emulator/fusion",
];
/** The part of a mangled name that marks our namespace. */
const OUR_KERNELS = "kns=2rl3gpu";

/** A process for each op, because one bad access spoils everything that follows it in a CUDA context. */
function opTable(processes, wrapper) {
  return Object.keys(OPS).map((op) => processes.tests(OP_TABLE, { pattern: `^${op} `, wrapper }));
}

/** Names every op that went wrong, as the verdict has room for only the first one's reason. */
function withOps(verdictOf, results) {
  const verdict = verdictOf(results);
  const wrong = Object.keys(OPS).filter((_, i) => verdictOf([results[i]]).status === "failed");
  return wrong.length > 0
    ? failed(`in ${wrong.length > 6 ? `${wrong.length} ops` : wrong}: ${verdict.detail}`)
    : verdict;
}

function sanitizerStep(tool, options, checks, more = () => []) {
  return {
    name: tool,
    checks,
    needs: ["open"],
    seconds: 100,
    isForGpu: true,
    async run(_, processes) {
      const program = findCudaTool("compute-sanitizer");
      if (!program) return checks.map(() => skipped("compute-sanitizer was not found"));
      const wrapper = [program, `--tool=${tool}`, "--print-limit=10", "--error-exitcode=9", ...options];
      const others = more(processes, wrapper);
      const table = await Promise.all(opTable(processes, wrapper));
      return [withOps(sanitizerVerdict, table), ...(await Promise.all(others)).map((run) => sanitizerVerdict([run]))];
    },
  };
}

function testStep(name, check, files) {
  const run = async (_, processes) => [testsVerdict(await Promise.all(files.map((file) => processes.tests([file]))))];
  return { name, checks: [check], needs: ["open"], seconds: 100, run };
}

async function record({ python, device, work, model }, processes) {
  const dir = join(work, "recording");
  rmSync(dir, { recursive: true, force: true });
  await processes.run([python, "test/engine/parity/record_model.py", model, dir, "--device", device]);
  return [met(`on ${device}, in fp32 and bf16`)];
}

async function parity({ work }, processes) {
  const result = await processes.tests(["bench/offline/parity.js"], { env: { RECORDING: join(work, "recording") } });
  return [/^log-prob/, /gradient$/].map((pattern) => {
    const tests = result.tests.filter(({ name }) => pattern.test(name));
    const ratios = tests.flatMap(({ notes }) => notes);
    // A test that got as far as its comparison has noted its ratio.
    if (tests.length === 0 || ratios.length < tests.length) return testsVerdict([result]);
    return (tests.some(({ error }) => error) ? failed : met)(ratios.join("; "));
  });
}

export const RIGHT = [
  {
    name: "self-test",
    checks: ["the self-test, with every shortcut"],
    needs: ["open"],
    seconds: 60,
    isForGpu: true,
    run: (_, processes) => processes.json([process.execPath, "bench/offline/self-test.js"]),
  },
  { name: "record", checks: ["PyTorch's results"], needs: ["peers", "models"], seconds: 90, run: record },
  {
    name: "runs",
    checks: ["six stages by CLI", "two runs, same bytes", "killed and resumed, same bytes", "sampler gap under 0.01"],
    needs: ["open", "models"],
    seconds: 110,
    run: ({ device, model }, processes) => processes.json([process.execPath, "bench/offline/runs.js", device, model]),
  },
  {
    name: "parity",
    checks: ["log-probabilities within 1.5×", "LoRA gradients within 1.5×"],
    needs: ["open", "record"],
    seconds: 60,
    run: parity,
  },
  {
    name: "ops",
    checks: ["the op table"],
    needs: ["open"],
    seconds: 100,
    run: async (_, processes) => [withOps(testsVerdict, await Promise.all(opTable(processes)))],
  },
  testStep("learning", "GRPO raises the reward", ["test/train/learning.test.js"]),
  testStep("engine", "tiny models, with TRL's loss", [...RECORDED, ...ENGINE.map((name) => `test/${name}.test.js`)]),
  sanitizerStep("memcheck", [], ["the op table", "tiny models"], (processes, wrapper) => [
    processes.tests(RECORDED, { wrapper }),
  ]),
  // cuBLASLt's kernels are not ours to mend, and would take most of the time.
  sanitizerStep("racecheck", ["--kernel-name", OUR_KERNELS], ["the op table"]),
];
