/** The segments of an attention problem, as sequences that go through the KV cache. */
import { PAGE_TOKENS } from "#dist/engine/device/ops.js";
import { sum } from "#dist/support/numbers.js";
import { randomStream, shuffled } from "#dist/support/random.js";
import { segmentsOf } from "./cases/segments.js";
import { range } from "./reference/attention.js";
import { Matrix } from "./reference/matrix.js";
import { normal, roundedTo } from "./rig.js";

export function headsOf({ heads, kvHeads, headDim, window, scale }) {
  return { heads, kvHeads, headDim, ...(window && { window }), ...(scale && { scale }) };
}

/**
 * The segments as sequences, with pages in a shuffled order. A parent's own prefix goes up to its end, so a grandparent
 * must fill whole pages.
 */
function sequencesOf(segments) {
  const pageCounts = segments.map(([, length]) => Math.ceil(length / PAGE_TOKENS));
  const pageCount = sum(pageCounts) + 2;
  const free = shuffled(range(0, pageCount), ["pages"]);
  const ownPages = pageCounts.map((count) => free.splice(0, count));
  const sequences = [];
  for (const [i, [start, length, parent]] of segments.entries()) {
    const { prefixLength: firstPosition = 0, pages = [] } = sequences[parent] ?? {};
    const isPrefix = parent < 0 || segments[i + 1]?.[2] === i;
    const prefixLength = firstPosition + (isPrefix ? length : 0);
    sequences.push({ start, length, parent, done: 0, firstPosition, prefixLength, pages: [...pages, ...ownPages[i]] });
  }
  // One page that no sequence uses fills the rest of each row of the page table.
  const width = Math.max(0, ...sequences.map(({ pages }) => pages.length)) + 1;
  for (const { pages } of sequences) pages.push(...Array(width - pages.length).fill(free[0]));
  return { sequences, pageCount, width };
}

/**
 * What each run takes of each sequence: `[sequence, rows]`, where no rows means one masked row. A run takes up to the
 * next of `chunks` rows (the last size repeats), and a child starts once its parent is done.
 */
function* runsOf(sequences, { chunks, masked }) {
  const isDone = ({ done, length }) => done === length;
  for (let step = 0; step === 0 || !sequences.every(isDone); step++) {
    const chunk = chunks[Math.min(step, chunks.length - 1)];
    const run = sequences.flatMap((sequence) => {
      const ready = !isDone(sequence) && (sequence.parent < 0 || isDone(sequences[sequence.parent]));
      if (!ready) return masked ? [[sequence, []]] : [];
      return [[sequence, range(sequence.start + sequence.done, Math.min(chunk, sequence.length - sequence.done))]];
    });
    for (const [sequence, rows] of run) sequence.done += rows.length;
    yield run;
  }
}

export function seededQkv(rig, { groups, heads, kvHeads, headDim, spread = 2 }) {
  const random = randomStream(["paged attention"]);
  const all = Matrix.of(sum(groups.flat(2)), (heads + 2 * kvHeads) * headDim, () => normal(random) * spread ** 0.5);
  return new Matrix(all.rows, all.cols, roundedTo(rig.act, all.values));
}

/**
 * Feeds the rows of `qkv` through the cache, and calls `afterRun(op, sources)` with the row that each of an op's rows
 * came from, or −1. Returns every row's `y` and `logSums`.
 */
export async function throughCache(rig, settings, qkv, afterRun) {
  const { groups, heads, kvHeads, headDim, borrows } = settings;
  const { sequences, pageCount, width } = sequencesOf(segmentsOf(groups));
  const cache = rig.scratch(rig.act, pageCount, 2 * kvHeads * headDim * PAGE_TOKENS);
  const results = { y: new Matrix(qkv.rows, heads * headDim), logSums: new Matrix(qkv.rows, heads) };
  for (const run of runsOf(sequences, settings)) {
    const [sources, positions, table] = [[], [], []];
    for (const [{ start, firstPosition, prefixLength }, own] of run) {
      table.push(sources.length, Math.max(1, own.length), prefixLength);
      sources.push(...(own.length > 0 ? own : [-1]));
      positions.push(...(own.length > 0 ? own.map((row) => firstPosition + row - start) : [-1]));
    }
    const [rows, sequenceRows] = [rig.batch(sources.length), rig.batch(run.length)];
    const qkvAt = (_, row, col) => (sources[row] < 0 ? Number.NaN : qkv.at(sources[row], col));
    const keysAndValuesAt = (_, row, col) => (col < results.y.cols ? 0 : qkvAt(_, row, col));
    const op = {
      op: "pagedAttention",
      ...headsOf(settings),
      qkv: rig.input(rig.act, rows, qkv.cols, borrows ? keysAndValuesAt : qkvAt),
      positions: rig.input("i32", rows, 1, positions),
      sequences: rig.input("i32", sequenceRows, 3, table),
      pageTable: rig.input("i32", sequenceRows, width, (_, row, col) => run[row][0].pages[col]),
      cache,
      y: rig.output(rig.act, rows, results.y.cols),
      logSums: rig.output("f32", rows, heads),
    };
    const borrower = borrows && { ...op, qkv: undefined, queries: rig.input(rig.act, rows, results.y.cols, qkvAt) };
    await rig.run(borrows ? [op, borrower] : [op], settings);
    await afterRun?.(op, sources);
    for (const [name, all] of Object.entries(results)) {
      const part = await rig.read(op[name]);
      for (const [row, source] of sources.entries()) if (source >= 0) all.slice(source).set(part.slice(row));
    }
  }
  return results;
}
