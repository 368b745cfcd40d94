/** Has a model write new problems in the style of some references, confirms their answers, and judges them. */

import { hash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { ChatModel } from "../chat/chat-model.js";
import { checkKeyHosts } from "../chat/endpoint-key.js";
import type { LocalFiles, Size } from "../chat/local-model.js";
import { type OpenModel, openModel } from "../chat/open.js";
import type { Usage } from "../chat/remote/calls.js";
import { checkSpec, type ModelSpec, specIn } from "../chat/spec.js";
import { problemOf } from "../data/layouts.js";
import { GENERATED_MARK } from "../data/verdicts.js";
import { openJudge } from "../scoring/judges/open.js";
import { isLocalJudge, type JudgeSettings } from "../scoring/judges/settings.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { validated } from "../support/validate.js";
import { reviewKey } from "../tasks/review-keys.js";
import { DRAFT_SCHEMA, writerMessages } from "./draft.js";
import { type SynthFolder, withSynthFolder } from "./folder.js";
import { judgeProblems } from "./judging.js";
import { type Quality, qualityOf } from "./quality.js";
import { type References, readReferences } from "./references.js";
import { openReview } from "./review/review.js";
import { type Settings, type SynthSettings, synthSettings } from "./settings.js";
import type { StyleName } from "./styles.js";
import { type Attempt, DROP_REASONS, type DropReason, MOST_AT_ONCE, writeProblems } from "./write.js";

export type { SynthSettings };

/** The content of `summary.json`. */
export interface SynthSummary extends Quality {
  /** The problems that were kept. */
  file: string;
  style: StyleName;
  /** How many were asked for. `problems` is lower if `max_attempts` came first. */
  count: number;
  attempts: number;
  dropped: Record<DropReason, number>;
  /** Of this run's calls to the judge. */
  judge_usage: Usage | null;
}

export interface SynthOptions {
  observer?: Observer;
  /** The call then rejects with the signal's reason. What was written so far is kept for the next. */
  signal?: AbortSignal;
}

interface SynthJob extends References {
  settings: Omit<Settings, "topics"> & { max_new_tokens: number; max_attempts: number; topics: readonly string[] };
  folder: SynthFolder;
  observer: Observer;
  signal: AbortSignal;
}

/** A model by its name, or else by its address, without any key in that. A named one may move to another server. */
function nameOf(subject: Partial<JudgeSettings> | ModelSpec): string {
  const { model, adapter, endpoint, agent, servers } = subject as Partial<JudgeSettings>;
  const url = endpoint ?? agent ?? servers?.[0];
  if (url !== undefined) return model ?? (URL.canParse(url) ? new URL(url).host + new URL(url).pathname : "");
  const names = [model, adapter].flatMap((name) => (name && existsSync(name) ? realpathSync(name) : (name ?? [])));
  return names.join(" with ") || "your own model";
}

/** Room for the longest request to the writer, or for a question that it wrote, and for a reply. */
function sizeFor({ style, references, settings }: SynthJob, files: LocalFiles, thinking: boolean): Size {
  const { examples, max_new_tokens: newTokens } = settings;
  const longest = references
    .map((each) => ({ each, size: Buffer.byteLength(JSON.stringify(writerMessages(style, [each], ""))) }))
    .sort((a, b) => b.size - a.size)
    .slice(0, examples)
    .map(({ each }) => each);
  const { chat, name } = files;
  const { maxPositions } = files.architecture;
  const prompt = chat.encodePrompt(writerMessages(style, longest, settings.topics[0]!), { thinking }).length;
  if (prompt + newTokens > maxPositions) {
    throw new InputError(
      `${name} has room for ${maxPositions} tokens, and a request may take ${prompt}, with ${newTokens} for the ` +
        "reply. Lower max_new_tokens or examples.",
    );
  }
  const sequenceTokens = Math.min(maxPositions, Math.max(2 * prompt, prompt + newTokens) + newTokens);
  return { sequenceTokens, replies: MOST_AT_ONCE };
}

/** `model`, loaded for its role. */
async function inRole(job: SynthJob, role: "writer" | "solver", model: OpenModel, taken?: Size["taken"]) {
  const size = model.files && { ...sizeFor(job, model.files, model.prompt.thinking), taken };
  await model.load(() => size!);
  const held = size && role === "writer" && job.style.isArithmetic && { schema: DRAFT_SCHEMA };
  // A run that needs no new reply needs no server either.
  let checked: Promise<void> | undefined;
  const reply: ChatModel["reply"] = async (messages, options) => {
    if ("endpoint" in job.settings[role]!) checked ??= model.name().then((name) => job.folder.checkModel(role, name));
    await checked;
    // Tokens were counted on the longest prompt in bytes. One that has still more has its reply cut off.
    return model.reply(messages, { ...options, ...held, ...(size && { maxTokens: size.sequenceTokens }) });
  };
  return { reply };
}

async function write(job: SynthJob, writer: OpenModel, solver: OpenModel): Promise<Attempt[]> {
  const { settings, folder, observer } = job;
  const onProgress = (kept: number, attempts: number) => {
    const total = attempts < settings.max_attempts ? settings.count : kept;
    observer.progress?.({ label: "write", done: kept, total, unit: "problems" });
  };
  onProgress(0, 0);
  try {
    const writing = await inRole(job, "writer", writer);
    const solving = solver === writer ? writing : await inRole(job, "solver", solver, writer.memory);
    return await writeProblems({ ...job, writer: writing, solver: solving, remember: folder.remember, onProgress });
  } finally {
    // A local judge needs their memory.
    await Promise.all([writer.close(), solver.close()]);
  }
}

async function judge(job: SynthJob, problems: Parameters<typeof judgeProblems>[0]) {
  const { settings, folder, observer, signal } = job;
  const given = settings.judge === undefined ? (settings.writer as JudgeSettings) : settings.judge;
  if (given === null || problems.length === 0) return undefined;
  const { seed, device, precision, threads, memory_budget } = settings;
  const judge = await openJudge(given, { observer, signal, seed, device, precision, threads, memory_budget });
  try {
    judge.warnIfSelf(settings.writer);
    const judgeKey = [
      nameOf(given),
      given.endpoint && judge.name,
      isLocalJudge(given) && precision,
      given.temperature,
    ].join();
    const judgements = await judgeProblems(problems, { ...job, judge, judgeKey, remember: folder.remember, seed });
    return { judgements, usage: judge.usage() };
  } finally {
    await judge.close();
  }
}

async function finish(job: SynthJob, attempts: readonly Attempt[]): Promise<SynthSummary> {
  const { folder, settings } = job;
  const kept = attempts.flatMap(({ id, reason, draft, solved }) => (reason ? [] : { id, ...draft!, solved }));
  const dropped = attempts.filter(({ reason }) => reason);
  const judged = await judge(job, kept);
  const rows = kept.map(({ id, question, solution, answer, topic, solved }, i) => {
    const row = { id, question, solution, answer: Number(answer), topic, solved, generated_by: GENERATED_MARK };
    if (!judged) return row;
    return {
      ...row,
      judge: { ...judged.judgements[i], key: reviewKey(problemOf({ row, origin: id }, id)) },
    };
  });
  job.signal.throwIfAborted();
  await folder.publish(rows, dropped);
  const counts = DROP_REASONS.map((each) => [each, dropped.filter(({ reason }) => reason === each).length]);
  const summary = {
    file: folder.problemsFile,
    style: job.styleName,
    count: settings.count,
    attempts: attempts.length,
    dropped: Object.fromEntries(counts) as SynthSummary["dropped"],
    ...(rows.length === 0 ? qualityOf([]) : await (await openReview(folder.problemsFile)).quality()),
    judge_usage: judged?.usage ?? null,
  };
  await folder.writeSummary(summary);
  return summary;
}

export async function synth(input: SynthSettings, { observer = {}, signal }: SynthOptions = {}): Promise<SynthSummary> {
  const given = validated(synthSettings, input, "synth");
  const { writer, solver = writer } = given;
  checkSpec(writer, "The writer");
  checkSpec(solver, "The solver");
  checkKeyHosts([writer, solver, given.judge]);
  const read = await readReferences(given, observer);
  const { topics = read.style.topics, max_new_tokens = read.style.maxNewTokens } = given;
  const asking = { prompt: { thinking: given.thinking }, ownThinking: true, hardware: given, observer, signal };
  const openedWriter = await openModel(writer, asking);
  const openedSolver = isDeepStrictEqual(solver, writer) ? openedWriter : await openModel(solver, asking);
  // A misspelt judge shows now, and not when all is written.
  if (given.judge) await (await openModel(specIn(given.judge), { observer })).close();
  if (given.style === "auto") observer.info?.(`The references are of the ${read.styleName} style.`);

  const { examples, solutions, max_similarity, temperature, seed } = given;
  const conditions = {
    style: read.styleName,
    reference: hash("sha256", JSON.stringify(read.references.map(({ origin: _, ...worked }) => worked))),
    avoid: read.known.fingerprint(),
    ...{ writer: nameOf(writer), solver: nameOf(solver), topics, examples, solutions, max_similarity },
    ...{ temperature, max_new_tokens, thinking: openedWriter.prompt.thinking || openedSolver.prompt.thinking, seed },
    precision: openedWriter.files || openedSolver.files ? given.precision : undefined,
  };
  return withSynthFolder(given.out, conditions, async (folder) => {
    if (folder.replies > 0) observer.info?.(`Going on in ${given.out}, which has ${folder.replies} replies.`);
    const count = Math.max(given.count, folder.reached.count);
    const max_attempts = Math.max(given.max_attempts ?? 10 * count, folder.reached.attempts);
    const settings = { ...given, topics, max_new_tokens, count, max_attempts };
    const job = {
      ...read,
      settings,
      folder,
      observer,
      signal: AbortSignal.any([folder.lost, ...(signal ? [signal] : [])]),
    };
    return finish(job, await write(job, openedWriter, openedSolver));
  });
}
