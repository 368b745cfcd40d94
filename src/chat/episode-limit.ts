import pLimit from "p-limit";
import { type ChatModel, RequestFailed } from "./chat-model.js";

/** A model that holds back an episode's first reply while `most` others are under way. */
export function withEpisodeLimit(model: ChatModel, most: number): ChatModel {
  const limit = pLimit(most);
  const endings = new Map<object, () => void>();
  const admitted = (episode: object) =>
    new Promise<void>((admit) => {
      void limit(
        () =>
          new Promise<void>((end) => {
            endings.set(episode, end);
            admit();
          }),
      );
    });
  // Any other failure than a request's own fails the whole evaluation, so the episodes that wait must not start after it.
  let failure: { error: unknown } | undefined;
  return {
    precision: model.precision,
    meter: model.meter?.bind(model),
    async reply(messages, options) {
      const { episode } = options;
      if (episode && !endings.has(episode)) await admitted(episode);
      if (failure) throw failure.error;
      return model.reply(messages, options).catch((error) => {
        if (!(error instanceof RequestFailed)) failure = { error };
        throw error;
      });
    },
    release(episode) {
      model.release?.(episode);
      endings.get(episode)?.();
      endings.delete(episode);
    },
  };
}
