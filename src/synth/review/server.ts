/** Serves the review page on loopback. The server's libraries are loaded only when one is started. */
import type { z } from "zod";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { openReview, type Review } from "./review.js";
import { pageSettings } from "./settings.js";

export type ReviewOptions = z.input<typeof pageSettings> & { observer?: Observer };

export interface ReviewServer extends Review {
  /** The page, such as `http://127.0.0.1:41234`. */
  url: string;
  close(): Promise<void>;
}

/** Resolves once the page for `path`, a data file or a folder that `synth` wrote, is being served. */
export async function review(path: string, { observer = {}, ...input }: ReviewOptions = {}): Promise<ReviewServer> {
  const { port, columns } = validated(pageSettings, input, "review");
  const opened = await openReview(path, { columns });
  const [{ reviewApp }, { listenOn }] = await Promise.all([
    import("./app.js"),
    import("../../chat/openai/server/listen.js"),
  ]);
  const { url, close } = await listenOn(reviewApp(opened, observer), { host: "127.0.0.1", port });
  const { problems, review: counts } = await opened.quality();
  observer.info?.(
    `${counts.unreviewed} of ${problems} problems are unreviewed. Verdicts go to ${opened.verdictsFile}.`,
  );
  return { ...opened, url, close };
}
