/** Decides batch sizes, cache size and recomputation from a memory budget, before anything is allocated. */

import { InputError } from "../../support/errors.js";
import { formatBytes, largest } from "../../support/numbers.js";
import { layoutBytes } from "../device/memory.js";
import { type DeviceSettings, quantisationOf } from "../device/open.js";
import { QUANTISATIONS } from "../device/tensor.js";
import type { DeviceTraits } from "../device/traits.js";
import { adapterLayout } from "../model/adapter.js";
import { attentionsOf } from "../model/blocks/attention.js";
import { Kept, type KeptPlan } from "../model/kept.js";
import { Passes, type PassPlan } from "../model/passes.js";
import { slotBytes } from "../model/states.js";
import type { Architecture, LoraShape } from "../model/types.js";
import { type ModelShape, STAGING_BYTES, weightsLayout } from "../model/weights.js";
import { type DecodePlan, Decoder } from "./decoder.js";
import { pagesToFinish } from "./scheduler.js";
import { slotsFor } from "./state-slots.js";

/** The most that a job will ask of the engine. */
export interface Workload {
  /** The shape of its adapters, if it has any. */
  lora?: LoraShape;
  /** The longest prompt with its completion, in tokens. */
  sequenceTokens: number;
  /** How many replies it waits for at once. */
  replies: number;
  /**
   * Present if it scores or trains on given tokens: the tokens of its longest example and of its largest step. A
   * micro-batch holds `pairTokens` if the memory allows, as a pair that is parted takes one more forward pass.
   */
  training?: { exampleTokens: number; stepTokens: number; pairTokens?: number; isScoringOnly?: boolean };
  /** Present if it trains on what it samples: its longest prompt, a step's most tokens, and the user's wish to keep them. */
  sampled?: { promptTokens: number; tokens: number; keep: boolean | null };
  /** The bytes that the job's other models, such as judges, hold on each kind of device. They count in its budget. */
  taken?: Partial<Record<DeviceTraits["kind"], number>>;
}

export interface MemoryPlan {
  shape: ModelShape;
  decode: DecodePlan;
  passes: PassPlan | undefined;
  kept?: KeptPlan;
  budget: number;
  /** The KV cache and the activations take turns in one workspace, so `total` counts only the larger. */
  bytes: Record<"weights" | "adapters" | "buffers" | "cache" | "activations" | "kept" | "total", number>;
}

const DEFAULT_SHARE = 0.8;
/** The policy, the reference, the gradient, and AdamW's two moments. */
const TRAINING_COPIES = 5;
/** A group's prompt stands in each of its micro-batches, and the products need this many rows beside it to run well. */
const REPLY_ROWS = 384;

