/**
 * The least time that a piece of work can take: its operations over the peak rate, or its bytes over the bandwidth.
 * A multiplication and an addition are an operation each, and only matrix products and attention count.
 *
 * Work is a list of groups, `{ prompt, lengths }`: a prompt's token ids and the length of each of its completions.
 * With tools, `inserted` counts the tokens of each completion's results, which are fed and never predicted.
 * Ceilings are `{ flops, bandwidth, cacheBytes }`, in operations a second, bytes a second, and bytes.
 */
import { attentionsOf } from "#dist/engine/model/blocks/attention.js";
import { projectionsOf } from "#dist/engine/model/parts.js";
import { largest, sum } from "#dist/support/numbers.js";

const VALUE_BYTES = 2;
/** Of a projection. In the quantised forms, 64 values share a scale. */
const WEIGHT_BYTES = { bf16: VALUE_BYTES, int8: 1 + 2 / 64, nf4: 0.5 + 2 / 64 };

/**
 * A model's costs, with an adapter of `rank` on the default projections. `dense` and `lora` are operations for each token fed,
 * `head` for each token predicted, and `attention` for each pair of a query and a key. A layer whose window is shorter than
 * the `longest` sequence has its attention left out, so that a floor is never too high.
 */
export function costsOf(architecture, rank = 0, longest = Infinity, precision = "bf16") {
  const { hidden, vocab } = architecture;
  const projections = projectionsOf(architecture);
  const attentions = attentionsOf(architecture).filter(({ window }) => (window ?? Infinity) >= longest);
  const weights = sum(projections.map(({ rows, cols }) => rows * cols));
  const adapter = rank * sum(projections.map(({ rows, cols, isOptional }) => (isOptional ? 0 : rows + cols)));
  return {
    dense: 2 * weights,
    lora: 2 * adapter,
    head: 2 * vocab * hidden,
    attention: 4 * sum(attentions.map(({ heads, headDim }) => heads * headDim)),
    weightBytes: WEIGHT_BYTES[precision] * weights + VALUE_BYTES * (adapter + vocab * hidden),
    keyValueBytes: VALUE_BYTES * 2 * sum(attentions.map(({ kvHeads, headDim }) => kvHeads * headDim)),
  };
}

/** The keys that the tokens at positions `from` up to `to` attend to, their own included. */
const pairsOf = (from, to) => (to * (to + 1) - from * (from + 1)) / 2;

/**
 * Gives each group `shared`: how many of its prompt's first tokens an earlier group has too. Those that finish last come
 * first, so a shared token belongs to the group that needs it longest.
 */
function withShared(groups) {
  const root = new Map();
  return groups
    .toSorted((a, b) => largest(b.lengths) - largest(a.lengths))
    .map((group) => {
      let [node, shared] = [root, 0];
      for (const token of group.prompt) {
        if (node.has(token)) shared++;
        else node.set(token, new Map());
        node = node.get(token);
      }
      return { ...group, shared };
    });
}

/** The counts of one pass over the groups. A completion's last token is predicted, and never fed. */
export function countsOf(groups) {
  const counts = { fed: 0, pairs: 0, predicted: 0 };
  for (const { prompt, lengths, inserted, shared } of withShared(groups)) {
    const fed = lengths.map((length, i) => length - 1 + (inserted?.[i] ?? 0));
    counts.fed += prompt.length - shared + sum(fed);
    counts.pairs += pairsOf(shared, prompt.length);
    counts.pairs += sum(fed.map((count) => pairsOf(prompt.length, prompt.length + count)));
    counts.predicted += sum(lengths);
  }
  return counts;
}

export function forwardOps(costs, { fed, pairs, predicted }) {
  return fed * (costs.dense + costs.lora) + pairs * costs.attention + predicted * costs.head;
}

/** A frozen weight needs only its input's gradient. The adapter and attention need one for each operand. */
export function backwardOps(costs, counts) {
  return forwardOps({ ...costs, lora: 2 * costs.lora, attention: 2 * costs.attention }, counts);
}

/** One step for the prompts, and one for each further token. Each takes the longer of its operations and its reads. */
export function samplingFloor(costs, groups, { flops, bandwidth, cacheBytes = 0 }) {
  const seconds = (counts, cachedTokens) => {
    const bytes = costs.weightBytes + cachedTokens * costs.keyValueBytes - cacheBytes;
    return Math.max(forwardOps(costs, counts) / flops, bytes / bandwidth);
  };
  const ordered = withShared(groups);
  let total = seconds(countsOf(groups.map(({ prompt }) => ({ prompt, lengths: [1] }))), 0);
  for (let done = 1; done < largest(ordered[0].lengths); done++) {
    let [rows, pairs, cachedTokens] = [0, 0, 0];
    for (const { prompt, lengths, shared } of ordered) {
      const running = lengths.filter((length) => length > done).length;
      if (running === 0) break;
      rows += running;
      pairs += running * (prompt.length + done);
      cachedTokens += prompt.length - shared + running * (done - 1);
    }
    total += seconds({ fed: rows, pairs, predicted: rows }, cachedTokens);
  }
  // A tool's result may be fed in any step, so it counts only towards the operations of them all.
  const all = countsOf(groups);
  const sharedHeadRows = sum(groups.map(({ lengths }) => lengths.length - 1));
  return Math.max(total, forwardOps(costs, { ...all, predicted: all.predicted - sharedHeadRows }) / flops);
}

/** Forward and backward. */
export function sftFloor(costs, groups, { flops }) {
  const counts = countsOf(groups);
  return (forwardOps(costs, counts) + backwardOps(costs, counts)) / flops;
}

/** The same, and the reference pass with no adapter. */
export function dpoFloor(costs, groups, ceilings) {
  return sftFloor(costs, groups, ceilings) + forwardOps({ ...costs, lora: 0 }, countsOf(groups)) / ceilings.flops;
}

/**
 * Sampling, the reference pass with no adapter, and the backward pass. Sampling is the policy's forward pass too, unless
 * it `repeatsForward`, as a GPU does.
 */
export function grpoFloor(costs, groups, ceilings, repeatsForward = false) {
  const counts = countsOf(groups);
  const forward = repeatsForward ? forwardOps(costs, counts) : 0;
  const passes = forwardOps({ ...costs, lora: 0 }, counts) + forward + backwardOps(costs, counts);
  return samplingFloor(costs, groups, ceilings) + passes / ceilings.flops;
}
