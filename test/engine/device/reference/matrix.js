/**
 * A row-major matrix of fp64 sums. Beside each value it keeps how many terms went into it, and their size: the root of
 * the sum of their squares. Rounding errors grow with that size even where the terms cancel, so tolerances follow it.
 */
export class Matrix {
  constructor(rows, cols, values = []) {
    this.rows = rows;
    this.cols = cols;
    this.values = new Float64Array(rows * cols);
    this.values.set(values);
    this.squares = this.values.map((value) => value * value);
    this.terms = new Uint32Array(rows * cols);
  }

  static of(rows, cols, valueAt) {
    const values = Array.from({ length: rows * cols }, (_, i) => valueAt(Math.floor(i / cols), i % cols));
    return new Matrix(rows, cols, values);
  }

  at(row, col = 0) {
    return this.values[row * this.cols + col];
  }

  size(row, col = 0) {
    return Math.sqrt(this.squares[row * this.cols + col]);
  }

  /** `size` is given where the term is itself the result of a sum. */
  add(row, col, term, size = term) {
    const i = row * this.cols + col;
    this.values[i] += term;
    this.squares[i] += size * size;
    this.terms[i]++;
  }

  /** `count` values of a row, from column `first`. */
  slice(row, first = 0, count = this.cols) {
    return this.values.subarray(row * this.cols + first, row * this.cols + first + count);
  }

  copy() {
    return new Matrix(this.rows, this.cols, this.values);
  }

  transposed() {
    const result = Matrix.of(this.cols, this.rows, (row, col) => this.at(col, row));
    result.squares = Matrix.of(this.cols, this.rows, (row, col) => this.size(col, row) ** 2).values;
    return result;
  }

  /** `count` columns, from column `first`. */
  columns(first, count) {
    const result = Matrix.of(this.rows, count, (row, col) => this.at(row, first + col));
    result.squares = Matrix.of(this.rows, count, (row, col) => this.size(row, first + col) ** 2).values;
    return result;
  }

  /** The given rows, with zeros for −1. */
  pick(rows) {
    const result = new Matrix(rows.length, this.cols);
    for (const [row, source] of rows.entries()) {
      if (source < 0) continue;
      for (const field of ["values", "squares", "terms"]) {
        result[field].set(this[field].subarray(source * this.cols, (source + 1) * this.cols), row * this.cols);
      }
    }
    return result;
  }

  /** Adds `scale · a · b` to the columns from `first` on. */
  addProduct(a, b, { scale = 1, first = 0 } = {}) {
    for (let row = 0; row < a.rows; row++) {
      for (let k = 0; k < a.cols; k++) {
        const value = scale * a.at(row, k);
        const size = Math.max(Math.abs(value), scale * a.size(row, k));
        for (let col = 0; col < b.cols; col++) {
          const other = b.at(k, col);
          this.add(row, first + col, value * other, size * Math.max(Math.abs(other), b.size(k, col)));
        }
      }
    }
    return this;
  }
}

export function dot(a, b) {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += a[i] * b[i];
  return total;
}

/** The size of a dot product's terms. */
export function dotSize(a, b) {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += (a[i] * b[i]) ** 2;
  return Math.sqrt(total);
}

export function softmax(scores) {
  const top = scores.reduce((a, b) => Math.max(a, b));
  const logSum = top + Math.log(scores.reduce((total, score) => total + Math.exp(score - top), 0));
  return { logSum, probabilities: scores.map((score) => Math.exp(score - logSum)) };
}