/** The largest whole number from `least` to `most` that `fits`, or `least`. */
function largestThat(fits: (value: number) => boolean, least: number, most: number): number {
  // Each try lays the model out, and memory is mostly ample.
  if (most > least && fits(most)) return most;
  let [low, high] = [least, most];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (fits(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The choices of a plan that can alter a result, within rounding. */
export type PlanChoices = Pick<DecodePlan, "rows" | "pages"> & Partial<Pick<PassPlan, "tokens" | "recompute">>;

export function choicesOf({ decode: { rows, pages }, passes }: MemoryPlan): PlanChoices {
  return { rows, pages, ...(passes && { tokens: passes.tokens, recompute: passes.recompute }) };
}

/** An `earlier` plan is kept while it fits the budget and the workload. */
export function planMemory(
  architecture: Architecture,
  workload: Workload,
  device: DeviceTraits & { freeBytes: number },
  settings: Pick<DeviceSettings, "precision" | "memory_budget">,
  earlier?: PlanChoices,
): MemoryPlan {
  const { lora, sequenceTokens, training, sampled } = workload;
  if (sequenceTokens > architecture.maxPositions) {
    throw new InputError(
      `The longest prompt and its reply may take ${sequenceTokens} tokens, and the model has room for ` +
        `${architecture.maxPositions}. Lower max_new_tokens, or shorten the prompt.`,
    );
  }
  const { sizes } = device;
  const taken = workload.taken?.[device.kind] ?? 0;
  const free = device.freeBytes - (device.isHostMemory ? taken : 0);
  const most =
    settings.memory_budget === null ? DEFAULT_SHARE * free : Math.min(settings.memory_budget * 2 ** 30 - taken, free);
  const budget = Math.max(0, Math.floor(most));
  const quantised = quantisationOf(settings.precision);
  const shape: ModelShape = {
    architecture,
    dtype: settings.precision === "fp32" ? "f32" : "bf16",
    positions: sequenceTokens,
    ...(quantised && { quantised, expands: device.expandsWeights }),
  };
  const weights = layoutBytes(weightsLayout(shape));
  const adapters = lora ? layoutBytes(adapterLayout(architecture, lora)) * (training ? TRAINING_COPIES : 1) : 0;

  const headDim = largest(attentionsOf(architecture).map((block) => block.headDim));

  const planOf = (decode: DecodePlan, passes: PassPlan | undefined, keeping?: KeptPlan): MemoryPlan => {
    const sampling = Decoder.bytes(shape, decode);
    const scoring = passes ? Passes.bytes(shape, passes) : { workspace: 0, own: 0 };
    const buffers = sampling.own + scoring.own + STAGING_BYTES + device.scratchBytes(sequenceTokens, headDim);
    const kept = keeping ? Kept.bytes(shape, keeping) : 0;
    const total = weights + adapters + buffers + Math.max(sampling.workspace, scoring.workspace) + kept;
    const bytes = {
      weights,
      adapters,
      buffers,
      cache: sampling.workspace,
      activations: scoring.workspace,
      kept,
      total,
    };
    return { shape, decode, passes, kept: keeping, budget, bytes };
  };
  const fits = (...parts: Parameters<typeof planOf>) => planOf(...parts).bytes.total <= budget;
  const keptOf = ({ rows }: DecodePlan, passes: PassPlan | undefined, tokens: number): KeptPlan | undefined =>
    passes && sampled && { lora, tokens, heads: sampled.tokens, headRows: passes.headRows, rows };
  const withSpareRoom = (decode: DecodePlan, passes: PassPlan | undefined) => {
    if (sampled && (sampled.keep ?? device.keepsSampled)) {
      const keeps = (tokens: number) => fits(decode, passes, keptOf(decode, passes, tokens));
      const tokens = largestThat(keeps, 0, passes?.recompute ? 0 : sampled.tokens);
      if (keeps(tokens)) return planOf(decode, passes, keptOf(decode, passes, tokens));
    }
    const roomy = passes && !passes.recompute && device.isMemoryBound ? { ...passes, keepAll: true } : passes;
    return planOf(decode, fits(decode, roomy) ? roomy : passes);
  };

  const rowPages = pagesToFinish(sequenceTokens);
  const isRecurrent = slotBytes(shape) > 0;
  const mostRows = Math.max(1, Math.min(workload.replies, sizes.rows));
  const decodeOf = (rows: number, pages: number): DecodePlan => ({
    lora,
    rows,
    pages,
    ...(isRecurrent && { slots: slotsFor(rows) }),
    steps: sizes.steps,
    fillTokens: Math.min(sizes.fillTokens, rows * sequenceTokens, 128 * (rows + 3)),
    buckets: device.replaysPrograms,
  });
  const passesOf = (tokens: number, recompute: boolean): PassPlan | undefined =>
    training && { lora, tokens, recompute, headRows: Math.min(sizes.headRows, Math.ceil(tokens / 4)) };

  const leastTokens = training?.exampleTokens ?? sequenceTokens;
  const smallest = planOf(decodeOf(1, rowPages), passesOf(leastTokens, true));
  if (smallest.bytes.total > budget) {
    const after = taken > 0 ? ` after ${formatBytes(taken)} for judges or a teacher` : "";
    const rest = smallest.bytes.total - weights;
    const smaller = QUANTISATIONS.find((form) => {
      const coded = { ...shape, dtype: "bf16", quantised: form, expands: device.expandsWeights } as const;
      return rest + layoutBytes(weightsLayout(coded)) <= budget;
    });
    throw new InputError(
      `This job needs at least ${formatBytes(smallest.bytes.total)} (${formatBytes(weights)} of it for the weights), and ` +
        `the memory budget is ${formatBytes(budget)}${after}. Raise memory_budget, or lower max_new_tokens, sft.max_length or ` +
        `lora.rank, or use a smaller model.${smaller ? ` It fits with precision "${smaller}".` : ""}`,
    );
  }
  if (earlier && earlier.pages >= rowPages && (!training || (earlier.tokens ?? 0) >= leastTokens)) {
    const kept = withSpareRoom(decodeOf(earlier.rows, earlier.pages), passesOf(earlier.tokens!, earlier.recompute!));
    if (kept.bytes.total <= budget) return kept;
  }
  // Recomputation costs a third more time, so it is used only where not even one sequence fits without it.
  // With no backward pass it costs nothing.
  const recompute = training?.isScoringOnly || !fits(smallest.decode, passesOf(leastTokens, false));
  // Replies are seldom all of full length, so a row is worth having if half of its pages are there.
  const leastPages = (rows: number) => Math.max(rowPages, Math.ceil((rows * rowPages) / 2));
  const rows = largestThat((n) => fits(decodeOf(n, leastPages(n)), passesOf(leastTokens, recompute)), 1, mostRows);
  const fewPages = decodeOf(rows, leastPages(rows));
  // The head's results save more for their size than further pages or rows of a micro-batch. Room is left for them
  // whatever the user wishes, so that the wish alters no result.
  const fitsWithHeads: typeof fits = (decode, passes) => fits(decode, passes, keptOf(decode, passes, 0));
  const hasRoom =
    device.keepsSampled && fitsWithHeads(fewPages, passesOf(leastTokens, recompute)) ? fitsWithHeads : fits;
  const wanted = Math.min(
    training?.stepTokens ?? 0,
    Math.max(sizes.passTokens, (sampled?.promptTokens ?? 0) + REPLY_ROWS, training?.pairTokens ?? 0),
  );
  const passes = passesOf(
    largestThat((n) => hasRoom(fewPages, passesOf(n, recompute)), leastTokens, wanted),
    recompute,
  );
  const pages = largestThat((n) => hasRoom(decodeOf(rows, n), passes), leastPages(rows), rows * rowPages);
  return withSpareRoom(decodeOf(rows, pages), passes);
}

export function describePlan({ shape, decode, passes, kept, bytes, budget }: MemoryPlan): string[] {
  const states = decode.slots ? ` and ${decode.slots} recurrent states` : "";
  const lines = [
    `weights: ${formatBytes(bytes.weights)}${shape.quantised ? ` (${shape.quantised})` : ""}`,
    `adapters, gradient and optimiser: ${formatBytes(bytes.adapters)}`,
    `other buffers: ${formatBytes(bytes.buffers)}`,
    `KV cache: ${formatBytes(bytes.cache)} (${decode.pages} pages${states}, for ${decode.rows} replies at once)`,
  ];
  if (passes) {
    const how = `micro-batches of ${passes.tokens} tokens${passes.recompute ? ", recomputed" : ""}`;
    lines.push(`activations: ${formatBytes(bytes.activations)} (${how}; in the same memory as the KV cache)`);
  }
  if (kept) lines.push(`kept from sampling: ${formatBytes(bytes.kept)} (up to ${kept.tokens} tokens, in spare memory)`);
  return [...lines, `total: ${formatBytes(bytes.total)} of a budget of ${formatBytes(budget)}`];
}
