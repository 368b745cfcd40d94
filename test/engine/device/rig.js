import assert from "node:assert/strict";
import { byteSize, ELEMENT_BYTES } from "#dist/engine/device/tensor.js";
import { fromBf16, toBf16 } from "#dist/support/floats.js";
import { randomStream } from "#dist/support/random.js";
import { Matrix } from "./reference/matrix.js";
import { dequantised } from "./reference/quantised.js";

/** An odd multiple of 16, so tensors have the least alignment that the contract allows. */
const GUARD_BYTES = 528;
/** Repeated, these bits are NaN in bf16 and in fp32, and an index that is far out of range. */
const POISON = 0x7fe5;
/** How many rows a tensor with an extent has beyond it. They count as guard bytes. */
const SPARE_ROWS = 3;
/** The largest relative error of rounding to nearest. */
const ROUNDING = { bf16: 2 ** -8, f32: 2 ** -24 };
/** Kernels may flush tiny values to zero, and clamp the argument of `exp`. */
const NEGLIGIBLE = 1e-30;

function encode(dtype, values) {
  if (dtype === "i32") return Int32Array.from(values);
  return dtype === "bf16" ? toBf16(Float32Array.from(values)) : Float32Array.from(values);
}

function decode(dtype, bytes) {
  const { buffer } = Uint8Array.from(bytes);
  if (dtype === "i32") return new Int32Array(buffer);
  return dtype === "bf16" ? fromBf16(new Uint16Array(buffer)) : new Float32Array(buffer);
}

const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

/** `values` as a tensor of this type holds them. */
export function roundedTo(dtype, values) {
  return decode(dtype, bytesOf(encode(dtype, values)));
}

/** A standard normal number from a stream of uniform ones. */
export function normal(random) {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}

/**
 * The tensors of one op case. Each has a buffer of its own, with guard bytes on both sides.
 *
 * `rows` is a number, or what `batch` returns. `fill` is a list of values, the deviation of normal random values, or a
 * function of `(random, row, col)`. Random values depend on the order in which tensors are made, and on the row.
 */
export class Rig {
  #records = new Map();
  #extents = [];
  #writes = [];
  /** Every op that was run. */
  ops = [];

  /** With `extents`, batch rows are given by extent. `firstRow` makes the batch a later part of the same random rows. */
  constructor(device, precision, { extents = false, firstRow = 0 } = {}) {
    this.device = device;
    this.act = precision === "bf16" ? "bf16" : "f32";
    this.options = { extents, firstRow };
  }

