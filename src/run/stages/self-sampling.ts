/** Samples the base model or the teacher on training problems, for SFT on the right replies and for GRPO's choice of prompts. */

import { readFile } from "node:fs/promises";
import type { ChatModel } from "../../chat/chat-model.js";
import type { Problem } from "../../data/problem.js";
import { translateCalls } from "../../engine/text/tool-calls.js";
import { digestOf } from "../../eval/journal.js";
import { hashFiles, jsonLines, wholeJsonLines, writeFileAtomic } from "../../support/files.js";
import { masked } from "../../support/masking.js";
import { sum } from "../../support/numbers.js";
import { problemProgress } from "../../support/observer.js";
import { rollGroup } from "../../tasks/group.js";
import type { GroupRecord } from "../../train/prompt-choice.js";
import {
  type Choice,
  chooseSamples,
  type KeptSample,
  nothingKeptAdvice,
  SAMPLE_FATES,
} from "../../train/self-samples.js";
import type { Lesson } from "../../train/sft.js";
import { NothingToTrain } from "../failures.js";
import { checkpointSteps } from "../folder/checkpoints.js";
import type { SamplingResult } from "../folder/results.js";
import type { Run } from "../run.js";
import { withPolicy } from "./policy-scores.js";
import { openReplyJournal } from "./reply-journal.js";
import { withTeacher } from "./teacher-replies.js";

/** Replies that are asked for at once: enough to keep any batch full nearly all the time, in little memory. */
const WAVE = 8192;

export const SAMPLING_FILES = { samples: "sft-samples", problems: "sft-problems" };

const pathsOf = ({ folder }: Run) => ({
  samples: folder.dataFile(SAMPLING_FILES.samples),
  problems: folder.dataFile(SAMPLING_FILES.problems),
});

const hashOf = (run: Run) => hashFiles(Object.values(pathsOf(run)));
const readLines = async <T>(path: string) => wholeJsonLines(await readFile(path, "utf8")) as T[];

/** Gives each problem a base model that samples a reply only if the run's journal lacks it. */
async function journaled(run: Run, model: ChatModel): Promise<(problem: Problem) => ChatModel> {
  const { config, prompts, files } = run.job;
  const journal = await openReplyJournal<{ tokens: readonly number[] }>(run.folder.journalFile("sft-replies"), {
    base_model: run.results.fingerprints!.base_model,
    precision: config.precision,
  });
  if (journal.size > 0) run.info(`${journal.size} replies were sampled before. Those that still apply are used again.`);
  return (problem) => ({
    async reply(messages, options) {
      const promptTokens = prompts.of(problem);
      const request = [promptTokens, options.key, options.temperature, options.maxNewTokens];
      const { tokens } =
        journal.find(request) ?? journal.add(request, { tokens: (await model.reply(messages, options)).trace!.tokens });
      const finishReason = files.stopTokens.includes(tokens.at(-1)!) ? "stop" : "length";
      const trace = { promptTokens, tokens, logProbs: [] };
      const written = files.chat.openedThinking(promptTokens) + files.chat.decode(tokens);
      const text = options.verbatim
        ? translateCalls(written, files.chat.toolFormat.syntax, "tags", options.tools)
        : written;
      return { text, finishReason, tokenCount: tokens.length, trace };
    },
  });
}

async function sampleProblems(run: Run, model: ChatModel): Promise<(Choice & { problem: Problem })[]> {
  const { config, sampled, task, scorer, prompts, files } = run.job;
  const settings = config.sft.self;
  const { num_generations: size, max_new_tokens: maxNewTokens, temperature } = settings;
  const isTeacher = config.sft.source === "teacher";
  // Only the model's own replies are sure to fit the memory that was planned for them.
  const planned = isTeacher ? prompts.measure(sampled, maxNewTokens, "sft.self.max_new_tokens").sequence : Infinity;
  const max_length = Math.min(config.sft.max_length ?? Infinity, planned);
  // The teacher's replies serve runs of every seed, wherever a row has moved to in its file.
  const key = isTeacher ? ["teacher"] : [config.seed, "sft"];
  const nameOf = (problem: Problem) => digestOf(task.agent ? problem.row : [task.messages(problem), problem.answer]);
  const shared = { task, scorer, size, maxNewTokens, temperature, key, training: true };
  // The teacher has a journal of its own. An episode depends on what its tools answer, so it cannot be looked up whole.
  const modelFor = isTeacher || task.agent ? () => model : await journaled(run, model);
  const onProgress = problemProgress(run.observer, "sample for SFT");
  let done = 0;
  let firstError: string | undefined;
  const sample = async (problem: Problem) => {
    const name = isTeacher ? nameOf(problem) : problem.id;
    const group = await rollGroup({ ...shared, problem, name, model: modelFor(problem) });
    firstError ??= group.episodes.find(({ error }) => error)?.error;
    onProgress(++done, sampled.length);
    const room = task.agent ? max_length : Math.min(maxNewTokens, max_length - prompts.of(problem).length);
    return { problem, ...chooseSamples(group, { task, chat: files.chat, settings, room }) };
  };
  onProgress(done, sampled.length);
  const choices = [];
  while (choices.length < sampled.length) {
    const wave: Problem[] = sampled.slice(choices.length, choices.length + Math.ceil(WAVE / size));
    choices.push(...(await Promise.all(wave.map(sample))));
    await run.save();
  }
  if (firstError) run.warn(`Replies whose reward fails are left out of SFT. The first: ${firstError}`);
  return choices;
}

