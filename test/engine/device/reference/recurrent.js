/** The recurrent ops in fp64, a token at a time. `visible` lists each row's past and then the row itself. */
import { dot, Matrix } from "./matrix.js";

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const silu = (x) => x * sigmoid(x);
const siluSlope = (x) => sigmoid(x) * (1 + x * (1 - sigmoid(x)));

/** Calls `use(row, channel, sum, size, terms)`, where a term is a row of the input and its tap. */
function forSums({ x, taps, bias, gated, visible }, use) {
  const C = taps.cols;
  for (const [row, past] of visible.entries()) {
    for (let c = 0; c < C; c++) {
      const terms = past.slice(-taps.rows).map((from, i, all) => [from, taps.at(taps.rows - all.length + i, c)]);
      const parts = terms.map(([from, tap]) => tap * x.at(from, c) * (gated ? x.at(from, 2 * C + c) : 1));
      if (bias) parts.push(bias.at(0, c));
      use(
        row,
        c,
        parts.reduce((a, b) => a + b),
        Math.hypot(...parts),
        terms,
      );
    }
  }
}

export function convolve(op) {
  const { x, taps, gated } = op;
  const y = new Matrix(x.rows, taps.cols);
  forSums(op, (row, c, sum, size) => {
    const factor = gated ? x.at(row, taps.cols + c) : sigmoid(sum);
    y.add(row, c, sum * factor, gated ? size * factor : size);
  });
  return y;
}

export function convolveBackward(op) {
  const { x, taps, gated, dy } = op;
  const [dx, C] = [new Matrix(x.rows, x.cols), taps.cols];
  forSums(op, (row, c, sum, size, terms) => {
    const gradient = dy.at(row, c) * (gated ? x.at(row, C + c) : siluSlope(sum));
    if (gated) dx.add(row, C + c, dy.at(row, c) * sum, dy.at(row, c) * size);
    for (const [from, tap] of terms) {
      if (gated) dx.add(from, 2 * C + c, gradient * tap * x.at(from, c));
      // The slope of silu passes through 0, and its error does not.
      const term = gradient * tap * (gated ? x.at(from, 2 * C + c) : 1);
      dx.add(from, c, term, gated ? term : dy.at(row, c) * tap);
    }
  });
  return dx;
}

const lengthOf = (vector) => Math.sqrt(dot(vector, vector) + 1e-6);

/** Everything about each token of one head. A state is a list of its columns. */
function tokensOf({ qkv, controls, decays, heads, keyHeads, keyDim: K, valueDim: V, visible }, head) {
  const qAt = Math.floor(head / (heads / keyHeads)) * K;
  const at = { q: qAt, k: qAt + keyHeads * K, v: 2 * keyHeads * K + head * V, b: controls.cols - 2 * heads + head };
  const zeros = Array.from({ length: V }, () => new Float64Array(K));
  const tokens = [];
  for (const [row, past] of visible.entries()) {
    const unit = (first) => qkv.slice(row, first, K).map((value, _, all) => value / lengthOf(all));
    const [q, k] = [unit(at.q), unit(at.k)];
    const a = controls.at(row, at.b + heads) + decays.at(1, head);
    const [alpha, beta] = [
      Math.exp(-Math.exp(decays.at(0, head)) * Math.log1p(Math.exp(a))),
      sigmoid(controls.at(row, at.b)),
    ];
    const before = tokens[past.at(-2)];
    const decayed = (before?.state ?? zeros).map((column) => column.map((value) => alpha * value));
    const error = decayed.map((column, j) => qkv.at(row, at.v + j) - dot(column, k));
    const state = decayed.map((column, j) => column.map((value, i) => value + k[i] * beta * error[j]));
    tokens.push({ row, q, k, a, alpha, beta, before, decayed, error, state });
  }
  return { tokens, at };
}

/** A value comes through many sums, so its size is taken as that of a typical value among `count` columns. */
function sizeAlike(matrix, first, count, terms) {
  const { values } = matrix.columns(first, count);
  for (let row = 0; row < matrix.rows; row++) {
    const range = [row * matrix.cols + first, row * matrix.cols + first + count];
    matrix.squares.fill(dot(values, values) / values.length, ...range);
    matrix.terms.fill(terms, ...range);
  }
}

