/** Checks a config as a run would, and shows what the run would do. It trains nothing, and writes no run folder. */

import { withDevice } from "../../chat/setup.js";
import type { Problem, Side } from "../../data/problem.js";
import type { DataReport } from "../../data/report.js";
import { trainableParameters } from "../../engine/model/adapter.js";
import { type Example, trainedTokens } from "../../engine/model/micro-batches.js";
import { proveCard } from "../../engine/self-test/self-test.js";
import type { ChatFormat } from "../../engine/text/chat-format.js";
import type { ToolSpec } from "../../engine/text/message.js";
import type { ToolFormat } from "../../engine/text/tool-format.js";
import type { Score } from "../../scoring/scorer.js";
import { InputError } from "../../support/errors.js";
import { sum } from "../../support/numbers.js";
import type { Observer } from "../../support/observer.js";
import type { TaskChoice } from "../../tasks/kinds.js";
import { Lessons } from "../../tasks/lessons.js";
import type { ConfigInput } from "../config/config.js";
import { parseConfig } from "../config/file.js";
import { describeTaken, openEarlierRun } from "../folder/earlier-run.js";
import { fingerprintsOf } from "../folder/fingerprints.js";
import { parseStages } from "../folder/results.js";
import { continuing, RunFolder } from "../folder/run-folder.js";
import { requireTraining, type TrainingJob, withJob } from "../job.js";
import { checkMonitoring } from "../monitoring/monitor.js";
import type { TrainOptions } from "../options.js";
import { peakBytes, secondsOfJob, type TimeEstimate } from "./forecast.js";
import { type JobPlan, planJob } from "./memory.js";
import { Probe } from "./probe.js";

export interface DryRun {
  device: string;
  task: TaskChoice;
  data: DataReport;
  /** The first training problem as the model sees it. SFT trains no token of the prompt. A completion that it will sample is null. */
  example: {
    prompt: string;
    promptTokens: number;
    completion: string | null;
    completionTokens: number;
    /**
     * The completion in stretches. In a conversation, those between the assistant's turns are not trained. One that
     * `startsOver` is the whole prompt of a later turn, where the template rewrites the turns before it.
     */
    parts: { text: string; isTrained: boolean; startsOver?: true }[];
  };
  /** The first training pair as the model sees it, if DPO is among the stages. */
  pair?: { prompt: string } & Record<Side, DryRun["example"]["parts"]>;
  /** The training problems' tools, if they have any, and whether the chat template or our plain format presents them. */
  tools?: { format: ToolFormat["kind"]; offered: ToolSpec[] };
  /** What the first problems' reference solutions, or else their bare answers, earn in training. */
  referenceRewards: ({ id: string } & Omit<Score, "grade">)[];
  trainableParameters: number;
  steps: TrainingJob["steps"];
  /** The name of the teacher, if the config learns from one. */
  teacher?: string;
  memory: JobPlan;
  /** The most memory that the run will hold: of the GPU, or else the whole process's. */
  peakBytes: number;
  /** A rough estimate. */
  seconds: TimeEstimate;
}

const SCORED_PROBLEMS = 20;
/** How far a row with several turns is looked for, which shows more than one with a single reply. */
const SEARCHED_ROWS = 1000;

/** The stretches of an example's completion that are trained, and those between them. */
function partsOf({ completion, mask }: Example, chat: ChatFormat): DryRun["example"]["parts"] {
  const isTrained = (i: number) => mask?.[i] ?? true;
  const starts = [...completion.keys()].filter((i) => i === 0 || isTrained(i) !== isTrained(i - 1));
  return starts.map((start, i) => ({
    text: chat.spell(completion.slice(start, starts[i + 1])),
    isTrained: isTrained(start),
  }));
}

async function exampleOf({ config, data, task, files: { chat }, prompts }: TrainingJob): Promise<DryRun["example"]> {
  const lessons = new Lessons(prompts, config.sft.train_on);
  const rows = (data.taught ?? data).train;
  const turnsIn = (row: Problem) => lessons.shownBy(row).flatMap(({ turns }) => turns).length;
  const problem =
    rows.slice(0, SEARCHED_ROWS).find((row) => turnsIn(row) > 1) ??
    rows.find((row) => row.solution !== null) ??
    rows[0]!;
  const examples = config.sft.source !== "data" || turnsIn(problem) === 0 ? [] : lessons.examplesOf(problem);
  const [example, ...later] = examples;
  if (!example) {
    const opening = (await task.agent?.opening(problem, [config.seed, "dry run"])) ?? task.agent?.specimen;
    const messages = opening?.messages ?? task.messages(problem);
    const options = { ...prompts.optionsOf(problem), ...(opening && { tools: opening.tools }) };
    const [prompt, promptTokens] = [chat.renderPrompt(messages, options), chat.encodePrompt(messages, options).length];
    return { prompt, promptTokens, completion: null, completionTokens: 0, parts: [] };
  }
  const parts = [
    ...partsOf(example, chat),
    ...later.flatMap((each) => [
      { text: chat.spell(each.prompt), isTrained: false, startsOver: true } as const,
      ...partsOf(each, chat),
    ]),
  ];
  return {
    prompt: chat.spell(example.prompt),
    promptTokens: example.prompt.length,
    completion: parts.map(({ text }) => text).join(""),
    completionTokens: sum(examples.map(trainedTokens)),
    parts,
  };
}

