/** A hub on loopback with one dataset. */
import { createHash } from "node:crypto";
import { join } from "node:path";
import { scratchFolder } from "./scratch.js";
import { serve } from "./server.js";

export const NAME = "owner/sums";
export const COMMIT = "c0ffee".padEnd(40, "0");
export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** Serves `files` as a gated dataset, and points the environment at it with an empty cache. */
export async function mockHub(t, files, { cardData, listed, name = NAME } = {}) {
  const tree = Object.entries(files).map(([path, bytes]) => {
    return { type: "file", path, size: bytes.length, lfs: { oid: sha256(bytes) }, ...listed };
  });
  const hub = await serve(t, ({ url, headers }, response) => {
    const [, file] = url.split(`/datasets/${name}/resolve/${COMMIT}/`);
    if (url.startsWith(`/api/datasets/${name}/revision/main`)) response.end(JSON.stringify({ sha: COMMIT, cardData }));
    else if (url.startsWith(`/api/datasets/${name}/tree/${COMMIT}?recursive=true`)) response.end(JSON.stringify(tree));
    else if (file && headers.authorization) response.end(files[decodeURIComponent(file)]);
    else response.writeHead(401).end();
  });
  for (const key of Object.keys(process.env)) if (/^(HF|HUGGINGFACE)_/.test(key)) delete process.env[key];
  Object.assign(process.env, { HF_HOME: scratchFolder(), HF_ENDPOINT: hub.url, HF_TOKEN: "made-up" });
  return { ...hub, repo: join(process.env.HF_HOME, "hub", `datasets--${name.replace("/", "--")}`) };
}
