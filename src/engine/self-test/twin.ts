/** A device that runs each op alone on a GPU and on the CPU, from the same inputs, and fails where they disagree. */
import { fromBf16 } from "../../support/floats.js";
import type { Device } from "../device/device.js";
import type { Op, Sample } from "../device/ops.js";
import { byteSize, type Tensor } from "../device/tensor.js";
import type { Steer } from "../sampling/choice.js";
import { outputsOf, type Values, worstRow } from "./agreement.js";
import { uniform, wrongDraw } from "./draws.js";

/** The rows of a tensor that a run uses. */
function usedPart(tensor: Tensor, extents: readonly number[]): Tensor {
  const first = tensor.skip === undefined ? 0 : extents[tensor.skip]!;
  const end = tensor.extent === undefined ? tensor.rows : extents[tensor.extent]!;
  return { ...tensor, offset: tensor.offset + byteSize({ ...tensor, rows: first }), rows: end - first };
}

function valuesOf({ dtype }: Tensor, bytes: ArrayBuffer): Values {
  if (dtype === "bf16") return fromBf16(new Uint16Array(bytes));
  return dtype === "f32" ? new Float32Array(bytes) : new Int32Array(bytes);
}

/** Reads a `sample` op's inputs, and returns the check of its draws for after it has run. */
async function drawChecker(gpu: Device, op: Sample, extents: readonly number[]): Promise<() => Promise<void>> {
  const read = async (...tensors: Tensor[]) => {
    const parts = tensors.map((tensor) => usedPart(tensor, extents));
    return Promise.all(parts.map(async (part) => valuesOf(part, await gpu.read(part, byteSize(part)))));
  };
  const [logits, temperatures, keys, positions, counts] = await read(
    op.logits,
    op.temperatures,
    op.keys,
    op.positions,
    op.counts,
  );
  const { steering } = op;
  const [rules, shares, edits, masks] = steering
    ? await read(steering.rules, steering.shares, steering.edits, steering.masks)
    : [];
  const steerOf = (row: number): Steer => {
    const [, first = 0, count = 0, mask = -1, topK = 0] = rules!.subarray(5 * row);
    return {
      edits: edits!.subarray(4 * first, 4 * (first + count)),
      mask: mask < 0 ? undefined : (masks as Int32Array).subarray(mask * steering!.masks.cols),
      topK,
      topP: shares![2 * row]!,
      minP: shares![2 * row + 1]!,
    };
  };
  return async () => {
    const [tokens, sampled, logProbs] = await read(op.tokens, op.sampled, op.logProbs);
    for (const [row, position] of positions!.entries()) {
      if (position < 0) continue;
      const cell = row * op.sampled.cols + counts![row]!;
      if (sampled![cell] !== tokens![row]) throw new Error(`row ${row} records another token than it goes on with`);
      const wrong = wrongDraw({
        logits: logits!.subarray(row * op.logits.cols, (row + 1) * op.logits.cols),
        temperature: temperatures![row]!,
        random: uniform(keys!.subarray(2 * row), position),
        token: tokens![row]!,
        logProb: logProbs![cell]!,
        steer: steering && steerOf(row),
      });
      if (wrong) throw new Error(`in row ${row}, ${wrong}`);
    }
  };
}

export interface TwinListener {
  /** Called before an op runs. After a failure, no other op does. */
  onOp(op: Op["op"]): void;
  /** Called with each error that passed, as a share of its tolerance. */
  onError(share: number): void;
}

/** After each op the CPU takes over the GPU's results, so errors do not add up, and what is read is the GPU's. */
export function twin(gpu: Device, cpu: Device, listener: TwinListener): Device {
  const cpuBuffers = new Map<number, number>();
  const programs = new Map<number, { op: Op; gpu: number; cpu: number }[]>();
  const onCpu = <T>(value: T): T =>
    JSON.parse(JSON.stringify(value, (key, each) => (key === "buffer" ? cpuBuffers.get(each) : each)));
  let last: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(work: () => Promise<T>): Promise<T> => {
    const result = last.then(work);
    last = result;
    // Its caller may never wait for it. Every later call then has its failure.
    result.catch(() => {});
    return result;
  };

  async function compare(op: Op, extents: readonly number[]): Promise<void> {
    for (const { name, tensor, tolerance, writes } of outputsOf(op)) {
      const part = usedPart(tensor, extents);
      const size = byteSize(part);
      const [actual, expected] = await Promise.all([gpu.read(part, size), cpu.read(onCpu(part), size)]);
      await cpu.write(onCpu(part), new Uint8Array(actual));
      if (tolerance === undefined) continue;
      const written = (bytes: ArrayBuffer) => {
        const values = valuesOf(part, bytes);
        return writes ? values.map((value, i) => (writes(i % part.cols) ? value : 0)) : values;
      };
      const { row, error } = worstRow(written(actual), written(expected), part.cols);
      if (!(error <= tolerance)) {
        const percent = (share: number) => `${(100 * share).toPrecision(2)}%`;
        const how = Number.isFinite(error)
          ? `is ${percent(error)} off the CPU's, where rounding explains ${percent(tolerance)}`
          : "is not finite";
        throw new Error(`from row ${row}, its ${name} [${part.rows}, ${part.cols}] ${how}`);
      }
      if (error > 0) listener.onError(error / tolerance);
    }
  }

  return {
    ...gpu,
    allocate(bytes) {
      const buffer = gpu.allocate(bytes);
      cpuBuffers.set(buffer, cpu.allocate(bytes));
      return buffer;
    },
    write(to, data) {
      const copy = new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
      return inTurn(async () => void (await Promise.all([gpu.write(to, copy), cpu.write(onCpu(to), copy)])));
    },
    read: (from, bytes) => inTurn(() => gpu.read(from, bytes)),
    compile(ops) {
      const steps = ops.map((op) => ({ op, gpu: gpu.compile([op]), cpu: cpu.compile([onCpu(op)]) }));
      programs.set(steps[0]!.gpu, steps);
      return steps[0]!.gpu;
    },
    run: (program, { extents = [], repeat = 1 } = {}) =>
      inTurn(async () => {
        for (let pass = 0; pass < repeat; pass++) {
          for (const { op, ...step } of programs.get(program)!) {
            listener.onOp(op.op);
            const checkDraws = op.op === "sample" ? await drawChecker(gpu, op, extents) : undefined;
            await Promise.all([gpu.run(step.gpu, { extents }), cpu.run(step.cpu, { extents })]);
            await checkDraws?.();
            await compare(op, extents);
          }
        }
      }),
    // The twin lives for one test, and closing its two devices frees everything.
    free() {},
    discard() {},
  };
}
