/** fp64 references for attention. `visible[row]` lists the rows of `qkv` that a row attends to. */
import { dot, dotSize, Matrix, softmax } from "./matrix.js";

export function range(start, length) {
  return Array.from({ length }, (_, i) => start + i);
}

/** What each row sees, given `[start, length, parent]` segments. */
export function visibleRows(segments) {
  const upTo = ([start, , parent], count) => [
    ...(parent < 0 ? [] : upTo(segments[parent], segments[parent][1])),
    ...range(start, count),
  ];
  return segments.flatMap((segment) => range(1, segment[1]).map((count) => upTo(segment, count)));
}

function eachHead(op, visit) {
  const { qkv, queries = qkv, heads, kvHeads, headDim, visible, scale = 1 / Math.sqrt(headDim) } = op;
  visible.forEach((all, row) => {
    const sources = op.window ? all.slice(-op.window) : all;
    for (let head = 0; head < heads; head++) {
      const query = head * headDim;
      const key = (heads + Math.floor(head / (heads / kvHeads))) * headDim;
      const value = key + kvHeads * headDim;
      const q = queries.slice(row, query, headDim);
      const scores = sources.map((source) => scale * dot(q, qkv.slice(source, key, headDim)));
      visit({ row, head, sources, query, key, value, scale, scores, ...softmax(scores) });
    }
  });
}

/** `exponent` is the largest size of a score. */
export function attention(op) {
  const { qkv, heads, headDim } = op;
  const y = new Matrix(qkv.rows, heads * headDim);
  const logSums = new Matrix(qkv.rows, heads);
  let exponent = 0;
  eachHead(op, ({ row, head, sources, query, value, scores, logSum, probabilities }) => {
    exponent = Math.max(exponent, ...scores.map(Math.abs));
    logSums.add(row, head, logSum, 1);
    sources.forEach((source, j) => {
      for (let i = 0; i < headDim; i++) y.add(row, query + i, probabilities[j] * qkv.at(source, value + i));
    });
  });
  return { y, logSums, exponent };
}

/** With `accumulate`, it adds to the key and value gradients in `op.dQkv`. */
export function attentionBackward(op) {
  const { qkv, queries = qkv, dy, heads, headDim } = op;
  const { y } = attention(op);
  const isKept = (col) => (col < heads * headDim ? op.queries : op.accumulate);
  const dQkv = Matrix.of(qkv.rows, qkv.cols, (row, col) => (isKept(col) ? op.dQkv.at(row, col) : 0));
  const dQueries = op.queries ? new Matrix(queries.rows, queries.cols) : dQkv;
  eachHead(op, ({ row, sources, query, key, value, scale, probabilities }) => {
    const dOut = dy.slice(row, query, headDim);
    const average = dot(dOut, y.slice(row, query, headDim));
    // A kernel takes this average from the rounded `y`, so all of a row's scores share one error of this size.
    const averageSize = dotSize(dOut, y.slice(row, query, headDim));
    const averageKey = new Float64Array(headDim);
    sources.forEach((source, j) => {
      const p = probabilities[j];
      const excess = dot(dOut, qkv.slice(source, value, headDim)) - average;
      const dScore = scale * p * excess;
      const size = scale * p * Math.hypot(excess, averageSize);
      for (let i = 0; i < headDim; i++) {
        const q = queries.at(row, query + i);
        const k = qkv.at(source, key + i);
        averageKey[i] += p * k;
        dQueries.add(row, query + i, dScore * k, size * k);
        dQkv.add(source, key + i, dScore * q, size * q);
        dQkv.add(source, value + i, p * dOut[i]);
      }
    });
    for (let i = 0; i < headDim; i++) dQueries.add(row, query + i, 0, scale * averageSize * averageKey[i]);
  });
  return { dQkv, dQueries };
}
