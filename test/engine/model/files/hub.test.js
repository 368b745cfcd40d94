import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { fetchInputs, train } from "#dist/index.js";
import { assertRefused } from "../../../helpers/refusals.js";
import { tinyRunConfig } from "../../../helpers/runs.js";
import { scratchFolder } from "../../../helpers/scratch.js";
import { serve } from "../../../helpers/server.js";
import { shard, tinyFolder } from "./helpers.js";

const NAME = "owner/tiny";
const COMMIT = "c0ffee".padEnd(40, "0");

function listed(dir, path) {
  const bytes = readFileSync(join(dir, path));
  const oid = createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
  const lfs = path.endsWith(".safetensors") ? { oid: createHash("sha256").update(bytes).digest("hex") } : undefined;
  return { type: "file", path, size: bytes.length, oid, lfs };
}

/**
 * Serves `dir` as the hub does, and points the environment at it with an empty cache. A second origin serves the
 * weights and the listing's last page.
 */
async function mockHub(t, dir, { commit = COMMIT } = {}) {
  const files = readdirSync(dir).map((path) => listed(dir, path));
  const other = await serve(t, ({ url }, response) =>
    response.end(url === "/page" ? JSON.stringify(files.slice(2)) : readFileSync(join(dir, url))),
  );
  const hub = await serve(t, ({ url }, response) => {
    const [, file] = url.split(`/${NAME}/resolve/${commit}/`);
    if (url.startsWith(`/api/models/${NAME}/revision/main`)) response.end(JSON.stringify({ sha: commit }));
    else if (url.startsWith(`/api/models/${NAME}/tree/`)) {
      response.setHeader("link", `<${other.url}/page>; rel="next"`).end(JSON.stringify(files.slice(0, 2)));
    } else if (file?.endsWith(".safetensors")) response.writeHead(302, { location: `${other.url}/${file}` }).end();
    else if (file) response.end(readFileSync(join(dir, file)));
    else response.writeHead(401).end();
  });
  for (const key of Object.keys(process.env)) if (/^(HF|HUGGINGFACE)_/.test(key)) delete process.env[key];
  Object.assign(process.env, { HF_HOME: scratchFolder(), HF_ENDPOINT: `${hub.url}/` });
  const downloads = () =>
    hub.requests.filter(({ url }) => url.includes("/resolve/")).map(({ url }) => url.split("/").at(-1));
  return { ...hub, other, files, downloads, repo: join(process.env.HF_HOME, "hub", "models--owner--tiny") };
}

test("a model lands in the standard cache layout, and then opens with no request", async (t) => {
  const dir = await shard(await tinyFolder());
  writeFileSync(join(dir, "pytorch_model.bin"), "not needed");
  const hub = await mockHub(t, dir);
  const progress = new Map();
  const model = await openModelFolder(NAME, {
    onProgress: ({ file, received, total }) => progress.set(file, received / total),
  });
  assert.equal(model.name, NAME);
  assert.equal(model.dir, join(hub.repo, "snapshots", COMMIT));
  assert.equal(readFileSync(join(hub.repo, "refs", "main"), "utf8"), COMMIT);
  for (const { path, oid, lfs } of hub.files.filter((file) => file.path !== "pytorch_model.bin")) {
    assert.equal(readlinkSync(join(model.dir, path)), `../../blobs/${lfs?.oid ?? oid}`);
    assert.deepEqual(readFileSync(join(model.dir, path)), readFileSync(join(dir, path)));
    assert.equal(progress.get(path), 1);
  }
  assert.ok(!hub.downloads().includes("pytorch_model.bin"));
  const before = hub.requests.length;
  assert.equal((await openModelFolder(NAME)).dir, model.dir);
  assert.equal(hub.requests.length, before);
});

test("the token goes to the hub and to no other origin", async (t) => {
  for (const giveToken of [
    () => Object.assign(process.env, { HF_TOKEN: "made-up" }),
    () => writeFileSync(join(process.env.HF_HOME, "token"), "made-up\n"),
  ]) {
    const hub = await mockHub(t, await tinyFolder());
    giveToken();
    await openModelFolder(NAME);
    assert.deepEqual(new Set(hub.requests.map(({ headers }) => headers.authorization)), new Set(["Bearer made-up"]));
    assert.deepEqual(
      hub.other.requests.map(({ headers }) => headers.authorization),
      [undefined, undefined],
    );
  }
});