  /** A row count that changes from batch to batch. */
  batch(count) {
    return { count, extent: this.options.extents ? this.#extents.push(count) - 1 : undefined };
  }

  /** A tensor that ops must not change. */
  input(dtype, rows, cols, fill) {
    return this.#place({ dtype, rows, cols, fill, role: "input" });
  }

  /** A tensor that ops update. */
  state(dtype, rows, cols, fill) {
    return this.#place({ dtype, rows, cols, fill, role: "output" });
  }

  /** A tensor that ops write, which starts as NaN. */
  output(dtype, rows, cols) {
    return this.#place({ dtype, rows, cols, role: "output" });
  }

  /** A tensor that starts as NaN, and whose content is the back end's own business. */
  scratch(dtype, rows, cols) {
    return this.#place({ dtype, rows, cols, role: "scratch" });
  }

  /** A packed weight of zeros. */
  packed(rows, cols, quantised) {
    return this.#place({ dtype: quantised ? "bf16" : this.act, rows, cols, role: "scratch", packed: true, quantised });
  }

  /** Room for `expand` to write a weight to. It starts as NaN. */
  room(rows, cols) {
    return this.#place({ dtype: "bf16", rows, cols, role: "room", packed: true });
  }

  /** A packed weight that ops must not change. Its values in `host` are those that it stands for. */
  async weight(rows, cols, fill, quantised) {
    const source = this.input(this.act, rows, cols, fill);
    const weight = this.packed(rows, cols, quantised);
    await this.run([{ op: quantised ? "quantise" : "pack", source, weight, firstRow: 0 }]);
    const matrix = quantised ? dequantised(this.host(source), quantised) : this.host(source);
    Object.assign(this.#records.get(weight), { role: "input", matrix, image: await this.#image(weight) });
    return weight;
  }

  /** A copy of `value` in which each tensor is the matrix that it started as. */
  host(value) {
    if (this.#records.has(value)) return this.#records.get(value).matrix?.copy();
    if (Array.isArray(value)) return value.map((each) => this.host(each));
    if (typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, this.host(each)]));
  }

  async run(ops, { repeat } = {}) {
    await Promise.all(this.#writes.splice(0));
    this.ops.push(...ops);
    const program = this.device.compile(ops);
    try {
      await this.device.run(program, { extents: this.#extents, repeat });
    } finally {
      this.device.free(program);
    }
  }

  async read(tensor) {
    const { count, bytes } = this.#records.get(tensor);
    return new Matrix(count, tensor.cols, decode(tensor.dtype, Buffer.from(await this.device.read(tensor, bytes))));
  }

  /**
   * Checks a tensor against a reference. An element may be off by the sum of:
   * - its own rounding, when stored;
   * - `roundings` roundings to act of each term's operands. One has a deviation under half its largest error, and the
   *   terms' errors are independent, so six deviations are `3·√roundings` times that error times the terms' size;
   * - fp32 arithmetic: a few operations on each term, and the random walk of a sum of `terms` of them (a whole unit in
   *   the last place each, since tensor cores truncate). `exp` multiplies that by its largest argument, `exponent`.
   */
  async expect(name, tensor, expected, { roundings = 0, terms = 0, exponent = 0 } = {}) {
    const operands = 3 * Math.sqrt(roundings) * ROUNDING[this.act];
    await this.#compare(name, tensor, expected, (i) => {
      const value = Math.abs(expected.values[i]);
      const size = Math.sqrt(expected.squares[i]);
      const arithmetic = (4 + Math.sqrt(terms + expected.terms[i])) * (1 + exponent) * 2 * ROUNDING.f32;
      const error = operands * size + arithmetic * (size + value);
      return error + ROUNDING[tensor.dtype] * (value + error) + NEGLIGIBLE;
    });
  }

  /** Checks that a tensor holds `values`, correctly rounded. */
  async expectExactly(name, tensor, values) {
    await this.#compare(name, tensor, { values: roundedTo(tensor.dtype, values) }, () => 0);
  }

  /** Checks the guard bytes and the inputs. Returns each output's bytes, and whether its rows are the batch's. */
  async finish() {
    const outputs = [];
    for (const [tensor, { role, image, bytes, inBatch }] of this.#records) {
      const now = await this.#image(tensor);
      const same = (start, end) => now.subarray(start, end).equals(image.subarray(start, end));
      const name = `a [${tensor.rows}, ${tensor.cols}] ${tensor.dtype} ${role}`;
      assert.ok(same(0, GUARD_BYTES), `the bytes before ${name} changed`);
      assert.ok(same(GUARD_BYTES + bytes), `the bytes after ${name} changed`);
      if (role === "input") assert.ok(same(0), `${name} changed`);
      if (role === "output") outputs.push({ inBatch, bytes: now.subarray(GUARD_BYTES, GUARD_BYTES + bytes) });
    }
    return outputs;
  }

  free() {
    for (const tensor of this.#records.keys()) this.device.free(tensor.buffer);
    this.#records.clear();
  }

  async #compare(name, tensor, expected, allowedAt) {
    const { values } = await this.read(tensor);
    assert.equal(values.length, expected.values.length, `${name} has the wrong size`);
    const isWrong = (i) =>
      values[i] !== expected.values[i] && !(Math.abs(values[i] - expected.values[i]) <= allowedAt(i));
    const wrong = [...values.keys()].filter(isWrong);
    if (wrong.length === 0) return;
    const [i] = wrong;
    assert.fail(
      `${name}[${Math.floor(i / tensor.cols)}, ${i % tensor.cols}] is ${values[i]}, not ${expected.values[i]} ` +
        `± ${allowedAt(i).toPrecision(2)} (${wrong.length} of ${values.length} values are wrong)`,
    );
  }

  async #image(tensor) {
    const { image } = this.#records.get(tensor);
    return Buffer.from(await this.device.read({ buffer: tensor.buffer, offset: 0 }, image.length));
  }

  #values(fill, firstRow, count, cols) {
    if (typeof fill === "object") return fill;
    const valueAt = typeof fill === "number" ? (random) => fill * normal(random) : fill;
    const random = randomStream(["op table", this.#records.size]);
    return Matrix.of(firstRow + count, cols, (row, col) => valueAt(random, row, col)).values.subarray(firstRow * cols);
  }

  #place({ dtype, rows, cols, fill, role, packed, quantised }) {
    const inBatch = typeof rows === "object";
    const { count, extent } = inBatch ? rows : { count: rows };
    const shape = { dtype, rows: count, cols, ...(packed && { packed }), ...(quantised && { quantised }) };
    const bytes = byteSize(shape);
    const spare = extent === undefined ? 0 : SPARE_ROWS * cols * ELEMENT_BYTES[dtype];
    const image = bytesOf(new Uint16Array(GUARD_BYTES + (bytes + spare) / 2).fill(POISON));
    let matrix;
    if (packed && role !== "room") image.fill(0, GUARD_BYTES, GUARD_BYTES + bytes);
    if (fill !== undefined) {
      const values = this.#values(fill, inBatch ? this.options.firstRow : 0, count, cols);
      assert.equal(values.length, count * cols);
      bytesOf(encode(dtype, values)).copy(image, GUARD_BYTES);
      matrix = new Matrix(count, cols, roundedTo(dtype, values));
    }
    const buffer = this.device.allocate(image.length);
    this.#writes.push(this.device.write({ buffer, offset: 0 }, image));
    const tensor = { buffer, offset: GUARD_BYTES, ...shape };
    if (extent !== undefined) Object.assign(tensor, { rows: count + SPARE_ROWS, extent });
    this.#records.set(tensor, { role, image, bytes, count, inBatch, matrix });
    return tensor;
  }
}
