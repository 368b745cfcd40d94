/** The limit on an example of SFT or DPO: the config's, or else what the model and the memory allow. */
import { withDevice } from "../chat/setup.js";
import { InputError } from "../support/errors.js";
import { checkpointSteps } from "./folder/checkpoints.js";
import { checkpointsDir } from "./folder/kept-adapter.js";
import { readResults } from "./folder/results.js";
import { type PlannedJob, planJob } from "./planning/memory.js";
import type { Limit, SftJob } from "./sft-examples.js";

type LimitedStage = "sft" | "dpo";

/** Memory never lowers the limit below this. A job that cannot hold so much is refused by its plan. */
const LEAST_LIMIT = 1024;

/** The longest example that can be trained: `longest`, or else a power of two, so that it does not follow every byte. */
function fittingTokens({ config }: SftJob, longest: number, jobAt: (tokens: number) => PlannedJob) {
  return withDevice(config, {}, async ({ info }) => {
    const fits = (tokens: number) => {
      try {
        return Boolean(planJob(jobAt(tokens), info));
      } catch (error) {
        if (error instanceof InputError) return false;
        throw error;
      }
    };
    if (fits(longest)) return longest;
    let tokens = LEAST_LIMIT;
    while (2 * tokens < longest && fits(2 * tokens)) tokens *= 2;
    return tokens;
  });
}

/** The limit of the run in `dir`, once the stage has trained with it. */
async function limitBegunWith(dir: string, stage: LimitedStage): Promise<number | undefined> {
  const results = await readResults(dir).catch(() => undefined);
  const hasBegun = results && (results.stages[stage] || checkpointSteps(checkpointsDir(dir, stage)).length > 0);
  return hasBegun ? results.data?.[`${stage}_max_length`] : undefined;
}

/**
 * The examples within the limit, which goes into the data's report. A run keeps the limit that it began with, as other
 * examples would change its batches. `jobAt` gives the job as it is if its longest example has so many tokens.
 */
export async function limitedExamples<T extends { longest: number; notes: string[] }>(
  job: SftJob,
  stage: LimitedStage,
  within: (limit: Limit) => T,
  jobAt: (tokens: number) => PlannedJob,
): Promise<T> {
  const { config, data, prompts } = job;
  const { max_length } = config[stage];
  const { maxPositions } = prompts.files.architecture;
  const ofMemory = (tokens: number): Limit => ({
    tokens,
    cause: "the most that the memory holds",
    cure: "The memory holds no more: raise memory_budget, or use a smaller model or precision.",
  });
  let limit: Limit = { tokens: maxPositions, cause: "the model's context", cure: "The model's context holds no more." };
  if (max_length !== null && max_length < maxPositions)
    limit = { tokens: max_length, cause: `${stage}.max_length`, cure: `Raise ${stage}.max_length.` };
  const earlier = max_length ?? (await limitBegunWith(config.output_dir, stage));
  if (earlier !== undefined && earlier < limit.tokens) limit = ofMemory(earlier);

  let examples = within(limit);
  if (earlier === undefined && examples.longest > LEAST_LIMIT) {
    const tokens = await fittingTokens(job, examples.longest, jobAt);
    if (tokens < examples.longest) {
      limit = ofMemory(tokens);
      examples = within(limit);
    }
  }
  data.report.notes.push(...examples.notes);
  data.report[`${stage}_max_length`] = limit.tokens;
  return examples;
}
