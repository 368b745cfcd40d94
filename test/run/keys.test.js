/** No key is stored or shown, and a run goes on without them. */
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a config names its variables in this way.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { z } from "zod";
import { defineTool, evaluate, loadConfig, train } from "#dist/index.js";
import { withoutKeys } from "#dist/run/config/keys.js";
import { tinyProject, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, readJson } from "../helpers/scratch.js";

test("a variable stands for each key in options, arguments, URLs, variables and headers", () => {
  const config = {
    rewards: [{ options: { apiKey: "abc-123", db: "postgres://me:s3same@db/shop", answer_key: "solution", top: 3 } }],
    environment: { options: { credentials: { shop: "plainword" } } },
    mcpServers: {
      shop: { args: ["server.js", "--token", "t0k-t0k-t0k", "--api-key=k3y-k3y", "--port", "8080"] },
      git: { env: { GITHUB_PAT: "p4t-p4t-p4t", ROOT: "/data", SET: "${OWN_KEY}" } },
      web: { url: "https://a.example/mcp?key=q-u-3-r-y&page=2", headers: { Authorization: "Bearer b34r3r-b34r3r" } },
    },
  };
  const stored = withoutKeys(config);
  assert.deepEqual(stored, {
    rewards: [
      {
        options: {
          apiKey: "${RL_TRAIN_REWARDS_0_APIKEY}",
          db: "postgres://me:${RL_TRAIN_REWARDS_0_DB}@db/shop",
          answer_key: "solution",
          top: 3,
        },
      },
    ],
    environment: { options: { credentials: { shop: "${RL_TRAIN_ENVIRONMENT_CREDENTIALS_SHOP}" } } },
    mcpServers: {
      shop: {
        args: [
          "server.js",
          "--token",
          "${RL_TRAIN_SHOP_ARGS_2}",
          "--api-key=${RL_TRAIN_SHOP_ARGS_3}",
          "--port",
          "8080",
        ],
      },
      git: { env: { GITHUB_PAT: "${RL_TRAIN_GIT_GITHUB_PAT}", ROOT: "/data", SET: "${OWN_KEY}" } },
      web: {
        url: "https://a.example/mcp?key=${RL_TRAIN_WEB_URL}&page=2",
        headers: { Authorization: "${RL_TRAIN_WEB_AUTHORIZATION}" },
      },
    },
  });
  assert.deepEqual(withoutKeys(stored), stored);
});

test("a key that a reward or a tool gives away is in no file and no message of the run", async () => {
  const [fromEnv, fromOptions] = ["from-the-environment", "from-the-options-1"];
  process.env.SHOP_API_KEY = fromEnv;
  let calls = 0;
  const leaky = ({ completion, options }) => {
    if (++calls % 3 === 0) throw new Error(`401 for ${process.env.SHOP_API_KEY} and ${options.token}`);
    return completion.length;
  };
  const tool = defineTool({ name: "look", description: "Looks.", parameters: z.object({}), run: () => fromEnv });
  const rewards = [{ module: leaky, options: { token: fromOptions }, max_failures: 100 }];
  const config = tinyRunConfig({ rewards, tools: [tool], sft: { max_steps: 1 }, grpo: { max_steps: 1 } });
  const said = [];
  const results = await train(config, {
    observer: { info: (line) => said.push(line), warn: (line) => said.push(line) },
  });
  assert.match(said.join("\n"), /401 for \[key\] and \[key\]/);
  const files = readdirSync(config.output_dir, { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  );
  const texts = files.map(({ parentPath, name }) => [name, readFileSync(join(parentPath, name), "latin1")]);
  for (const [name, text] of [...texts, ["messages", said.join()], ["results", JSON.stringify(results)]])
    assert.ok(!text.includes(fromEnv) && !text.includes(fromOptions), name);
});

test("a key that a module or a server prints is masked", async (t) => {
  process.env.SHOP_API_KEY = "from-the-environment";
  const printed = [];
  t.mock.method(process.stderr, "write", (text) => printed.push(text));
  const module = fileWith("loud.js", 'export default ({ options }) => (console.log("I have", options.token), 1);');
  const rewards = [{ module, options: { token: "from-the-options-2" } }];
  await evaluate({ predictions: ["7"] }, { data: { test: [{ question: "3 + 4?", answer: 7 }] }, rewards });
  const shop = { command: "sh", args: ["-c", 'echo "Refused: $KEY" >&2'], env: { KEY: "${SHOP_API_KEY}" } };
  await assert.rejects(
    evaluate(
      { chatModel: { reply() {} } },
      { data: { test: [{ question: "3 + 4?", answer: 7 }] }, mcpServers: { shop } },
    ),
    /shop cannot be used/,
  );
  assert.match(printed.join(""), /I have \[key\]\n.*Refused: \[key\]\n/s);
});

test("a run resumes with a new key, and from its stored config once the variable is set", async () => {
  const withKey = (api_key) => [{ module: "./size.ts", options: { api_key } }];
  const dir = tinyProject({ rewards: withKey("first-key-1"), grpo: { max_steps: 1, eval_steps: null } });
  await train(await loadConfig(join(dir, "job.json")), { stages: ["grpo"] });
  const longer = ["rewards.0.options.api_key=second-key-2", "grpo.max_steps=2"];
  await train(await loadConfig(join(dir, "job.json"), longer), { stages: ["grpo"], resume: true });
  assert.equal(readJson(dir, "run/results.json").grpo.steps, 2);

  const stored = join(dir, "run/config.json");
  await assert.rejects(loadConfig(stored), /rewards.0.options.api_key holds a key.*Set RL_TRAIN_REWARDS_0_API_KEY/);
  process.env.RL_TRAIN_REWARDS_0_API_KEY = "third-key-3";
  assert.equal((await loadConfig(stored)).rewards[0].options.api_key, "third-key-3");
});

test("the model is sent no key in a result, even where the result is cut, nor in an observation", async () => {
  process.env.SHOP_API_KEY = "from-the-environment";
  const text = `0123456789 ${process.env.SHOP_API_KEY}`;
  const environment = {
    start: () => ({ state: 0, observation: text }),
    step: () => ({ observation: text }),
  };
  const seen = [];
  const reply = async (messages) => {
    seen.push(...messages.filter(({ role }) => role === "user").map(({ content }) => content));
    return { text: "Go on.", finishReason: "stop", tokenCount: 3 };
  };
  const settings = { environment: { module: environment }, episode: { max_turns: 2, max_result_characters: 20 } };
  await evaluate({ chatModel: { reply } }, { ...settings, data: { test: [{ level: 1 }] } });
  assert.deepEqual(seen, Array(3).fill("0123456789 [key]"));
});
