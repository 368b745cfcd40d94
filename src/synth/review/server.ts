/** Serves the review page on loopback. The server's libraries are loaded only when one is started. */
import { hash } from "node:crypto";
import { realpathSync } from "node:fs";
import type { z } from "zod";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { openReviewFiles } from "./files.js";
import { type Review, reviewOf } from "./review.js";
import { pageSettings } from "./settings.js";

export type ReviewOptions = z.input<typeof pageSettings> & { observer?: Observer };

export interface ReviewServer extends Review {
  /** The page, such as `http://127.0.0.1:21234`. */
  url: string;
  close(): Promise<void>;
}

/** Above the ports that browsers refuse, and below those that systems lend to outgoing connections. */
const PORTS = { first: 20_000, count: 10_000, tries: 8 };

/** The same ports for the same file, so that an open page finds a server that was started again. The last is any. */
function portsOf(identity: string): number[] {
  const start = Number.parseInt(identity.slice(0, 8), 16);
  return [...Array.from({ length: PORTS.tries }, (_, i) => PORTS.first + ((start + i) % PORTS.count)), 0];
}

/** Resolves once the page for `path`, a data file or a folder that `synth` wrote, is being served. */
export async function review(path: string, { observer = {}, ...input }: ReviewOptions = {}): Promise<ReviewServer> {
  const { port, columns } = validated(pageSettings, input, "review");
  const files = await openReviewFiles(path, columns);
  const [{ reviewApp }, { listenOn }] = await Promise.all([
    import("./app.js"),
    import("../../chat/openai/server/listen.js"),
  ]);
  const identity = hash("sha256", realpathSync(files.file)).slice(0, 24);
  const app = reviewApp(files, identity, observer);
  const listen = ([first, ...others]: number[]): ReturnType<typeof listenOn> =>
    listenOn(app, { host: "127.0.0.1", port: first! }).catch((error) =>
      others.length > 0 ? listen(others) : Promise.reject(error),
    );
  const { url, close } = await listen(port === undefined ? portsOf(identity) : [port]);
  const { problems, review: counts } = (await files.snapshot()).quality;
  observer.info?.(`${counts.unreviewed} of ${problems} problems are unreviewed. Verdicts go to ${files.verdictsFile}.`);
  return { ...reviewOf(files), url, close };
}
