/** A run's teacher, as far as it can be opened and checked before any of its weights are loaded. */

import { readAdapterFor } from "../chat/adapter-base.js";
import { baseUrl } from "../chat/endpoint.js";
import { checkKeyHosts } from "../chat/endpoint-key.js";
import { openModelFiles } from "../chat/setup.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import type { AdapterWeights } from "../engine/model/types.js";
import { isJudged } from "../scoring/settings.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import type { TrainingStage } from "../train/stages.js";
import type { Config } from "./config/config.js";

export interface Teacher {
  /** Its model's name, or else its address. */
  name: string;
  /** Whether it is asked to think: if the student does, and it can. */
  thinks: boolean;
  /** Absent for an endpoint. */
  local?: { files: ModelFiles; adapter: AdapterWeights | undefined };
}

/** Whether SFT or GRPO learns from the teacher. */
export function usesTeacher({ sft, grpo }: Pick<Config, "sft" | "grpo">): Partial<Record<TrainingStage, boolean>> {
  return { sft: sft.source === "teacher", grpo: grpo.distill_coef > 0 };
}

/** Refuses a key that the teacher and a judge would take to two hosts. Call it before either is asked anything. */
export function checkTeacherKey(config: Config): void {
  const judges = config.rewards.filter(isJudged).map(({ judge }) => judge);
  if (usesTeacher(config).sft) checkKeyHosts([config.teacher, ...judges]);
}

export function studentThinks({ prompt }: Config, { chat }: ModelFiles): boolean {
  return prompt.thinking || chat.template.alwaysThinks;
}

/** Why the teacher cannot score the student's token ids, if it cannot. It may have more tokens than the student. */
function whyUnreadable(student: ModelFiles, teacher: ModelFiles): string | undefined {
  const tokenOf = ({ chat: { pieces } }: ModelFiles, id: number) => pieces.added.get(id)?.content ?? pieces.pieces[id];
  const { vocab } = student.architecture;
  for (let id = 0; id < vocab; id++) {
    const [own, other] = [tokenOf(student, id), tokenOf(teacher, id)];
    if (own !== undefined && own !== other)
      return `token ${id} is ${JSON.stringify(own)} for the model and ${JSON.stringify(other) ?? "absent"} for the teacher`;
  }
  if (teacher.architecture.vocab < vocab)
    return `the model can sample ${vocab} tokens and the teacher has only ${teacher.architecture.vocab}`;
  // Such a teacher would find the end of every reply unlikely, and teach the model not to stop.
  if (!teacher.chat.stopTokens.includes(student.chat.endOfTurn))
    return `the model ends its turn with ${student.chat.tokenText(student.chat.endOfTurn)} and the teacher does not`;
  return undefined;
}

/** Nothing, if the config has no use for a teacher. */
export async function openTeacher(
  config: Config,
  student: ModelFiles,
  observer: Observer,
): Promise<Teacher | undefined> {
  const { teacher: settings, precision } = config;
  const uses = usesTeacher(config);
  if (!uses.sft && !uses.grpo) {
    if (settings) observer.warn?.('The teacher is not used. Set sft.source to "teacher", or grpo.distill_coef.');
    return undefined;
  }
  if (!settings) {
    const user = uses.sft ? 'sft.source "teacher"' : "grpo.distill_coef";
    throw new InputError(`${user} needs a teacher. Add "teacher": { "model": … } to the config.`);
  }
  const thinks = studentThinks(config, student);
  if (settings.endpoint !== undefined) {
    const address = baseUrl(settings.endpoint);
    if (!uses.grpo) return { name: settings.model ?? address, thinks };
    throw new InputError(
      "grpo.distill_coef needs a local teacher, as an endpoint does not score given tokens. Remove teacher.endpoint, " +
        'or learn from it with sft.source "teacher".',
    );
  }
  const files = await openModelFiles(settings.model!, observer, { adapter: settings.adapter });
  const fault = uses.grpo && whyUnreadable(student, files);
  if (fault) {
    throw new InputError(
      `grpo.distill_coef needs a teacher with the model's vocabulary, but ${fault}. Choose a teacher of the same ` +
        'family, or learn from this one with sft.source "teacher".',
    );
  }
  const adapter = settings.adapter && (await readAdapterFor(settings.adapter, files.architecture, precision, observer));
  const { hasThinking, alwaysThinks } = files.chat.template;
  const local = { files, adapter: adapter || undefined };
  return { name: settings.model!, thinks: thinks && (hasThinking || alwaysThinks), local };
}
