/** A file of problems under review: its verdicts, its quality, and its approved problems as plain data. */
import { existsSync } from "node:fs";
import { extname } from "node:path";
import { z } from "zod";
import { type VerdictInput, verdictInput, verdictsPath } from "../../data/verdicts.js";
import { InputError, messageOf } from "../../support/errors.js";
import { writeFileAtomic } from "../../support/files.js";
import { validated } from "../../support/validate.js";
import { meanScore, PASS, type Quality, type Rated, reaches, standingOf } from "../quality.js";
import { openReviewFiles, type ReviewFiles } from "./files.js";
import { type ReviewedProblem, unmarkedText } from "./rows.js";
import { type ReviewSettings, reviewSettings } from "./settings.js";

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

async function exportApproved({ file, snapshot }: ReviewFiles, out: string, unreviewed = false) {
  if (extname(out).toLowerCase() !== ".jsonl") throw new InputError(`${out} must end in .jsonl.`);
  const taken = [out, verdictsPath(out)].find(existsSync);
  if (taken) throw new InputError(`${taken} exists already. Remove it, or choose another file.`);
  const isChosen = (each: Rated) =>
    standingOf(each) === "unreviewed"
      ? unreviewed && reaches(meanScore(each.judge) ?? 0, PASS)
      : standingOf(each) === "approved";
  const { rows, problems, quality } = await snapshot();
  const chosen = rows.filter((_, i) => isChosen(problems[i]!));
  if (chosen.length === 0)
    throw new InputError(`No problem of ${file} is approved${unreviewed ? ", or passed" : ""}. Review some first.`);
  await writeFileAtomic(out, chosen.map((row) => `${unmarkedText(row)}\n`).join("")).catch((error) => {
    throw new InputError(`Cannot write ${out} (${messageOf(error)}). Choose another file.`);
  });
  const { approved } = quality.review;
  return { approved, unreviewed: chosen.length - approved };
}

/** What it gives are copies, which the caller may change. */
export function reviewOf(files: ReviewFiles): Review {
  return {
    file: files.file,
    verdictsFile: files.verdictsFile,
    problems: async () => (await files.snapshot()).problems.map((problem) => ({ ...problem })),
    quality: async () => structuredClone((await files.snapshot()).quality),
    async save(key, input) {
      const given = validated(verdictInput, input, "The verdict");
      await files.change(key, (stored) => {
        const { status = stored.status, comment = stored.comment } = given;
        return { status, scores: { ...stored.scores, ...given.scores }, comment };
      });
    },
    async export(out, options = {}) {
      const { unreviewed } = validated(z.strictObject({ unreviewed: z.boolean().optional() }), options, "export");
      return exportApproved(files, out, unreviewed);
    },
  };
}

/** `path` is a data file, or a folder that `synth` wrote. */
export async function openReview(path: string, settings: ReviewSettings = {}): Promise<Review> {
  const { columns } = validated(reviewSettings, settings, "review");
  return reviewOf(await openReviewFiles(path, columns));
}
