/** An fp64 reference for the `sample` op. */
import { uniform } from "#dist/engine/self-test/draws.js";
import { softmax } from "./matrix.js";

/** `margin` is how far the random number lies from choosing another token. */
function draw(logits, temperature, random) {
  const scaled = logits.map((logit) => logit / (temperature || 1));
  const { logSum, probabilities } = softmax(scaled);
  const outcome = (token, margin) => ({ token, logProb: scaled[token] - logSum, logSum, margin });
  if (temperature === 0) return outcome(logits.indexOf(logits.reduce((a, b) => Math.max(a, b))), 1);
  let token = 0;
  let below = 0;
  while (below + probabilities[token] <= random) below += probabilities[token++];
  return outcome(token, Math.min(random - below, below + probabilities[token] - random));
}

/** One row's draws and its state after `steps` runs, with `logitsAfter(token)` as the model. */
export function sampleRow({ token, position, lastPosition, temperature, key }, { steps, stopTokens, logitsAfter }) {
  const state = { token, position, draws: [] };
  while (state.position >= 0 && state.draws.length < steps) {
    const next = draw(logitsAfter(state.token), temperature, uniform(key, state.position));
    state.draws.push(next);
    state.token = next.token;
    state.position = stopTokens.includes(next.token) || state.position === lastPosition ? -1 : state.position + 1;
  }
  return state;
}
