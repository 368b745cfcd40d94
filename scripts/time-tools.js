/**
 * What a slow tool adds to a GRPO step of 64 three-turn episodes. A tiny model is first taught to call the tool twice,
 * so that the model's own time hides next to none of the wait.
 */
import { train } from "#dist/index.js";
import { TOOL_LESSON } from "../test/helpers/episodes.js";
import { tinyRunConfig } from "../test/helpers/runs.js";
import { fileWith, readLines } from "../test/helpers/scratch.js";

const [STEPS, ROUNDS, SLOW_MS, ALLOWED_SECONDS] = [3, 3, 200, 1];

const toolThatTakes = (ms) =>
  fileWith(
    "tool.ts",
    `import { setTimeout } from "node:timers/promises";
import { z } from "zod";
export default { name: "t", description: "", parameters: z.object({}), run: () => ${ms ? `setTimeout(${ms}, "more")` : '"more"'} };`,
  );

const { sft } = await train(tinyRunConfig({ ...TOOL_LESSON, tools: [toolThatTakes(0)] }), { stages: ["sft"] });

async function stepSeconds(ms) {
  const config = tinyRunConfig({
    ...TOOL_LESSON,
    model: { adapter: sft.adapter },
    tools: [toolThatTakes(ms)],
    grpo: { ...TOOL_LESSON.grpo, max_steps: STEPS, batch_size: 8, num_generations: 8, temperature: 0.01 },
  });
  await train(config, { stages: ["grpo"] });
  return readLines(config.output_dir, "metrics.jsonl").map(({ seconds, mean_turns }) => {
    if (mean_turns !== 3) throw new Error(`Episodes took ${mean_turns} turns on average, and not 3.`);
    return seconds;
  });
}

const [instant, slow] = [[], []];
for (let round = 0; round < ROUNDS; round++) {
  instant.push(...(await stepSeconds(0)));
  slow.push(...(await stepSeconds(SLOW_MS)));
}
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const added = median(slow) - median(instant);
console.log(
  `Median of ${slow.length} steps: ${median(instant).toFixed(2)} s with an instant tool, ` +
    `${median(slow).toFixed(2)} s with one of ${SLOW_MS} ms. That adds ${added.toFixed(2)} s, of ${ALLOWED_SECONDS} s allowed.`,
);
process.exitCode = added <= ALLOWED_SECONDS ? 0 : 1;
