/** fp64 references for the ops that treat each row alone. `src/engine/device/ops.ts` gives the formulas. */
import { dot, dotSize, Matrix } from "./matrix.js";

function inverseRms(x, eps) {
  return 1 / Math.sqrt(dot(x, x) / x.length + eps);
}

function normalised(x, gain, eps) {
  const inverse = inverseRms(x, eps);
  return x.map((value, i) => gain[i] * value * inverse);
}

/** Calls `add(i, term, size)` with the two terms of each element's gradient. */
function addNormGradient({ x, gain, eps, dy, dySizes = dy }, add) {
  const inverse = inverseRms(x, eps);
  const gained = x.map((value, i) => value * gain[i]);
  const along = dot(dy, gained);
  const alongSize = Math.hypot(along, dotSize(dySizes, gained));
  for (let i = 0; i < x.length; i++) {
    const share = (x[i] * inverse ** 3) / x.length;
    add(i, gain[i] * dy[i] * inverse, gain[i] * dySizes[i] * inverse);
    add(i, -share * along, share * alongSize);
  }
}

export function rmsNorm({ x, gain, eps }) {
  const y = new Matrix(x.rows, x.cols);
  for (let row = 0; row < x.rows; row++) y.slice(row).set(normalised(x.slice(row), gain.values, eps));
  return y.copy();
}

/** Adds to `dx` in place, and returns it. */
export function rmsNormBackward({ x, gain, eps, dy, dx }) {
  for (let row = 0; row < x.rows; row++) {
    addNormGradient({ x: x.slice(row), gain: gain.values, eps, dy: dy.slice(row) }, (i, term, size) =>
      dx.add(row, i, term, size),
    );
  }
  return dx;
}

/** A head turned by its position's angles, or back by them if `direction` is −1, as a matrix of one row. */
function turned(head, angles, direction) {
  const half = angles.length / 2;
  const result = new Matrix(1, head.length);
  for (let i = 2 * half; i < head.length; i++) result.add(0, i, head[i]);
  for (let i = 0; i < half; i++) {
    const [cosine, sine] = [angles[i], direction * angles[half + i]];
    result.add(0, i, head[i] * cosine);
    result.add(0, i, -head[half + i] * sine);
    result.add(0, half + i, head[half + i] * cosine);
    result.add(0, half + i, head[i] * sine);
  }
  return result;
}

/** A copy of `source` with each head that changes left for `visit` to fill in. */
function eachRotatedHead({ heads, kvHeads, headDim, positions, table, gains, valueNorm }, source, visit) {
  const rotated = (heads + kvHeads) * headDim;
  const changed = valueNorm ? source.cols : rotated;
  const result = Matrix.of(source.rows, source.cols, (row, col) => (col < changed ? 0 : source.at(row, col)));
  for (let row = 0; row < source.rows; row++) {
    for (let first = 0; first < changed; first += headDim) {
      visit({
        of: (matrix) => matrix.slice(row, first, headDim),
        angles: first < rotated ? table.slice(Math.max(0, positions.at(row))) : [],
        gain: first < rotated ? gains?.slice(first < heads * headDim ? 0 : 1) : Array(headDim).fill(1),
        add: (i, term, size) => result.add(row, first + i, term, size),
      });
    }
  }
  return result;
}

export function rope(op) {
  return eachRotatedHead(op, op.qkv, ({ of, angles, gain, add }) => {
    const y = turned(gain ? normalised(of(op.qkv), gain, op.eps) : of(op.qkv), angles, 1);
    for (let i = 0; i < y.cols; i++) add(i, y.at(0, i), y.size(0, i));
  });
}

export function ropeBackward(op) {
  return eachRotatedHead(op, op.grad, ({ of, angles, gain, add }) => {
    const back = turned(of(op.grad), angles, -1);
    const dySizes = back.squares.map(Math.sqrt);
    if (gain) addNormGradient({ x: of(op.qkv), gain, eps: op.eps, dy: back.values, dySizes }, add);
    else for (let i = 0; i < back.cols; i++) add(i, back.at(0, i), dySizes[i]);
  });
}

const sigmoid = (value) => 1 / (1 + Math.exp(-value));

/** `gelu(x) = x/2 · (1 + tanh(√(2/π) · (x + 0.044715x³)))`, which is `x · sigmoid(argument)`, as SiLU is. */
function argumentOf(gate, gelu) {
  const root = 2 * Math.sqrt(2 / Math.PI);
  if (!gelu) return { argument: gate, slope: 1 };
  return { argument: root * (gate + 0.044715 * gate ** 3), slope: root * (1 + 3 * 0.044715 * gate ** 2) };
}

/** An fp32 `exp` loses relative precision in step with its argument, so sizes grow with the gate. */
const sizeAt = (gate, term) => term * (1 + Math.abs(gate) / 4);

export function swiglu({ gateUp, gelu }) {
  const y = new Matrix(gateUp.rows, gateUp.cols / 2);
  for (let row = 0; row < y.rows; row++) {
    for (let col = 0; col < y.cols; col++) {
      const gate = gateUp.at(row, col);
      const { argument } = argumentOf(gate, gelu);
      const term = gate * sigmoid(argument) * gateUp.at(row, y.cols + col);
      y.add(row, col, term, sizeAt(argument, term));
    }
  }
  return y;
}

export function swigluBackward({ gateUp, dy, gelu }) {
  const result = new Matrix(gateUp.rows, gateUp.cols);
  for (let row = 0; row < dy.rows; row++) {
    for (let col = 0; col < dy.cols; col++) {
      const [gate, up] = [gateUp.at(row, col), gateUp.at(row, dy.cols + col)];
      const { argument, slope } = argumentOf(gate, gelu);
      const s = sigmoid(argument);
      const through = dy.at(row, col) * s;
      for (const term of [through * up, through * up * gate * slope, -through * up * gate * slope * s]) {
        result.add(row, col, term, sizeAt(argument, term));
      }
      result.add(row, dy.cols + col, through * gate, sizeAt(argument, through * gate));
    }
  }
  return result;
}

/** A result is a difference from the cap, so it errs by a share of that. */
export function softCap({ logits, cap }) {
  const result = new Matrix(logits.rows, logits.cols);
  for (let row = 0; row < logits.rows; row++) {
    for (let col = 0; col < logits.cols; col++) result.add(row, col, cap * Math.tanh(logits.at(row, col) / cap), cap);
  }
  return result;
}
