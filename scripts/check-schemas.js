/**
 * Samples replies under BFCL's and zod's schemas, and has Ajv judge them. Then it times a token with and without a
 * schema, and with the other options, on the same prompts and reply lengths. BFCL_FILE is BFCL_v4_simple_python.json.
 *
 *   node scripts/check-schemas.js BFCL_FILE [--model M] [--replies 1000] [--rounds 3] [--threads N]
 */
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { openModelFiles } from "#dist/chat/setup.js";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { constrain, SchemaRefused } from "#dist/engine/grammar/constraint.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { parseToolCalls } from "#dist/engine/text/tool-calls.js";
import { faultOf } from "../test/engine/grammar/helpers.js";
import { ZOD_SCHEMAS } from "../test/engine/grammar/schemas.js";

const [BATCH, NEW_TOKENS, ALLOWED_RATIO] = [16, 200, 1.2];
const OPTIONS = { topK: 40, topP: 0.9, minP: 0.05, repetitionPenalty: 1.1, topLogProbs: 5 };
const TYPES = { dict: "object", float: "number", tuple: "array", any: undefined };

const text = (value) => ({ type: "string", default: value });
const options = {
  model: text("HuggingFaceTB/SmolLM2-135M-Instruct"),
  replies: text("1000"),
  rounds: text("3"),
  threads: text(),
};
const { values, positionals } = parseArgs({ options, allowPositionals: true });

const inJsonSchema = (key, value) => (key === "type" && Object.hasOwn(TYPES, value) ? TYPES[value] : value);
const bfcl = readFileSync(positionals[0], "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line, (key, value) => (typeof value === "string" ? inJsonSchema(key, value) : value)))
  .map(({ question: [messages], function: [tool] }) => ({ messages, tool }));
const zod = ZOD_SCHEMAS.map((parameters) => ({
  messages: [{ role: "user", content: "Write a short JSON example." }],
  tool: { name: "example", parameters },
}));
const cases = [...bfcl, ...zod];

const files = await openModelFiles(values.model, {});
const { chat } = files;
const settings = deviceSettings.parse(values.threads ? { threads: Number(values.threads) } : {});
const { device } = await openDevice(settings);
const plan = planMemory(files.architecture, { sequenceTokens: 512, replies: BATCH }, device.info, settings);
const samplerWith = async (stopTokens) => (await Engine.load(device, { ...files, stopTokens }, plan)).sampler();
const sampler = await samplerWith(files.stopTokens);

/** The schema is an answer's in one pass over the cases, and a forced tool's in the next. */
async function requestOf(index) {
  const { messages, tool } = cases[index % cases.length];
  const isCall = Math.floor(index / cases.length) % 2 === 1;
  const tools = [{ ...tool, strict: true }];
  const constraint = await constrain(
    chat,
    isCall ? { tools, toolChoice: { name: tool.name } } : { answer: tool.parameters },
  );
  const read = (reply) =>
    isCall ? parseToolCalls(reply, chat.toolFormat.syntax, tools).calls[0].arguments : JSON.parse(reply);
  const request = {
    prompt: chat.encodePrompt(messages),
    maxNewTokens: NEW_TOKENS,
    temperature: 0.8,
    key: [index],
    constraint,
  };
  return { request, faultIn: (reply) => faultOf(tool.parameters, read(reply)) };
}

const counts = { fit: 0, unfit: 0, "cut off": 0, refused: 0 };
let [asked, open] = [0, 0];
async function askInTurn() {
  while (counts.fit + counts.unfit + open < Number(values.replies)) {
    const index = asked++;
    open++;
    try {
      const { request, faultIn } = await requestOf(index);
      const { tokens, finishReason } = await sampler.sample(request);
      const fault = finishReason === "stop" && faultIn(chat.decode(tokens));
      counts[finishReason === "length" ? "cut off" : fault ? "unfit" : "fit"]++;
      if (fault) console.log(`Reply ${index}: ${fault}: ${chat.decode(tokens)}`);
    } catch (error) {
      counts[error instanceof SchemaRefused ? "refused" : "unfit"]++;
      console.log(`Reply ${index}: ${error.message}`);
    }
    open--;
  }
}
await Promise.all(Array.from({ length: BATCH }, askInTurn));
console.log(counts);

/** From the first token on, so that prompts do not count. */
async function msPerToken(endless, requests) {
  let start;
  const onTokens = () => {
    start ??= performance.now();
  };
  const replies = await Promise.all(requests.map((request) => endless.sample({ ...request, onTokens })));
  return (performance.now() - start) / replies.reduce((total, { tokens }) => total + tokens.length - 1, 0);
}

const median = (list) => list.toSorted((a, b) => a - b)[list.length >> 1];
const endless = Number(values.rounds) > 0 && (await samplerWith([]));
let worst = 0;
for (const size of endless ? [1, BATCH] : []) {
  const constrained = [];
  for (let i = 0; i < size; i++) {
    const { request } = await requestOf(i % 4 === 0 ? bfcl.length + i / 4 : i);
    constrained.push(request);
  }
  for (const [i, { tokens }] of (await Promise.all(constrained.map((each) => sampler.sample(each)))).entries())
    constrained[i].maxNewTokens = tokens.length;
  const plain = constrained.map(({ constraint, ...request }) => request);
  const kinds = { plain, schema: constrained, options: plain.map((request) => ({ ...request, ...OPTIONS })) };
  const times = { plain: [], schema: [], options: [] };
  for (let round = 0; round < Number(values.rounds); round++)
    for (const [kind, requests] of Object.entries(kinds)) times[kind].push(await msPerToken(endless, requests));
  const [base, schema, steered] = Object.values(times).map(median);
  const ratio = (ms) => `${(ms / base).toFixed(2)}×`;
  console.log(
    `Batch of ${size}: ${base.toFixed(2)} ms a token; ${ratio(schema)} with schemas; ${ratio(steered)} with options.`,
  );
  worst = Math.max(worst, schema / base);
}
await device.close();
process.exitCode = Number(counts.unfit > 0 || worst > ALLOWED_RATIO);
