/** The server against ANP's own SDK, on loopback, and on an ONNX export. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { openSigner } from "#dist/chat/remote/did-wba.js";
import { exportRun, generate, train } from "#dist/index.js";
import { cli, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { clientOf, serverProcess, user } from "../helpers/serving.js";
import { installed, pythonPath, runInstaller, transformersJsPrefix } from "./setup.js";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

/** The SDK's packages stay out of the environment that the benchmark's peers run in. */
async function sdk(...args) {
  const requirements = beside("requirements-anp.txt");
  const PYTHONPATH = installed("anp", `${pythonPath()}\n${readFileSync(requirements, "utf8")}`, (prefix) => {
    const flags = ["--quiet", "--no-compile", "--upgrade", "--target", prefix];
    runInstaller(pythonPath(), ["-m", "pip", "install", ...flags, "--requirement", requirements]);
  });
  const env = { ...process.env, PYTHONPATH };
  return JSON.parse((await promisify(execFile)(pythonPath(), [beside("anp_sdk.py"), ...args], { env })).stdout);
}

test("ANP's SDK finds the agent and is admitted once for each signature, and accepts ours", async (t) => {
  const dir = scratchFolder();
  const file = (name) => join(dir, name);
  const fetched = [];
  const home = createServer((request, response) => {
    fetched.push(request.url);
    response.end(readFileSync(file(`${request.url.split("/")[2]}.json`)));
  });
  t.after(() => home.close().closeAllConnections());
  await once(home.listen(0, "localhost"), "listening");
  const documents = await sdk("identities", dir, "localhost", String(home.address().port));
  home.setSecureContext({ key: readFileSync(file("tls.key")), cert: readFileSync(file("tls.crt")) });
  const allowed = [documents.fetched.id, documents.plain.id, file("pinned.json")];
  const flags = allowed.map((entry) => `--allow-did=${entry}`);
  const { url } = await serverProcess(t, flags, { NODE_EXTRA_CA_CERTS: file("tls.crt") });

  const signed = [];
  for (const name of ["fetched", "pinned"]) {
    const headers = (await openSigner(file(`${name}.json`), file(`${name}.pem`)))("POST", `${url}/a2a`, "né");
    const request = { did_document: documents[name], request_method: "POST", request_url: `${url}/a2a`, headers };
    signed.push({ ...request, body: "né" }, { ...request, body: "other" });
  }
  writeFileSync(file("signed.json"), JSON.stringify(signed));
  const { calls, verified } = await sdk("call", dir, url);
  assert.deepEqual(verified, [true, false, true, false]);

  const reply = await generate({ model: tinyModelFolder, prompt: "Hé 日本", max_new_tokens: 8, device: "cpu" });
  const admitted = { name: "tiny", statuses: [200, 401], reply };
  const stranger = { name: "tiny", statuses: [403, 403], reply: null };
  assert.deepEqual(calls, { fetched: admitted, pinned: admitted, plain: admitted, stranger });
  assert.deepEqual(fetched, [
    `/user/fetched/${documents.fetched.id.split(":").at(-1)}/did.json`,
    "/user/plain/did.json",
  ]);
});

test("an ONNX export is served with its run's prompt, and streams what generate gives", async (t) => {
  const config = tinyRunConfig({ threads: 1 });
  await train(config, { stages: ["prepare", "sft"] });
  const model = join(scratchFolder(), "onnx");
  await exportRun(config.output_dir, { format: "onnx", policy: "sft", out: model });
  const env = { NODE_PATH: join(transformersJsPrefix(), "node_modules") };
  const flags = ["--prompt", "1 + 2?", "--system", "Add.", "--temperature", "1", "--max-new-tokens", "40", "--json"];
  const wanted = JSON.parse((await cli(["generate", "--model", model, ...flags], { env })).stdout);
  const client = clientOf((await serverProcess(t, ["--model", model], env)).url);
  const request = { messages: user("1 + 2?"), seed: 42, max_tokens: 40, stream_options: { include_usage: true } };
  const ask = (more) => client.chat.completions.stream({ ...request, ...more }).finalChatCompletion();
  const { choices, usage } = await ask();
  assert.deepEqual([choices[0].message.content, usage.prompt_tokens], [wanted.text, wanted.prompt_token_ids.length]);
  const [stop] = /[ -~]/.exec(wanted.text.slice(3));
  assert.equal((await ask({ stop })).choices[0].message.content ?? "", wanted.text.split(stop)[0]);

  const textOf = async (more) => (await ask(more)).choices[0].message.content;
  assert.equal(await textOf({ top_k: 1 }), await textOf({ temperature: 0 }));
  const json_schema = { name: "sky", schema: { enum: ["rain", "sun"] } };
  assert.match(await textOf({ response_format: { type: "json_schema", json_schema } }), /^ ?"(rain|sun)"$/);
});
