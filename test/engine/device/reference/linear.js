/** fp64 references for the ops that multiply by a packed weight. `src/engine/device/ops.ts` gives the formulas. */
import { Matrix, softmax } from "./matrix.js";

export function loraHidden(x, { down, scale }) {
  return new Matrix(x.rows, down.cols).addProduct(x, down, { scale });
}

export function linear({ x, weight, bias, lora }) {
  const y = Matrix.of(x.rows, weight.rows, (_, col) => bias?.at(0, col) ?? 0).addProduct(x, weight.transposed());
  if (!lora) return { y };
  const hidden = loraHidden(x, lora);
  lora.parts.forEach(({ column, up }, part) => {
    y.addProduct(hidden.columns(part * up.rows, up.rows), up, { first: column });
  });
  return { y, hidden };
}

/** Returns `dx`, and adds to `lora.dDown` and each part's `dUp` in place. */
export function linearBackward({ dy, weight, x, lora }) {
  const dx = new Matrix(dy.rows, weight.cols).addProduct(dy, weight);
  if (!lora) return dx;
  const { down, hidden, scale, parts, dDown } = lora;
  const dHidden = new Matrix(dy.rows, down.cols);
  parts.forEach(({ column, up, dUp }, part) => {
    const own = dy.columns(column, up.cols);
    dUp.addProduct(hidden.columns(part * up.rows, up.rows).transposed(), own);
    dHidden.addProduct(own, up.transposed(), { first: part * up.rows });
  });
  dDown.addProduct(x.transposed(), dHidden, { scale });
  return dx.addProduct(dHidden, down.transposed(), { scale });
}

/** `exponent` is the largest size of a scaled logit. */
export function logProbs({ hidden, weight, targets, temperature, cap }) {
  const logits = new Matrix(hidden.rows, weight.rows).addProduct(hidden, weight.transposed(), {
    scale: 1 / temperature,
  });
  const limit = cap / temperature;
  if (cap) logits.values.set(logits.values.map((logit) => limit * Math.tanh(logit / limit)));
  const slope = (row, token) => (cap ? 1 - (logits.at(row, token) / limit) ** 2 : 1) / temperature;
  const result = {
    logProbs: new Matrix(hidden.rows, 1),
    entropies: new Matrix(hidden.rows, 1),
    dHidden: new Matrix(hidden.rows, hidden.cols),
    exponent: 0,
  };
  for (let row = 0; row < hidden.rows; row++) {
    const { logSum, probabilities } = softmax(logits.slice(row));
    const target = targets.at(row);
    result.logProbs.add(row, 0, logits.at(row, target) - logSum, 1);
    for (let col = 0; col < hidden.cols; col++)
      result.dHidden.add(row, col, weight.at(target, col) * slope(row, target));
    result.entropies.add(row, 0, 0, 1);
    probabilities.forEach((p, token) => {
      result.exponent = Math.max(result.exponent, Math.abs(logits.at(row, token)), logits.size(row, token));
      result.entropies.add(row, 0, p * (logSum - logits.at(row, token)));
      for (let col = 0; col < hidden.cols; col++) {
        result.dHidden.add(row, col, -p * weight.at(token, col) * slope(row, token));
      }
    });
  }
  return result;
}
