import assert from "node:assert/strict";
import { mean, sum } from "#dist/support/numbers.js";
import { dot, Matrix } from "../reference/matrix.js";
import { normal } from "../rig.js";

/** By row: plain, tied at a value with no exact sum, one left out, all but one left out, all left out, nearly tied. */
function rewardAt(random, row, col) {
  const value = normal(random);
  const none = Number.NaN;
  return [value, 0.1, col === 1 ? none : value, col === 0 ? value : none, none, 1 + value * 1e-4][row % 6];
}

export const groupAdvantage = {
  cases: [
    { groups: 7, size: 8, scale: false },
    { groups: 7, size: 7, scale: true },
    { groups: 0, size: 4, scale: true },
    { groups: 5, size: 1, scale: true },
    { groups: 300, size: 3, scale: false, extents: true },
    { groups: 6, size: 70, scale: true },
  ],
  async check(rig, { groups, size, scale }) {
    const rows = rig.batch(groups);
    const rewards = rig.input("f32", rows, size, rewardAt);
    const advantages = rig.output("f32", rows, size);
    await rig.run([{ op: "groupAdvantage", rewards, scale, advantages }]);
    const host = rig.host(rewards);
    const expected = Matrix.of(groups, size, (row, col) => {
      const scored = [...host.slice(row)].filter((reward) => !Number.isNaN(reward));
      if (Number.isNaN(host.at(row, col)) || new Set(scored).size === 1) return 0;
      const deviation = Math.sqrt(sum(scored.map((reward) => (reward - mean(scored)) ** 2)) / (scored.length - 1));
      return (host.at(row, col) - mean(scored)) / (scale ? deviation + 1e-4 : 1);
    });
    await rig.expect("advantages", advantages, expected);
  },
};

export const gradNorm = {
  cases: [
    { n: 1031 },
    { n: 1 },
    { n: 7, repeat: 2 },
    { n: 70001 },
    { n: 33, last: "NaN" },
    { n: 4099, last: "-Infinity" },
  ],
  async check(rig, { n, last = "30", repeat }) {
    const grad = rig.input("f32", 1, n, (random, _, col) => (col === n - 1 ? Number(last) : normal(random)));
    const norm = rig.output("f32", 1, 1);
    await rig.run([{ op: "gradNorm", grad, norm }], { repeat });
    const { values } = rig.host(grad);
    const expected = Math.sqrt(dot(values, values));
    if (Number.isFinite(expected)) await rig.expect("norm", norm, new Matrix(1, 1, [expected]), { terms: n });
    else assert.ok(!Number.isFinite((await rig.read(norm)).at(0)), "the norm must not be finite");
  },
};

/** One step of PyTorch's AdamW after `clip_grad_norm_`. */
function adamWStep({ params, grad, mean, variance, norm, settings }) {
  const [rate, beta1, beta2, eps, decay, correction1, correction2, largest] = settings.values;
  const clip = Math.min(1, largest / (norm.at(0) + 1e-6));
  const next = Object.fromEntries(["params", "mean", "variance"].map((name) => [name, new Matrix(1, params.cols)]));
  for (let i = 0; i < params.cols; i++) {
    const g = clip * grad.at(0, i);
    next.mean.add(0, i, beta1 * mean.at(0, i));
    next.mean.add(0, i, (1 - beta1) * g);
    next.variance.add(0, i, beta2 * variance.at(0, i) + (1 - beta2) * g * g);
    const step = rate / correction1 / (Math.sqrt(next.variance.at(0, i) / correction2) + eps);
    next.params.add(0, i, params.at(0, i) * (1 - rate * decay));
    next.params.add(0, i, -step * next.mean.at(0, i), step * next.mean.size(0, i));
  }
  return next;
}

export const adamW = {
  // Norms above 1 are clipped. With gradients of 1e-8, ε matters.
  cases: [
    { n: 1031, step: 3, norm: "0.5", size: 1 },
    { n: 1, step: 1, norm: "4", size: 1 },
    { n: 7, step: 1, norm: "0", size: 0 },
    { n: 20011, step: 200, norm: "25", size: 1 },
    { n: 70, step: 2, norm: "1e-7", size: 1e-8 },
    { n: 33, step: 2, norm: "NaN", size: 1 },
    { n: 300, step: 2, norm: "Infinity", size: 1 },
  ],
  async check(rig, { n, step, norm, size }) {
    const past = step > 1 ? size : 0;
    const op = {
      op: "adamW",
      params: rig.state("f32", 1, n, 0.1),
      grad: rig.state("f32", 1, n, norm === "NaN" ? () => Number.NaN : size),
      mean: rig.state("f32", 1, n, past),
      variance: rig.state("f32", 1, n, (random) => 0.01 * (past * normal(random)) ** 2),
      norm: rig.input("f32", 1, 1, [Number(norm)]),
      settings: rig.input("f32", 1, 8, [0.02, 0.9, 0.999, 1e-8, 0.1, 1 - 0.9 ** step, 1 - 0.999 ** step, 1]),
    };
    await rig.run([op]);
    const host = rig.host(op);
    const next = adamWStep(host);
    for (const name of ["params", "mean", "variance"]) {
      if (Number.isFinite(Number(norm))) await rig.expect(name, op[name], next[name]);
      else await rig.expectExactly(name, op[name], host[name].values);
    }
    await rig.expectExactly("grad", op.grad, new Float32Array(n));
  },
};
