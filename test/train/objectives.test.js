import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { grpoObjective, sftObjective } from "#dist/train/objectives.js";
import { assertAtMost, largestError } from "../support/compare.js";

// Inputs and weights are fp32.
const close = (actual, expected) => assertAtMost(largestError(actual, expected), 1e-6, "the error");
const logs = (...probabilities) => Float32Array.from(probabilities, Math.log);

test("SFT is the negative log-probability", () => {
  const { loss, weights } = sftObjective({}, logs(0.5, 0.25));
  close([loss, ...weights], [Math.log(8), -1, -1]);
});

test("at ratio 1 and no distance from the reference, the weight is minus the advantage", () => {
  const logProbs = logs(0.5, 0.1);
  const { loss, weights } = grpoObjective({ klCoef: 0.05, clipRange: 0.2 })(
    { advantage: 0.3, referenceLogProbs: logProbs },
    logProbs,
  );
  close([loss, ...weights], [-0.6, -0.3, -0.3]);
});

test("clipping stops the gradient only on the side that the advantage pushes towards", () => {
  const objective = grpoObjective({ klCoef: 0, clipRange: 0.2 });
  // The ratios are 1.5, 0.5 and 1.1.
  const [oldLogProbs, logProbs] = [logs(0.2, 0.2, 0.2), logs(0.3, 0.1, 0.22)];
  const up = objective({ advantage: 1, oldLogProbs }, logProbs);
  close([up.loss, ...up.weights], [-(1.2 + 0.5 + 1.1), 0, -0.5, -1.1]);
  const down = objective({ advantage: -1, oldLogProbs }, logProbs);
  close([down.loss, ...down.weights], [1.5 + 0.8 + 1.1, 1.5, 0, 1.1]);
});

test("the KL term pulls towards the reference", () => {
  const { loss, weights } = grpoObjective({ klCoef: 0.1, clipRange: 0.2 })(
    { advantage: 0, referenceLogProbs: logs(0.4) },
    logs(0.2),
  );
  close([loss, ...weights], [0.1 * (2 - Math.LN2 - 1), -0.1]);
});

test("no distance between policies can overflow the loss or its weights", () => {
  const logProb = fc.float({ min: -10000, max: 0, noNaN: true });
  const property = fc.property(
    logProb,
    logProb,
    logProb,
    fc.constantFrom(-3, 0, 3),
    (own, old, reference, advantage) => {
      const example = { advantage, oldLogProbs: [old], referenceLogProbs: [reference] };
      const { loss, weights } = grpoObjective({ klCoef: 1, clipRange: 0.2 })(example, Float32Array.of(own));
      assert.ok(Math.abs(loss) < 4 * Math.exp(20) + 1 && Math.abs(weights[0]) < 4.001 * Math.exp(20));
    },
  );
  fc.assert(property, { seed: 5, numRuns: 500 });
});
