/** Ratios between the sides, and the CPU targets that they are held to. */

/** How many times as fast as a peer rl-train is, by the token. */
export function speedRatio(ours, peer) {
  return (peer.seconds * ours.tokens) / (ours.seconds * peer.tokens);
}

/** A row for each peer of each case that both it and rl-train finished. */
export function comparisonsOf(cases) {
  return Object.entries(cases).flatMap(([name, { spec, sides: { ours, ...peers } = {} }]) =>
    Object.entries(peers)
      .filter(([, peer]) => !peer.error)
      .map(([peerName, peer]) => ({
        name,
        spec,
        peerName,
        speed: speedRatio(ours, peer),
        memory: spec.work === "grpo" && ours.peakBytes && peer.peakBytes ? ours.peakBytes / peer.peakBytes : undefined,
        overFloor: ours.seconds / ours.floor,
      })),
  );
}

const isWork = (work, peer) => (row) =>
  row.spec.work === work && !row.spec.firstToken && (peer === undefined || row.peerName === peer);
const hasTools = (row) => row.spec.turns !== undefined;
const isReference = (row) => row.spec.reference === true;

function referenceTarget(machine) {
  const [, family, model] = /AMD.*family (\d+) model (\d+)/.exec(machine)?.map(Number) ?? [];
  const isZen3 = family === 25 && (model < 16 || (model >= 32 && model < 96));
  if (isZen3 || family === 26) {
    return { title: "Reference GRPO step, speed over TRL's", measure: "speed", least: isZen3 ? 4 : 8 };
  }
  return { title: "Reference GRPO step, time over the floor", measure: "overFloor", most: 1.6 };
}

const speed = (title, covers, least) => ({ title, covers, measure: "speed", least });

/** Each has a `measure` of the rows that it `covers`, and the `least` or `most` that this may be, if it is a target. */
function targetsOn(machine) {
  return [
    { ...referenceTarget(machine), covers: isReference },
    speed("All GRPO steps, speed over TRL's", isWork("grpo")),
    { title: "GRPO with tools, speed-up over the best single-turn one", covers: hasTools, measure: "lead", least: 1 },
    { title: "GRPO, peak memory over TRL's", covers: isWork("grpo"), measure: "memory", most: 1 / 3 },
    speed("SFT, speed over TRL's", isWork("sft"), 2),
    speed("Evaluation, speed over transformers'", isWork("eval", "transformers"), 4),
    speed("Evaluation, speed over llama.cpp's", isWork("eval", "llama.cpp"), 1.5),
    speed("Serving, speed over llama.cpp's", isWork("serve", "llama.cpp"), 1.5),
    speed("One sequence, speed over llama.cpp's", isWork("generate", "llama.cpp"), 1),
    speed("One sequence, speed over Transformers.js's", isWork("generate", "transformers.js"), 1),
    speed("Command to first token, speed over TRL's or transformers'", (row) => row.spec.firstToken, 2),
  ];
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
    return { ...target, worst, best, met };
  });
}
