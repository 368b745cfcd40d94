/** Asks the teacher for SFT's examples. Its replies are kept outside the run, so that none is asked for twice. */

import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { type ChatModel, type Reply, type ReplyOptions, RequestFailed } from "../../chat/chat-model.js";
import { baseUrl } from "../../chat/endpoint.js";
import { type OpenModel, openModel } from "../../chat/open.js";
import { specIn } from "../../chat/spec.js";
import type { Message } from "../../engine/text/message.js";
import { usageText } from "../../report/judges.js";
import { messageOf } from "../../support/errors.js";
import { type Lock, takeLock } from "../../support/lock.js";
import { masked } from "../../support/masking.js";
import { cacheDir } from "../../support/package.js";
import type { Run } from "../run.js";
import { studentThinks } from "../teacher.js";
import { nameOf, openReplyJournal, type ReplyJournal } from "./reply-journal.js";
import { inStudentTokens } from "./student-tokens.js";

type Stored = Omit<Reply, "trace" | "transcript">;

const NO_REPLY: Stored = { text: "", finishReason: "length", tokenCount: 0 };

/** The teacher behind its journal. A local one is loaded by the first reply that the journal lacks. */
class JournaledTeacher implements ChatModel {
  found = 0;
  asked = 0;
  readonly failures: string[] = [];
  /** The model holds what these episodes have said so far, so it answers all their later turns too. */
  readonly #begun = new WeakSet<object>();
  #loading: Promise<void> | undefined;

  constructor(
    private readonly model: OpenModel,
    private readonly journal: ReplyJournal<Stored>,
    private readonly load: () => Promise<void>,
  ) {}

  async reply(messages: readonly Message[], options: ReplyOptions): Promise<Reply> {
    const { episode, signal: _, maxNewTokens, ...asked } = options;
    // A reply that ended by itself is good under any limit that it fits.
    const [atLimit, atAnyLimit] = [
      [messages, asked, maxNewTokens],
      [messages, asked],
    ];
    const ended = this.journal.find(atAnyLimit);
    const fitting = ended && (ended.tokenCount ?? 0) <= maxNewTokens ? ended : undefined;
    const stored = episode && this.#begun.has(episode) ? undefined : (this.journal.find(atLimit) ?? fitting);
    if (stored) {
      this.found++;
      return stored;
    }
    this.asked++;
    if (episode) this.#begun.add(episode);
    this.#loading ??= this.load();
    await this.#loading;
    try {
      const { trace, ...reply } = await this.model.reply(messages, options);
      const promptTokenCount = trace?.promptTokens.length ?? reply.promptTokenCount;
      const request = reply.finishReason === "stop" && !ended ? atAnyLimit : atLimit;
      return this.journal.add(request, masked({ ...reply, promptTokenCount }));
    } catch (error) {
      if (!(error instanceof RequestFailed)) throw error;
      this.failures.push(error.message);
      return NO_REPLY;
    }
  }

  release(episode: object): void {
    this.model.release?.(episode);
  }
}

/** Runs that want the same replies take turns, so the later one finds them. */
async function lockOf(run: Run, path: string): Promise<Lock> {
  for (let tries = 0; ; tries++) {
    run.signal.throwIfAborted();
    const lock = await takeLock(`${path}.lock`, 1);
    if (lock) return lock;
    if (tries === 0) run.info("Waiting for another run, which is asking the same teacher.");
  }
}

/** Lends `work` the teacher, as a model whose groups come in the student's tokens. Its memory is freed afterwards. */
export async function withTeacher<T>(run: Run, work: (model: ChatModel) => Promise<T>): Promise<T> {
  const { config, files, teacher, teaching, workload } = run.job;
  const settings = config.teacher!;
  const { local, thinks } = teacher!;
  const folder = settings.cache ?? join(cacheDir(), "teachers");
  await mkdir(folder, { recursive: true }).catch((cause) => {
    throw new Error(`Cannot keep the teacher's replies in ${folder} (${messageOf(cause)}). Set teacher.cache.`);
  });
  const model = await openModel(specIn(settings), {
    // An endpoint that is left alone is told not to think only if it takes the setting.
    prompt: local || thinks ? { thinking: thinks } : {},
    hardware: config,
    observer: { ...run.observer, warn: (message) => run.warn(message) },
    signal: run.signal,
  });
  let lock: Lock | undefined;
  try {
    const who = local
      ? { sha256: run.results.fingerprints!.teacher, precision: config.precision }
      : { endpoint: baseUrl(settings.endpoint!), model: await model.name() };
    // The last two are in every request too. They only keep one file from growing without end.
    const conditions = { ...who, thinks, temperature: config.sft.self.temperature, template: config.prompt.template };
    const path = join(folder, `${nameOf(conditions)}.jsonl`);
    lock = await lockOf(run, path);
    const load = () => model.load(() => ({ ...teaching.sft!, taken: workload.taken }));
    const journaled = new JournaledTeacher(model, await openReplyJournal<Stored>(path, conditions), load);
    const meter = model.meter?.();
    const result = await work(inStudentTokens(journaled, run.job, studentThinks(config, files)));
    const { asked, found, failures } = journaled;
    const usage = meter && asked > 0 ? ` (${usageText(meter())})` : "";
    run.info(`The teacher was asked for ${asked} replies${usage}, and had given ${found} before. They are in ${path}.`);
    if (failures.length > 0)
      run.warn(
        `${failures.length} requests to the teacher failed, so SFT goes without those replies. The first: ${failures[0]}`,
      );
    return result;
  } finally {
    await model.close();
    await lock?.release();
  }
}