function pairOf({ dpo, files: { chat } }: TrainingJob): DryRun["pair"] {
  const first = dpo.train[0]?.example();
  return (
    first && { prompt: chat.spell(first.prompt), chosen: partsOf(first, chat), rejected: partsOf(first.more[0], chat) }
  );
}

function toolsOf({ data, task, files, prompts }: TrainingJob): DryRun["tools"] {
  const problems = task.agent ? data.train : data.train.filter(({ tools }) => tools);
  const offered = task.agent?.specimen?.tools ?? problems.flatMap((problem) => prompts.optionsOf(problem).tools ?? []);
  const specs = new Map(offered.map((spec) => [spec.name, spec]));
  return specs.size === 0 ? undefined : { format: files.chat.toolFormat.kind, offered: [...specs.values()] };
}

async function referenceRewards({
  config,
  data,
  task,
  files,
  prompts,
  scorer,
}: TrainingJob): Promise<DryRun["referenceRewards"]> {
  // Only play shows what an environment or a rollout pays.
  if (config.environment || config.rollout) return [];
  const lessons = new Lessons(prompts, "all");
  const problems = data.train.filter(({ answer }) => answer !== null).slice(0, SCORED_PROBLEMS);
  const scores = await Promise.all(
    problems.map(async (problem) => {
      const [shown] = task.agent ? lessons.shownBy({ ...problem, earlier: undefined }) : [];
      const text = shown?.turns.at(-1)?.content ?? problem.solution ?? `Final Answer: ${problem.answer}`;
      const tokenCount = shown
        ? trainedTokens(lessons.examplesOf({ ...problem, earlier: undefined })[0]!)
        : files.chat.encodeReply(text).length;
      const messages = [...(shown?.turns ?? [{ role: "assistant", content: text } as const])];
      const prompt = [...(shown?.prompt ?? task.messages(problem))];
      const transcript = task.agent && ({ prompt, messages, ending: "done" } as const);
      const completion = { text, tokenCount, finishReason: "stop", transcript } as const;
      const { total, terms, error } = (await scorer.score(problem, [completion], { training: true }))[0]!;
      return { id: problem.id, total, terms, error };
    }),
  );
  if (scores.length > 0 && scores.every(({ error }) => error)) {
    throw new InputError(
      `A reward failed on each of the ${scores.length} reference answers that were tried. The first: ${scores[0]!.error}`,
    );
  }
  return scores;
}

/** The job without the training that it takes from an earlier run, and without the tests whose replies it takes. */
async function workLeft(job: TrainingJob, from: string, observer: Observer): Promise<TrainingJob> {
  const earlier = await openEarlierRun(from, job, await fingerprintsOf(job));
  const { taken, holds, results } = earlier;
  observer.info?.(`The run would take ${describeTaken(earlier)} from the run in ${from}.`);
  const done = taken.flatMap((stage) => [stage, holds.replies && results.stages[`eval-${stage}`] && `eval-${stage}`]);
  const steps = { ...job.steps, ...Object.fromEntries(taken.map((stage) => [stage, 0])) };
  return { ...job, steps, stages: job.stages.filter((stage) => !done.includes(stage)) };
}

export async function dryRun(input: ConfigInput, { observer = {}, ...options }: TrainOptions = {}): Promise<DryRun> {
  const config = await continuing(parseConfig(input), options.from);
  const stages = parseStages(options.stages);
  await RunFolder.open(config, stages, options.resume ?? false).catch((error) => {
    if (!(error instanceof InputError)) throw error;
    observer.warn?.(`A real run would be refused. ${error.message}`);
  });
  await checkMonitoring(config, observer);
  return withJob(config, stages, observer, (whole) =>
    withDevice(config, observer, async (device) => {
      requireTraining(whole);
      const memory = planJob(whole, device.info);
      const job = options.from === undefined ? whole : await workLeft(whole, options.from, observer);
      await proveCard(device, memory, observer);
      return {
        device: device.info.description,
        task: job.data.task,
        data: job.data.report,
        example: await exampleOf(job),
        pair: pairOf(job),
        tools: toolsOf(job),
        referenceRewards: await referenceRewards(job),
        trainableParameters: trainableParameters(job.files.architecture, job.lora),
        steps: job.steps,
        teacher: job.teacher?.name,
        memory,
        // Before the timing, whose own memory would count.
        peakBytes: peakBytes(job, memory, device.info),
        seconds: await secondsOfJob(job, await Probe.open(job, device, memory), memory),
      };
    }),
  );
}