export function deltaRule(op) {
  const { heads, keyDim: K, valueDim: V } = op;
  const y = new Matrix(op.qkv.rows, heads * V);
  for (let head = 0; head < heads; head++) {
    for (const { row, q, state } of tokensOf(op, head).tokens)
      for (const [j, column] of state.entries()) y.add(row, head * V + j, dot(column, q) / Math.sqrt(K));
    sizeAlike(y, head * V, V, K * y.rows);
  }
  return y;
}

export function deltaRuleBackward(op) {
  const { qkv, controls, decays, dy, heads, keyHeads, keyDim: K, valueDim: V } = op;
  const [dQkv, dControls] = [new Matrix(qkv.rows, qkv.cols), new Matrix(qkv.rows, controls.cols)];
  for (let head = 0; head < heads; head++) {
    const { tokens, at } = tokensOf(op, head);
    for (const token of tokens) token.dState = token.state.map(() => new Float64Array(K));
    for (const { row, q, k, a, alpha, beta, before, decayed, error, state, dState } of tokens.toReversed()) {
      const [dq, dk] = [new Float64Array(K), new Float64Array(K)];
      for (const [j, gradient] of dState.entries()) {
        const dOut = dy.at(row, head * V + j) / Math.sqrt(K);
        for (let i = 0; i < K; i++) gradient[i] += q[i] * dOut;
        const du = dot(gradient, k);
        for (let i = 0; i < K; i++) {
          dq[i] += state[j][i] * dOut;
          dk[i] += beta * (gradient[i] * error[j] - du * decayed[j][i]);
          gradient[i] -= beta * du * k[i];
          if (before) before.dState[j][i] += alpha * gradient[i];
        }
        dQkv.add(row, at.v + j, beta * du);
        dControls.add(row, at.b, du * error[j] * beta * (1 - beta));
        dControls.add(row, at.b + heads, -dot(gradient, decayed[j]) * Math.exp(decays.at(0, head)) * sigmoid(a));
      }
      for (const [first, unit, gradient] of [
        [at.q, q, dq],
        [at.k, k, dk],
      ]) {
        const [length, along] = [lengthOf(qkv.slice(row, first, K)), dot(unit, gradient)];
        for (let i = 0; i < K; i++) dQkv.add(row, first + i, (gradient[i] - unit[i] * along) / length);
      }
    }
    const terms = (K + V) * qkv.rows;
    for (const column of [at.b, at.b + heads]) sizeAlike(dControls, column, 1, terms);
  }
  for (const [first, count] of [
    [0, 2 * keyHeads * K],
    [2 * keyHeads * K, heads * V],
  ])
    sizeAlike(dQkv, first, count, (K + V) * qkv.rows);
  return { dQkv, dControls };
}

/** Calls `use` for each head of each row, with the factor by which its norm scales it. */
function forHeads({ x, gates, gain, heads, headDim, first, stride, eps }, use) {
  for (let row = 0; row < x.rows; row++) {
    for (let head = 0; head < heads; head++) {
      const [at, gateAt] = [head * headDim, first + head * stride];
      const values = x.slice(row, at, headDim);
      const inverse = gain ? (dot(values, values) / headDim + eps) ** -0.5 : 1;
      const gains = gain?.values ?? values.map(() => 1);
      use({ row, at, gateAt, values, inverse, gains, own: gates.slice(row, gateAt, headDim) });
    }
  }
}

export function gate(op) {
  const y = new Matrix(op.x.rows, op.x.cols);
  forHeads(op, ({ row, at, values, inverse, gains, own }) => {
    for (const [i, value] of values.entries())
      y.add(row, at + i, value * inverse * gains[i] * (op.gain ? silu : sigmoid)(own[i]));
  });
  return y;
}

export function gateBackward(op) {
  const { x, gates, gain, dy, headDim } = op;
  const [dx, dGates] = [new Matrix(x.rows, x.cols), new Matrix(x.rows, gates.cols)];
  forHeads(op, ({ row, at, gateAt, values, inverse, gains, own }) => {
    const scaled = own.map((value, i) => dy.at(row, at + i) * gains[i] * (gain ? silu : sigmoid)(value));
    for (const [i, value] of values.entries()) {
      dx.add(row, at + i, scaled[i] * inverse);
      for (let j = 0; gain && j < headDim; j++)
        dx.add(row, at + i, (-value * inverse ** 3 * scaled[j] * values[j]) / headDim);
      const outer = dy.at(row, at + i) * gains[i] * value * inverse;
      dGates.add(row, gateAt + i, outer * (gain ? siluSlope(own[i]) : sigmoid(own[i]) * sigmoid(-own[i])), outer);
    }
  });
  return { dx, dGates };
}
