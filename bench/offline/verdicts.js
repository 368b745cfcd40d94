/**
 * Turns what was seen into the table. A verdict is `{ status, detail }`:
 *
 * - `met` and `missed`: it ran to its end, and is within or outside its bound.
 * - `failed`: it gave a wrong result, broke, or ran out of time.
 * - `skipped`: it was not tried.
 * - `measured`: a figure that has no bound.
 */
import { oneLine } from "#dist/support/errors.js";

export const met = (detail) => ({ status: "met", detail });
export const failed = (detail) => ({ status: "failed", detail });
export const skipped = (detail) => ({ status: "skipped", detail });
export const measured = (detail) => ({ status: "measured", detail });

/** `value` against `{ least }` or `{ most }`. What is not a finite number fails. */
export function against(value, { least = -Infinity, most = Infinity }, detail) {
  if (!Number.isFinite(value)) return failed(`not a usable figure: ${detail}`);
  return { status: value >= least && value <= most ? "met" : "missed", detail };
}

/** For a figure to which its target does not apply. */
export const withoutTarget = (verdict) =>
  ["met", "missed"].includes(verdict.status) ? measured(verdict.detail) : verdict;

/** For results of `Processes.tests`. It is met only if every process ended well and ran a test. */
export function testsVerdict(results) {
  const tests = results.flatMap((result) => result.tests);
  const wrong = tests.filter(({ error }) => error !== undefined);
  const count = `${tests.length - wrong.length} passed`;
  const first = wrong.find(({ isCancelled }) => !isCancelled) ?? wrong[0];
  if (first) return failed(`${wrong.length} failed, ${count}. ${first.name}: ${first.error}`);
  const broken = results.find(({ failure }) => failure);
  if (broken) return failed(`${broken.failure} (${count})`);
  return results.every((result) => result.tests.length > 0) ? met(count) : failed("a process ran no test");
}

/** For results under compute-sanitizer. Only its own summary of no errors, from every process, counts as clean. */
export function sanitizerVerdict(results) {
  const said = (pattern) => results.map(({ output }) => pattern.exec(output)?.[1]);
  const refusal = said(/^=+ .*(Device not supported)/m).find(Boolean);
  if (refusal) return skipped(`compute-sanitizer says: ${refusal}`);
  const counts = said(/^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+)/m);
  const finding = said(/^=+ (?!COMPUTE-SANITIZER|\w+ SUMMARY)(\S.*(?:\n=+ +\S.*)?)/m).find(Boolean);
  if (counts.some((count) => count > 0)) return failed(String(finding).replaceAll("=========", ""));
  const verdict = testsVerdict(results);
  if (verdict.status !== "met") return finding ? failed(`${verdict.detail}. It says: ${finding}`) : verdict;
  return counts.includes(undefined) ? failed("compute-sanitizer gave no summary") : met(`clean; ${verdict.detail}`);
}

/**
 * Our speed over the fastest peer's, against `least`. `modes` has each mode's `{ title, seconds, tokens }`, or its
 * `{ error }`, or nothing if it was not timed. A mode that was not timed may be faster, so until it is, the target can
 * be missed but not met.
 */
export function speedVerdict(ours, modes, least) {
  const rateOf = ({ tokens, seconds }) => tokens / seconds;
  const namesWhere = (holds) => Object.keys(modes).filter((name) => holds(modes[name]));
  const [best] = namesWhere((mode) => mode && !mode.error)
    .map((name) => modes[name])
    .sort((a, b) => rateOf(b) - rateOf(a));
  if (!best) return skipped("no peer was timed");
  const [untimed, broken] = [namesWhere((mode) => !mode), namesWhere((mode) => mode?.error)];
  const ratio = rateOf(ours) / rateOf(best);
  const notes = [
    `${ratio.toFixed(2)}× ${best.title}${best.isStandIn ? ", in TRL's place" : ""}`,
    ...(broken.length > 0 ? [`broke here: ${broken.join(", ")}`] : []),
    ...(untimed.length > 0 ? [`not timed: ${untimed.join(", ")}`] : []),
  ];
  const verdict = against(ratio, { least }, notes.join("; "));
  // A stand-in may be faster than TRL as well as slower.
  const isOpen = untimed.length > 0 && (verdict.status === "met" || best.isStandIn);
  return isOpen ? measured(verdict.detail) : verdict;
}

const DETAIL_WIDTH = 200;

/** `gpu` names the card that was opened, if one was. `rows` are verdicts with a `step` and a `check`. */
export function tableOf({ version, gpu, tiny, rows, seconds }) {
  const width = Math.max(...rows.map(({ step, check }) => `${step}: ${check}`.length));
  const lineOf = ({ step, check, status, detail }) => {
    const text = oneLine(detail);
    const cut = text.length > DETAIL_WIDTH ? `${text.slice(0, DETAIL_WIDTH)}…` : text;
    return `${status.padEnd(9)}${`${step}: ${check}`.padEnd(width + 2)}${cut}`;
  };
  const count = (wanted) => `${rows.filter(({ status }) => status === wanted).length} ${wanted}`;
  return [
    `rl-train ${version}`,
    gpu ? `On ${gpu}` : "NO GPU WAS USED for its kernels. Nothing below shows that they are right or fast on one.",
    ...(tiny ? ["A rehearsal on tiny models and batches: its times and ratios say nothing about the targets."] : []),
    "",
    ...rows.map(lineOf),
    "",
    `${["met", "missed", "failed", "skipped"].map(count).join(", ")}, in ${Math.round(seconds)} s`,
  ].join("\n");
}