function describeReplies(replies: SamplingResult["replies"]): string {
  return SAMPLE_FATES.filter((verdict) => replies[verdict] > 0)
    .map((verdict) => `${verdict.replace("_", " ")} ${replies[verdict]}`)
    .join(", ");
}

async function sampleAndWrite(run: Run): Promise<SamplingResult> {
  const sample = (model: ChatModel) => sampleProblems(run, model);
  const isTeacher = run.job.config.sft.source === "teacher";
  const choices = await (isTeacher ? withTeacher(run, sample) : withPolicy(run, "base", sample));
  const replies = Object.fromEntries(SAMPLE_FATES.map((verdict) => [verdict, 0])) as SamplingResult["replies"];
  for (const verdict of choices.flatMap(({ verdicts }) => verdicts)) replies[verdict]++;
  const facts = `${sum(Object.values(replies))} replies to ${choices.length} problems (${describeReplies(replies)})`;
  if (replies.kept === 0)
    throw new NothingToTrain(
      `SFT has nothing to train on among ${facts}. ${nothingKeptAdvice(replies, run.job.config.sft.self)}`,
    );

  const paths = pathsOf(run);
  const samples = choices.flatMap(({ problem: { id, question, answer }, kept }) =>
    kept.map((sample) => ({ id, question, answer, ...sample })),
  );
  const problems = choices.map(({ problem: { id }, verdicts, right }) => {
    return { id, tries: verdicts.filter((verdict) => verdict !== "no_reward").length, right, verdicts };
  });
  await writeFileAtomic(paths.samples, jsonLines(masked(samples)));
  await writeFileAtomic(paths.problems, jsonLines(problems));
  const solved = choices.filter(({ right }) => right > 0).length;
  run.info(`Sampled ${facts}. ${solved} problems have a right one. The kept ones are in ${paths.samples}.`);
  const answers_added = samples.filter(({ answer_added }) => answer_added).length;
  return { problems: choices.length, solved, replies, answers_added, sha256: await hashOf(run) };
}

/** The examples of an SFT on sampled replies. Once SFT has a checkpoint they are read back, and not scored again. */
export async function sampledExamples(run: Run): Promise<Lesson[]> {
  const { results, job } = run;
  const trainedOn = checkpointSteps(run.folder.checkpointsDir("sft")).length > 0 ? results.sampling?.sha256 : undefined;
  if (trainedOn !== (await hashOf(run))) {
    results.sampling = await sampleAndWrite(run);
    if (trainedOn && trainedOn !== results.sampling.sha256)
      run.warn(`${pathsOf(run).samples} was lost or changed, and SFT goes on with other samples than it began with.`);
  }
  const problems = new Map(job.sampled.map((problem) => [problem.id, problem]));
  const samples = await readLines<KeptSample & { id: string }>(pathsOf(run).samples);
  return samples.map((sample) => {
    const examples = [sample, ...(sample.more ?? [])].map(({ token_ids, prompt_token_ids, mask }) => ({
      prompt: prompt_token_ids ?? job.prompts.of(problems.get(sample.id)!),
      completion: token_ids,
      mask,
    }));
    return { examples: () => examples };
  });
}

/** How the model did on each problem, if SFT sampled it. What a teacher solves says little of that. */
export async function samplingOutcomes(run: Run): Promise<GroupRecord[]> {
  const { sft, sampling } = run.results;
  if (!sft || !sampling || run.job.config.sft.source !== "self") return [];
  const { samples, problems } = pathsOf(run);
  if (sampling.sha256 === (await hashOf(run)))
    return (await readLines<GroupRecord>(problems)).map(({ id, tries, right }) => ({ step: 0, id, tries, right }));
  run.warn(`${samples} or ${problems} was lost or changed, so GRPO chooses prompts by its own groups alone.`);
  return [];
}
