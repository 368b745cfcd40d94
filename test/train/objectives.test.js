import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { sum } from "#dist/support/numbers.js";
import { gradientFault, madeUpCompletions } from "#dist/train/gradient-check.js";
import { grpoSettings } from "#dist/train/grpo-settings.js";
import { coefficientsOf } from "#dist/train/objective-settings.js";
import { grpoObjective, LOSSES, sftObjective, withDistillation } from "#dist/train/objectives.js";
import { assertAtMost, largestError } from "../helpers/compare.js";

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

/** A step's loss, each token's weight in it, and how many tokens were clipped. Examples carry their `logProbs`. */
function stepOf(written, examples) {
  const settings = grpoSettings.parse(written);
  const { objective, divisor } = LOSSES[settings.loss]({
    ...coefficientsOf(settings),
    totalTokens: examples.flatMap(({ logProbs }) => [...logProbs]).length,
    totalCompletions: examples.length,
    maxNewTokens: settings.max_new_tokens,
  });
  const terms = examples.map((example) => objective(example, example.logProbs));
  return [
    sum(terms.map(({ loss }) => loss)) / divisor,
    ...terms.flatMap(({ weights }) => [...weights]).map((weight) => weight / divisor),
    sum(terms.map(({ clipped }) => clipped)),
  ];
}

/** A good completion whose ratios are 1.25, 1.6 and 0.5, and a bad one whose ratio is 0.75. */
const PAIR = [
  { advantage: 1, oldLogProbs: logs(0.2, 0.2, 0.2), logProbs: logs(0.25, 0.32, 0.1) },
  { advantage: -1, oldLogProbs: logs(0.4), logProbs: logs(0.3) },
];

test("grpo is the mean over all four tokens", () => {
  close(stepOf({}, PAIR), [(0.8 - 1.2 - 1.2 - 0.5) / 4, 0, 0, -0.5 / 4, 0, 3]);
});

test("grpo_paper is the mean of each completion's own mean", () => {
  close(stepOf({ loss: "grpo_paper" }, PAIR), [(0.8 - 2.9 / 3) / 2, 0, 0, -0.5 / 6, 0, 3]);
});

test("dapo lets a ratio rise to 1.28, and still fall only to 0.8", () => {
  close(stepOf({ loss: "dapo" }, PAIR), [(0.8 - 1.25 - 1.28 - 0.5) / 4, -1.25 / 4, 0, -0.5 / 4, 0, 2]);
});

test("dr_grpo divides by the completions times the token limit, whatever their lengths", () => {
  close(stepOf({ loss: "dr_grpo", max_new_tokens: 10 }, PAIR), [(0.8 - 2.9) / 20, 0, 0, -0.5 / 20, 0, 3]);
});

test("gspo clips a completion as a whole, by the geometric mean of its ratios", () => {
  // 1.25 × 1.6 × 0.5 is 1, so none of those tokens is clipped.
  close(stepOf({ loss: "gspo" }, PAIR), [(0.9997 - 1) / 2, -1 / 6, -1 / 6, -1 / 6, 0, 1]);
  // The ratios are 4 and 1.
  const risen = { oldLogProbs: logs(0.1, 0.3), logProbs: logs(0.4, 0.3) };
  close(stepOf({ loss: "gspo" }, [{ ...risen, advantage: 1 }]), [-1.0004, 0, 0, 2]);
  close(stepOf({ loss: "gspo" }, [{ ...risen, advantage: -1 }]), [2, 1, 1, 0]);
});

for (const [name, stepLoss] of Object.entries(LOSSES)) {
  test(`the weights of ${name} are its loss's derivative`, async () => {
    const evaluate = async (inputs) =>
      inputs.map((input) => {
        const { loss, weights } = stepLoss(input).objective(input, input.logProbs);
        return { loss, gradient: weights };
      });
    const fixed = { klCoef: 0.3, clipRange: 0.2, clipRangeHigh: 0.28, maxNewTokens: 16 };
    assert.equal(await gradientFault(evaluate, madeUpCompletions(fixed)), undefined);
  });

  test(`no distance between policies can overflow ${name} or its weights`, () => {
    const { objective } = stepLoss({ klCoef: 1, clipRange: 0.2 });
    const logProb = fc.float({ min: -10000, max: 0, noNaN: true });
    const advantages = fc.constantFrom(-3, 0, 3);
    const property = fc.property(logProb, logProb, logProb, advantages, (own, old, reference, advantage) => {
      const example = { advantage, oldLogProbs: [old], referenceLogProbs: [reference] };
      const { loss, weights } = objective(example, Float32Array.of(own));
      assert.ok(Math.abs(loss) < 4 * Math.exp(20) + 1 && Math.abs(weights[0]) < 4.001 * Math.exp(20));
    });
    fc.assert(property, { seed: 5, numRuns: 500 });
  });
}

test("over the policy's own samples, a teacher's pull is the gradient of the exact KL to it", async () => {
  const logSoftmax = (logits) => logits.map((logit) => logit - Math.log(sum(logits.map(Math.exp))));
  const logits = fc.array(fc.double({ min: -2, max: 2, noNaN: true }), { minLength: 4, maxLength: 4 });
  const pull = withDistillation(grpoObjective({ klCoef: 0, clipRange: 0.2 }), 1);
  const property = fc.asyncProperty(logits, logits, async (own, other) => {
    const [policy, teacher] = [own, other].map(logSoftmax);
    const klAt = (j, shift) =>
      sum(logSoftmax(own.with(j, own[j] + shift)).map((p, i) => Math.exp(p) * (p - teacher[i])));
    const { weights } = await pull({ advantage: 0, teacherLogProbs: teacher }, policy);
    const chances = policy.map(Math.exp);
    // Token i is sampled with chances[i], and its log-probability's derivative by logit j is [i = j] − chances[j].
    const expected = own.map((_, j) => sum(chances.map((chance, i) => chance * weights[i] * ((i === j) - chances[j]))));
    close(
      expected,
      own.map((_, j) => (klAt(j, 1e-5) - klAt(j, -1e-5)) / 2e-5),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
