/** Ratios between the sides, and the CPU targets that they are held to. */
import { withLentPeers } from "./cases.js";

/** How many times as fast as a peer rl-train is, by the token. A peer that had no warm-up is set beside our first step. */
export function speedRatio(ours, peer) {
  return (peer.seconds * ours.tokens) / ((peer.isCold ? ours.firstStep : ours.seconds) * peer.tokens);
}

/** A row for each peer of each case that both it and rl-train finished. */
export function comparisonsOf(cases) {
  return Object.entries(withLentPeers(cases)).flatMap(([name, { spec, sides: { ours, ...peers } = {} }]) =>
    Object.entries(peers)
      .filter(([, peer]) => !peer.error)
      .map(([peerName, peer]) => ({
        name,
        spec,
        peerName,
        speed: speedRatio(ours, peer),
        memory: spec.work === "grpo" && ours.peakBytes && peer.peakBytes ? ours.peakBytes / peer.peakBytes : undefined,
      })),
  );
}

const isWork = (work, peer) => (row) =>
  row.spec.work === work && !row.spec.firstToken && (peer === undefined || row.peerName === peer);
const hasTools = (row) => row.spec.turns !== undefined;
const isReference = (row) => row.spec.reference === true;
const hasBudget = (row) => row.spec.budget !== undefined;
const isOtherGrpo = (row) => isWork("grpo")(row) && !isReference(row) && !hasBudget(row);
const of135m = (covers) => (row) => covers(row) && row.spec.model === "SmolLM2-135M";

/** The least speed-ups that depend on the kind of processor. The first kind that fits a machine's name counts. */
const KINDS = [
  [/AVX-512 BF16.*family 26 /, { reference: 10, grpo: 8, budget: 6.5, sft: 5.5, evaluation: 6 }],
  [/AVX-512 BF16/, { reference: 7, grpo: 6, sft: 4, evaluation: 5 }],
  [/AVX2/, { reference: 5, grpo: 4.5, budget: 3.9, sft: 3, evaluation: 4.4 }],
];

const speed = (title, covers, least) => ({ title, covers, measure: "speed", least });

/** Each has a `measure` of the rows that it `covers`, and the `least` or `most` that this may be, if it is a target. */
function targetsOn(machine) {
  const least = KINDS.find(([kind]) => kind.test(machine))?.[1] ?? {};
  const isEvaluation = isWork("eval", "transformers");
  return [
    speed("Reference GRPO step, speed over TRL's", isReference, least.reference),
    speed("Every other GRPO step, speed over TRL's", isOtherGrpo, least.grpo),
    { title: "GRPO with tools, speed-up over the best single-turn one", covers: hasTools, measure: "lead", least: 1 },
    speed("GRPO with a small budget, speed over TRL's", hasBudget, least.budget),
    { title: "GRPO with a small budget, peak memory over TRL's", covers: hasBudget, measure: "memory", most: 1 / 3 },
    speed("SFT of 135M, speed over TRL's", of135m(isWork("sft")), least.sft),
    speed("All SFT, speed over TRL's", isWork("sft"), 2),
    speed("DPO, speed over TRL's", isWork("dpo"), 4),
    speed("Evaluating 135M, speed over transformers'", of135m(isEvaluation), least.evaluation),
    speed("All evaluation, speed over transformers'", isEvaluation, 4),
    speed("Evaluation, speed over llama.cpp's", isWork("eval", "llama.cpp"), 1.5),
    speed("Serving, speed over llama.cpp's", isWork("serve", "llama.cpp"), 3),
    speed("One sequence, speed over llama.cpp's", isWork("generate", "llama.cpp"), 1),
    speed("One sequence, speed over Transformers.js's", isWork("generate", "transformers.js"), 1),
    speed("Command to first token, speed over TRL's or transformers'", (row) => row.spec.firstToken, 2),
  ];
}

/** The least speed-up that a case must have over a peer, if it has a target. */
export function speedTarget(machine, row) {
  const targets = targetsOn(machine).filter(
    ({ measure, least, covers }) => measure === "speed" && least && covers(row),
  );
  return targets.length > 0 ? Math.max(...targets.map(({ least }) => least)) : undefined;
}

/** Each target with its `worst` and `best` case, and `met`: whether the worst meets it. All are absent if unmeasured. */
export function judge(machine, cases) {
  const compared = comparisonsOf(cases);
  const singleTurn = compared.filter((row) => isWork("grpo")(row) && !hasTools(row)).map((row) => row.speed);
  const rows = compared.map((row) => ({
    ...row,
    lead: singleTurn.length > 0 ? row.speed / Math.max(...singleTurn) : undefined,
  }));
  return targetsOn(machine).map(({ covers, measure, ...target }) => {
    const values = rows
      .filter((row) => covers(row) && row[measure] !== undefined)
      .map((row) => ({ name: row.name, value: row[measure] }))
      .sort((a, b) => (target.most ? b.value - a.value : a.value - b.value));
    const [worst, best] = [values[0], values.at(-1)];
    const bounded = worst && (target.least ?? target.most) !== undefined;
    const met = bounded ? worst.value >= (target.least ?? 0) && worst.value <= (target.most ?? Infinity) : undefined;
    return { ...target, measure, worst, best, met };
  });
}
