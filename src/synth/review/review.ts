/** A file of problems under review: its verdicts, its quality, and its approved problems as plain data. */
import { existsSync, statSync } from "node:fs";
import { basename, extname, join } from "node:path";
import pLimit from "p-limit";
import { z } from "zod";
import { plainJson } from "../../data/json-value.js";
import type { Problem } from "../../data/problem.js";
import { column } from "../../data/row.js";
import {
  GENERATED_MARK,
  problemKey,
  readVerdicts,
  saveVerdict,
  VERDICTS_ENDING,
  type VerdictInput,
  verdictInput,
  verdictsPath,
} from "../../data/verdicts.js";
import { InputError, messageOf } from "../../support/errors.js";
import { jsonLines, unreadable, writeFileAtomic } from "../../support/files.js";
import { validated } from "../../support/validate.js";
import { parseNumber } from "../../tasks/maths/number.js";
import { readNamedSource } from "../named-source.js";
import { judgement, meanScore, PASS, type Quality, qualityOf, type Rated, reaches, standingOf } from "../quality.js";
import { type Worked, workedOf } from "../worked.js";
import { type ReviewSettings, reviewSettings } from "./settings.js";

export const PROBLEMS_FILE = "problems.jsonl";

export interface ReviewedProblem extends Worked, Rated {
  /** The row's `id` or `problem_id`, or else its number. */
  id: string;
  /** Stands for its content. */
  key: string;
}

export interface Review {
  /** The file of problems, and that of the verdicts. */
  file: string;
  verdictsFile: string;
  /** Each call follows the files, so it shows edits and the verdicts of other processes. */
  problems(): Promise<ReviewedProblem[]>;
  quality(): Promise<Quality>;
  /** Changes the given parts of the verdict on the problem with this `key`, and resolves once that is on the disk. */
  save(key: string, verdict: VerdictInput): Promise<void>;
  /**
   * Writes the approved problems to a new JSON Lines file, which needs no verdicts beside it. `unreviewed` adds those
   * with no verdict that the judge passed.
   */
  export(out: string, options?: { unreviewed?: boolean }): Promise<{ approved: number; unreviewed: number }>;
}

/** Calls `read` again only when the file has changed. */
function following<T>(path: string, read: () => Promise<T>): () => Promise<T> {
  let last: { stamp: string; value: Promise<T> } | undefined;
  return () => {
    const { ino, size, mtimeMs } = statSync(path, { throwIfNoEntry: false }) ?? {};
    const stamp = `${ino} ${size} ${mtimeMs}`;
    if (last?.stamp !== stamp) last = { stamp, value: read() };
    return last.value;
  };
}

function shownOf(problem: Problem, index: number): Omit<ReviewedProblem, "verdict"> {
  const text = (name: string) => {
    const value = column(problem, name);
    return typeof value === "string" || typeof value === "number" ? String(value).trim() || null : null;
  };
  if (problem.history || problem.turns)
    throw new InputError(`${problem.origin} is a conversation. Only a question with its answer can be reviewed.`);
  const key = problemKey(problem);
  const cell = column(problem, "judge");
  const judge = cell ? judgement.safeParse(cell).data : undefined;
  const isMaths = parseNumber(problem.answer ?? "") !== null;
  return {
    id: text("id") ?? text("problem_id") ?? String(index + 1),
    key,
    ...workedOf(problem),
    ...(!isMaths && { answer: problem.writtenAnswer ?? "" }),
    topic: text("topic"),
    // What the judge said of a row lapses when the row is edited.
    judge: judge?.key === key ? judge : null,
  };
}

/** `path` is a data file, or a folder that `synth` wrote. */
export async function openReview(path: string, settings: ReviewSettings = {}): Promise<Review> {
  const { columns } = validated(reviewSettings, settings, "review");
  validated(z.string().min(1), path, "The file to review");
  let file: string;
  try {
    file = statSync(path).isDirectory() ? join(path, PROBLEMS_FILE) : path;
    statSync(file);
  } catch (error) {
    throw unreadable(existsSync(path) ? join(path, PROBLEMS_FILE) : path, error);
  }
  if (file.endsWith(VERDICTS_ENDING))
    throw new InputError(`${file} holds verdicts. Give ${basename(file, VERDICTS_ENDING)}, which has the problems.`);
  const verdictsFile = verdictsPath(file);
  const rows = following(file, async () => {
    const problems = await readNamedSource(file, "train", "file", { columns });
    return problems.map((problem, i) => ({ row: problem.row, shown: shownOf(problem, i) }));
  });
  const inTurn = pLimit(1);
  const readAll = () => following(verdictsFile, () => readVerdicts(file));
  let verdicts = readAll();

  async function reviewed() {
    const [all, given] = await Promise.all([rows(), verdicts()]);
    return all.map(({ row, shown }) => ({ row, problem: { ...shown, verdict: given.get(shown.key) ?? null } }));
  }
  const problems = async () => (await reviewed()).map(({ problem }) => problem);
  await problems();

  return {
    file,
    verdictsFile,
    problems,
    quality: async () => qualityOf(await problems()),
    save: (key, input) =>
      inTurn(async () => {
        const verdict = validated(verdictInput, input, "The verdict");
        const id = (await rows()).find(({ shown }) => shown.key === key)?.shown.id;
        if (id === undefined) throw new InputError(`${file} no longer has this problem as it was shown. Reload it.`);
        await saveVerdict(file, key, id, verdict);
        verdicts = readAll();
      }),
    async export(out, options = {}) {
      const { unreviewed } = validated(z.strictObject({ unreviewed: z.boolean().optional() }), options, "export");
      if (extname(out).toLowerCase() !== ".jsonl") throw new InputError(`${out} must end in .jsonl.`);
      const taken = [out, verdictsPath(out)].find(existsSync);
      if (taken) throw new InputError(`${taken} exists already. Remove it, or choose another file.`);
      const passed = ({ judge }: Rated) => reaches(meanScore(judge) ?? 0, PASS);
      const chosen = (await reviewed()).filter(({ problem }) =>
        standingOf(problem) === "unreviewed" ? unreviewed && passed(problem) : standingOf(problem) === "approved",
      );
      if (chosen.length === 0)
        throw new InputError(`No problem of ${file} is approved${unreviewed ? ", or passed" : ""}. Review some first.`);
      const plain = chosen.map(({ row }) => Object.entries(row).filter(([, value]) => value !== GENERATED_MARK));
      await writeFileAtomic(out, jsonLines(plain.map((entries) => plainJson(Object.fromEntries(entries))))).catch(
        (error) => {
          throw new InputError(`Cannot write ${out} (${messageOf(error)}). Choose another file.`);
        },
      );
      const approved = chosen.filter(({ problem }) => standingOf(problem) === "approved").length;
      return { approved, unreviewed: chosen.length - approved };
    },
  };
}
