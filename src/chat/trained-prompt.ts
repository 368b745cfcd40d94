/** The prompt that an adapter or an export was trained with: where it is kept, and how a bare conversation gets it. */
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { Problem } from "../data/problem.js";
import { type PromptSettings, renderTemplate } from "../data/prompt.js";
import { readJsonWith } from "../engine/model/files/json.js";
import { FILES } from "../engine/model/files/names.js";
import { readTokenizerConfig } from "../engine/model/files/text-files.js";
import { type TrainedPrompt, trainedPromptSchema } from "../engine/model/files/trained-prompt.js";
import type { Message } from "../engine/text/message.js";
import { defined } from "../support/defined.js";
import { InputError, oneLine } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { isRun, RUN_FILES } from "../support/run-layout.js";

/** The run that an export, a stage's adapter or a checkpoint is in, or that a link to one leads into. */
function runOf(dir: string): string | undefined {
  const places = existsSync(dir) ? [realpathSync(dir), dir] : [];
  const folders = places.flatMap((place) => ["..", "../../.."].map((up) => join(place, up)));
  return folders.find((run) => isRun(run) && existsSync(join(run, RUN_FILES.log)));
}

/** What a run's prompt comes to. `shared` is the system message of all its training problems, if they had one. */
export function promptOfRun(
  { prompt, rollout }: { prompt: PromptSettings; rollout?: unknown },
  shared: string | null | undefined,
) {
  const { template, thinking } = prompt;
  const system = shared ?? (prompt.system ? undefined : null);
  return { system, template, thinking, ...(rollout ? { continues: true } : {}) };
}

async function readRun(run: string): Promise<TrainedPrompt> {
  const config = await readJsonWith(
    z.object({ prompt: trainedPromptSchema.omit({ continues: true }).required() }),
    join(run, RUN_FILES.config),
  );
  const { system } = await readJsonWith(z.object({ system: z.string().nullish() }), join(run, RUN_FILES.results));
  return promptOfRun(config, system);
}

/**
 * What the adapter or model in `dir` says of its prompt. The folders of a version 1 run may say less, or nothing, and
 * then the run that they are in is read.
 */
async function readTrainedPrompt(dir: string): Promise<TrainedPrompt> {
  const has = (file: string) => existsSync(join(dir, file));
  if (has(FILES.trainedPrompt)) return readJsonWith(trainedPromptSchema, join(dir, FILES.trainedPrompt));
  const exported = has(FILES.tokenizerConfig) ? (await readTokenizerConfig(dir)).rl_train : undefined;
  const isTrained = exported !== undefined || has(FILES.adapterConfig);
  const run = isTrained && exported?.template === undefined ? runOf(dir) : undefined;
  return { ...(run && (await readRun(run))), ...exported };
}

/** That of a model with an adapter, whose own settings come first. */
export async function trainedPromptOf(model: string, adapter: string | undefined): Promise<TrainedPrompt> {
  const ofAdapter = adapter === undefined ? {} : await readTrainedPrompt(adapter);
  return { ...defined(await readTrainedPrompt(model)), ...defined(ofAdapter) };
}

/** The texts around each `{{question}}` of a template. Undefined if it needs another column of a row. */
function frameOf(template: string): string[] | undefined {
  const MARK = "\0";
  try {
    return renderTemplate(template, { question: MARK, row: {}, origin: "" } as Problem).split(MARK);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/** Whether a sender has used the template. Shells and editors change spacing, so only its words count, if it has any. */
function isFramed(content: string, frame: readonly string[]): boolean {
  const plain = (text: string) => (frame.some((part) => part.trim()) ? oneLine(text) : text);
  const rest = plain(content);
  const [start, end] = [plain(frame[0]!), plain(frame.at(-1)!)];
  return rest.startsWith(start) && rest.endsWith(end) && frame.every((part) => rest.includes(plain(part)));
}

/**
 * A conversation as training would have put it: with the system message if it has none, and with its last question in
 * the template. One whose sender has used the template is not put into it again.
 */
export function asTrained(given: readonly Message[], { system, template }: TrainedPrompt): Message[] {
  const messages = [...given];
  const frame = template === undefined ? undefined : frameOf(template);
  const last = messages.findLastIndex(({ role }) => role === "user");
  if (frame && last >= 0 && !messages.some(({ role, content }) => role === "user" && isFramed(content, frame)))
    messages[last] = { ...given[last]!, content: frame.join(given[last]!.content) };
  const hasSystem = typeof system === "string" && system !== "auto";
  return hasSystem && given[0]?.role !== "system" ? [{ role: "system", content: system }, ...messages] : messages;
}

/** Says so if `asTrained` cannot fill the template. */
export function warnIfUnfilled(template: string, observer: Observer): void {
  if (frameOf(template)) return;
  observer.warn?.(
    `The model was trained with the template ${JSON.stringify(template)}, which needs more than a question. ` +
      "Write the user message in that form.",
  );
}