test("only the files that a snapshot lacks are fetched, and a file that the hub lacks is asked for once", async (t) => {
  const dir = await tinyFolder();
  rmSync(join(dir, "generation_config.json"));
  const hub = await mockHub(t, dir);
  process.env.HF_HUB_CACHE = scratchFolder();
  const model = await openModelFolder(NAME);
  assert.ok(model.dir.startsWith(process.env.HF_HUB_CACHE));
  rmSync(join(model.dir, readlinkSync(join(model.dir, "tokenizer.json"))));
  rmSync(join(model.dir, "chat_template.jinja"));
  hub.requests.length = 0;
  await openModelFolder(NAME);
  assert.deepEqual(hub.downloads(), ["tokenizer.json"]);
  hub.close();
  assert.equal((await openModelFolder(NAME)).dir, model.dir);
});

test("two downloads can share a cache", async (t) => {
  await mockHub(t, await tinyFolder());
  const [first, second] = await Promise.all([openModelFolder(NAME), openModelFolder(NAME)]);
  assert.deepEqual(await first.tensors.read("model.norm.weight"), await second.tensors.read("model.norm.weight"));
});

test("offline, a model that is not cached is refused with no request", async (t) => {
  const hub = await mockHub(t, await tinyFolder());
  process.env.HF_HUB_OFFLINE = "1";
  await assertRefused(() => openModelFolder(NAME), /not in the cache.*HF_HUB_OFFLINE/);
  assert.deepEqual(hub.requests, []);
});

test("an unusable model is refused before its weights are fetched", async (t) => {
  for (const [options, pattern] of [
    [{ template: "{% if" }, /chat template/],
    [{}, /owner\/tiny\/config.json: model_type "gpt2"/],
  ]) {
    const dir = await tinyFolder(options);
    if (!options.template) writeFileSync(join(dir, "config.json"), '{"model_type": "gpt2"}');
    const hub = await mockHub(t, dir);
    await assertRefused(() => openModelFolder(NAME), pattern);
    assert.ok(!hub.downloads().includes("model.safetensors"));
  }
});

test("a file that differs from its listed hash is not cached", async (t) => {
  const dir = await tinyFolder();
  const hub = await mockHub(t, dir);
  writeFileSync(join(dir, "config.json"), "{}");
  await assertRefused(() => openModelFolder(NAME), /config.json: its checksum/);
  assert.deepEqual(readdirSync(join(hub.repo, "blobs")), []);
});

test("a wrong name, a garbled listing, an unreachable hub and a bad endpoint each get their own cause", async (t) => {
  const hub = await mockHub(t, await tinyFolder(), { commit: "../escape" });
  await assertRefused(() => openModelFolder("owner/typo"), /neither a folder nor a model.*HTTP 401.*HF_TOKEN/);
  await assertRefused(() => openModelFolder(NAME), /not a list of model files/);
  assert.ok(!existsSync(hub.repo));
  hub.close();
  await assertRefused(() => openModelFolder(NAME), /Cannot reach http:\/\/127.0.0.1.*ECONNREFUSED/);
  process.env.HF_ENDPOINT = "no address";
  await assertRefused(() => openModelFolder(NAME), /HF_ENDPOINT is "no address"/);
});

test("a gated model says what to accept, and the token is found at HF_TOKEN_PATH", async (t) => {
  const hub = await mockHub(t, await tinyFolder());
  const { lfs } = hub.files.find((file) => file.lfs);
  const { oid } = lfs;
  lfs.oid = "*".repeat(64);
  await assertRefused(
    () => openModelFolder(NAME),
    /gated model\. Accept its terms at \S+\/owner\/tiny, and set HF_TOKEN/,
  );
  lfs.oid = oid;
  process.env.HF_TOKEN_PATH = join(scratchFolder(), "token");
  writeFileSync(process.env.HF_TOKEN_PATH, "\uFEFFhf_saved\r\n");
  await openModelFolder(NAME);
  assert.equal(hub.requests.at(-1).headers.authorization, "Bearer hf_saved");
});

test("after a fetch, a run needs no hub", async (t) => {
  const hub = await mockHub(t, await tinyFolder());
  const config = tinyRunConfig({ model: { base_model: NAME } });
  await fetchInputs(config);
  hub.close();
  hub.other.close();
  assert.equal((await train(config, { stages: ["sft"] })).sft.steps, 4);
});
