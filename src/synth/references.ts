/** Reads the problems whose style is followed, and those that must not be copied. */

import { InputError } from "../support/errors.js";
import { downloadProgress, type Observer } from "../support/observer.js";
import { isBuiltInData } from "../tasks/load.js";
import { parseNumber } from "../tasks/maths/number.js";
import { readNamedSource } from "./named-source.js";
import { QuestionIndex } from "./near-copies.js";
import type { Settings } from "./settings.js";
import { STYLES, type Style, type StyleName, styleOf } from "./styles.js";
import { type Worked, workedOf } from "./worked.js";

export interface Reference extends Worked {
  /** Such as `train.jsonl line 3`. */
  origin: string;
}

export interface References {
  styleName: StyleName;
  style: Style;
  references: Reference[];
  known: QuestionIndex;
}

export async function readReferences(settings: Settings, observer: Observer): Promise<References> {
  const { reference, columns } = settings;
  const onProgress = downloadProgress(observer, "the data");
  const all = await readNamedSource(reference, "train", "reference", { columns, onProgress });
  const numeric = all.filter(({ flaw, answer }) => !flaw && parseNumber(answer ?? "") !== null);
  const styleName = settings.style === "auto" ? styleOf(numeric) : settings.style;
  const style: Style = STYLES[styleName];
  const usable = new Set(numeric.filter(({ answer }) => style.fits(Number(answer))));
  const unusable = all.filter((problem) => !usable.has(problem));
  const need = `a question, ${style.answers} as its answer, and approval if it is under review`;
  if (usable.size === 0)
    throw new InputError(`${unusable[0]!.origin}: a reference needs ${need}. No row has those. Give another file.`);
  if (unusable.length > 0)
    observer.warn?.(`${unusable.length} references are left out (such as ${unusable[0]!.origin}). Each needs ${need}.`);

  const known = new QuestionIndex(settings.max_similarity);
  for (const { origin, question } of all) known.add(origin, question);
  for (const source of [...(isBuiltInData(reference) ? [reference] : []), ...settings.avoid]) {
    // It may have the reference's columns, as its test set would, or the usual ones.
    const read = (names: Partial<typeof columns>) =>
      readNamedSource(source, "test", "avoid", { columns: names, onProgress });
    const problems = await read(columns).catch((error) => read({}).catch(() => Promise.reject(error)));
    for (const { origin, question } of problems) known.add(origin, question);
  }
  const references = Array.from(usable, (problem) => ({ ...workedOf(problem), origin: problem.origin }));
  return { styleName, style, references, known };
}
