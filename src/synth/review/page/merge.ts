/** Joins what was typed here with what another page has saved meanwhile. */
import { DIMENSIONS, type Verdict } from "../../../data/review-terms.js";

/** Their lines, less those that were removed here, and then those that were added here. */
function mergedComment(seen: string, theirs: string, mine: string): string {
  if (mine === seen || theirs === seen) return mine === seen ? theirs : mine;
  const linesIn = (text: string) => (text === "" ? [] : text.split("\n"));
  const [before, other, own] = [linesIn(seen), linesIn(theirs), linesIn(mine)];
  return [
    ...other.filter((line) => own.includes(line) || !before.includes(line)),
    ...own.filter((line) => !other.includes(line) && !before.includes(line)),
  ].join("\n");
}

/**
 * Both `theirs` and `mine` began as `seen`. Where both changed a status or a score, theirs stays, since it was not seen
 * here. `clashes` names the parts that both changed, and not alike.
 */
export function mergedVerdict(seen: Verdict, theirs: Verdict, mine: Verdict): { verdict: Verdict; clashes: string[] } {
  const clashes: string[] = [];
  const chosen = <T>(name: string, partOf: (verdict: Verdict) => T): T => {
    const [before, other, own] = [partOf(seen), partOf(theirs), partOf(mine)];
    if (other !== before && own !== before && own !== other) clashes.push(name);
    return other === before ? own : other;
  };
  const status = chosen("status", (each) => each.status);
  const scores: Verdict["scores"] = {};
  for (const dimension of DIMENSIONS) {
    const score = chosen(dimension, (each) => each.scores[dimension]);
    if (score !== undefined) scores[dimension] = score;
  }
  chosen("comment", (each) => each.comment);
  return { verdict: { status, scores, comment: mergedComment(seen.comment, theirs.comment, mine.comment) }, clashes };
}
