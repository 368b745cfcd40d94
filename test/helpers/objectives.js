/** A GRPO job whose episodes are given, and a loss as a user would write it. */

export const problemsOf = (count) =>
  Array.from({ length: count }, (_, index) => ({ id: `p${index}`, question: "", answer: null, row: { index } }));

/**
 * The model, task and scorer of a job. `episodeOf(problem, sample, key)` gives an episode's `reward`, and optionally its
 * `prompt`, `completion`, `mask` and `cutOff`.
 */
export function scriptedJob(episodeOf) {
  return {
    task: { messages: (problem) => [{ role: "user", content: "", problem }] },
    model: {
      async reply([{ problem }], { key }) {
        const { prompt = [5, 6], completion = [7, 8], mask, cutOff, reward } = episodeOf(problem, key.at(-1), key);
        // These tokens were not sampled, so they have no log-probabilities.
        const trace = { promptTokens: prompt, tokens: completion, mask, logProbs: [] };
        return {
          text: JSON.stringify(reward),
          finishReason: cutOff ? "length" : "stop",
          tokenCount: completion.filter((_, i) => mask?.[i] ?? true).length,
          trace,
        };
      },
    },
    scorer: {
      score: async (_, replies) =>
        replies.map(({ text }) => ({ total: JSON.parse(text), terms: {}, grade: { answer: null, correct: null } })),
    },
  };
}

/** The default loss, written out again. */
export function clippedLoss(input) {
  const { logProbs, oldLogProbs, referenceLogProbs, advantage, clipRange, clipRangeHigh, klCoef, totalTokens } = input;
  let [loss, clipped] = [0, 0];
  const gradient = logProbs.map((logProb, i) => {
    const ratio = Math.exp(logProb - oldLogProbs[i]);
    const limit = Math.min(Math.max(ratio, 1 - clipRange), 1 + clipRangeHigh) * advantage;
    const isClipped = limit < ratio * advantage;
    const d = referenceLogProbs ? referenceLogProbs[i] - logProb : 0;
    loss += (klCoef * (Math.exp(d) - d - 1) - Math.min(limit, ratio * advantage)) / totalTokens;
    clipped += isClipped;
    return (klCoef * (1 - Math.exp(d)) - (isClipped ? 0 : ratio * advantage)) / totalTokens;
  });
  return { loss, gradient, clipped };
}
