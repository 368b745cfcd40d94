import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { dryRunText } from "#dist/cli/tables.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { dryRun, fetchInputs, train } from "#dist/index.js";
import { toolWith } from "../helpers/episodes.js";
import { inputError } from "../helpers/refusals.js";
import { chat, complete, toolLoop, user } from "../helpers/rollouts.js";
import { lengthReward, sumRows, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { readLines, scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";
import { tinyTokenizerJson, writeTinyChatModel } from "../helpers/tiny-chat-model.js";

const SFT = { stages: ["prepare", "sft"] };
const GRPO = { stages: ["grpo"] };
const adapterOf = ({ output_dir }, stage) => readFileSync(join(output_dir, stage, "adapter_model.safetensors"));
const samplesOf = ({ output_dir }) => readLines(output_dir, "data/sft-samples.jsonl");
const stepsOf = ({ output_dir }) => readLines(output_dir, "metrics.jsonl").map(({ seconds, ...step }) => step);

const taught = (teacher, { self, ...changes } = {}) =>
  tinyRunConfig({
    teacher,
    sft: {
      source: "teacher",
      self: { num_generations: 2, max_new_tokens: 64, ...self },
      max_steps: 2,
      eval_steps: null,
    },
    rewards: [{ type: "accuracy" }],
    threads: 1,
    ...changes,
  });

/** `answer` gives the message for a request, or an HTTP status. */
async function endpoint(t, answer) {
  const asked = [];
  const { url } = await serve(t, async (request, response) => {
    asked.push(await json(request));
    const message = answer(asked.at(-1));
    const isError = typeof message === "number";
    response.writeHead(isError ? message : 200, { "content-type": "application/json" });
    const { finish_reason = "stop", ...said } = message;
    const choices = [{ message: { role: "assistant", ...said }, finish_reason }];
    response.end(JSON.stringify(isError ? { error: { message: "Not this one." } } : { choices }));
  });
  return { asked, teacher: { endpoint: url, model: "big", key_env: null, cache: scratchFolder() } };
}

const numberIn = ({ messages }) => Number.parseInt(messages.find(({ role }) => role === "user").content, 10);
const worked = (n, sum = n + 2) => `${n} + 2 = ${sum}\nFinal Answer: ${sum}`;

test("SFT trains on an endpoint's right replies to training problems, and no later run asks again", async (t) => {
  const { asked, teacher } = await endpoint(t, (request) => {
    const n = numberIn(request);
    return { content: `<think>Hmm.</think>\n${n % 2 ? worked(n, 0) : worked(n)}` };
  });
  const [first, twin] = [taught(teacher), taught(teacher)];
  await Promise.all([train(first, SFT), train(twin, SFT)]);
  const questions = readLines(first.output_dir, "data/train.jsonl").map(({ question }) => question);
  assert.deepEqual(asked.map(({ messages }) => messages.at(-1).content).sort(), [...questions, ...questions].sort());
  const right = questions.map((each) => Number.parseInt(each, 10)).filter((n) => n % 2 === 0);
  assert.deepEqual(
    samplesOf(first).map(({ token_ids }) => token_ids),
    right.map((n) => chat.encodeReply(worked(n))),
  );
  assert.deepEqual(adapterOf(twin, "sft"), adapterOf(first, "sft"));
  await train(taught(teacher, { seed: 7, self: { min_reward: 0 } }), SFT);
  assert.equal(asked.length, 2 * questions.length);
  await assert.rejects(
    train({ ...first, teacher: { ...teacher, model: "other" } }, GRPO),
    inputError(/teacher\.model was "big"/),
  );
});

test("a request that the teacher refuses is left out with a warning, and only it is made again", async (t) => {
  let refused;
  const { asked, teacher } = await endpoint(t, (request) => {
    if (asked.length === 5) refused = numberIn(request);
    return numberIn(request) === refused ? 400 : { content: worked(numberIn(request)) };
  });
  const config = () => taught({ ...teacher, concurrency: 1 }, { self: { num_generations: 1 } });
  const { sampling, warnings } = await train(config(), SFT);
  assert.deepEqual([sampling.replies.kept, sampling.replies.no_reply, sampling.replies.cut_off], [15, 1, 0]);
  assert.match(warnings.join(), /1 requests to the teacher failed.*Not this one/);
  refused = undefined;
  const before = asked.length;
  assert.equal((await train(config(), SFT)).sampling.replies.kept, 16);
  assert.equal(asked.length, before + 1);
});

test("new rows, or a higher token limit, cost only the replies that are missing", async (t) => {
  const { asked, teacher } = await endpoint(t, (request) => {
    const n = numberIn(request);
    return { content: worked(n), ...(n % 2 && request.max_tokens < 100 && { finish_reason: "length" }) };
  });
  const askedFor = async (rows, max_new_tokens) => {
    asked.length = 0;
    const config = taught(teacher, { data: { train: rows }, self: { num_generations: 1, max_new_tokens } });
    await train(config, SFT);
    const trained = readLines(config.output_dir, "data/train.jsonl").map(({ question }) =>
      Number.parseInt(question, 10),
    );
    return [asked.map(numberIn).sort(), trained.sort()];
  };
  const [first] = await askedFor(sumRows(20), 64);
  const more = [...sumRows(3, 50), ...sumRows(20).reverse()];
  const [second, trained] = await askedFor(more, 64);
  assert.deepEqual(
    second,
    trained.filter((n) => !first.includes(n)),
  );
  assert.deepEqual(
    (await askedFor(more, 128))[0],
    trained.filter((n) => n % 2),
  );
});

test("a damaged line among the kept replies costs only its own reply", async (t) => {
  const { asked, teacher } = await endpoint(t, (request) => ({ content: worked(numberIn(request)) }));
  await train(taught(teacher), SFT);
  const path = join(
    teacher.cache,
    readdirSync(teacher.cache).find((name) => name.endsWith(".jsonl")),
  );
  const lines = readFileSync(path, "utf8").split("\n");
  writeFileSync(path, `\ufeff${lines.with(2, lines[2].slice(0, 20)).join("\r\n")}`);
  asked.length = 0;
  await train(taught(teacher), SFT);
  assert.equal(asked.length, 1);
});

test("a teacher that refuses every problem is not taken for one that is cut off", async (t) => {
  const { teacher } = await endpoint(t, (request) => (Number.isNaN(numberIn(request)) ? { content: "Hi" } : 400));
  await assert.rejects(train(taught(teacher), SFT), /\(no reply 32\)\. Most got no reply/);
});

const EPISODES = {
  tools: { tools: [toolWith(() => "ok")] },
  "a user's agent": {
    rollout: {
      async module({ llm, messages }) {
        await complete(llm, user("5 aside"));
        return { answer: await toolLoop(llm, messages), reward: 0 };
      },
    },
    rewards: [{ type: "accuracy" }, { type: "rollout" }],
  },
};
for (const [name, changes] of Object.entries(EPISODES)) {
  test(`with ${name}, the teacher's turns are trained in the student's format, and are kept`, async (t) => {
    const call = { id: "a", type: "function", function: { name: "t", arguments: "{}" } };
    const { asked, teacher } = await endpoint(t, (request) =>
      request.tools && request.messages.at(-1).role !== "tool"
        ? { content: "", tool_calls: [call] }
        : { content: worked(numberIn(request)) },
    );
    const config = () => {
      const made = taught(teacher, changes);
      return { ...made, sft: { ...made.sft, max_samples: 2, max_steps: 1 } };
    };
    const [first, second] = [config(), config()];
    await train(first, SFT);
    const [{ question, prompt_token_ids, token_ids, mask, more = [] }] = samplesOf(first);
    const spelt = (isTrained) => chat.spell(token_ids.filter((_, i) => mask[i] === isTrained));
    assert.match(chat.spell(prompt_token_ids), /"name": ?"t"/);
    assert.match(spelt(true), /^<tool_call>\n.*"t".*\n<\/tool_call><\|im_end\|>\d/);
    assert.ok(spelt(true).endsWith(`${worked(Number.parseInt(question, 10))}<|im_end|>`));
    assert.match(spelt(false), /<tool_response>\s*ok/);
    assert.deepEqual(
      more.map((each) => [each.completion, /"name"/.test(chat.spell(each.prompt_token_ids))]),
      changes.rollout ? [[worked(5), false]] : [],
    );
    const count = asked.length;
    await train(second, SFT);
    assert.deepEqual([asked.length, adapterOf(second, "sft")], [count, adapterOf(first, "sft")]);
  });
}

/** Its ids for "a" and "b" are swapped, it has a template of its own, and an eighth of its tokens end a reply. */
async function foreignTeacher() {
  const template = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}";
  const dir = await writeTinyChatModel(scratchFolder(), { family: "llama", seed: 2, template });
  const tokenizer = tinyTokenizerJson();
  Object.assign(tokenizer.model.vocab, { a: 98, b: 97 });
  writeFileSync(join(dir, "tokenizer.json"), JSON.stringify(tokenizer));
  const eos_token_id = Array.from({ length: 34 }, (_, i) => 200 + i);
  writeFileSync(join(dir, "generation_config.json"), JSON.stringify({ eos_token_id }));
  return dir;
}
const foreign = await foreignTeacher();

test("a local teacher with another tokenizer is freed before the model is loaded, and not loaded twice", async (t) => {
  const events = [];
  const { load } = Engine;
  t.mock.method(Engine, "load", (device, files, ...rest) => {
    events.push(files.dir);
    return load.call(Engine, device, files, ...rest);
  });
  const teacher = { model: foreign, cache: scratchFolder() };
  const config = () => taught(teacher, { rewards: [{ module: lengthReward }], self: { min_reward: 0.1 } });
  const [first, second] = [config(), config()];
  const info = (message) => message.startsWith("Sampled") && events.push("sampled");
  await train(first, { ...SFT, observer: { info } });
  await train(second, SFT);
  assert.deepEqual(events, [foreign, "sampled", tinyModelFolder, tinyModelFolder]);
  for (const { completion, token_ids } of samplesOf(first)) assert.deepEqual(token_ids, chat.encodeReply(completion));
  assert.deepEqual(adapterOf(second, "sft"), adapterOf(first, "sft"));
});

const relative = await writeTinyChatModel(scratchFolder(), { seed: 1, layers: 3, vocab: 288 });
/** Every group is tied. */
const distilled = (grpo, changes) =>
  tinyRunConfig({
    teacher: { model: relative },
    grpo: { distill_coef: 1, kl_coef: 0, eval_steps: null, ...grpo },
    rewards: [{ module: () => 0 }],
    threads: 1,
    ...changes,
  });

test("tied groups alone bring the student nearer its teacher, and are neither resampled nor warned of", async () => {
  const config = distilled({ max_steps: 80, max_resamples: 2, max_new_tokens: 8 });
  const { warnings } = await train(config, GRPO);
  const steps = stepsOf(config);
  assert.ok(steps.every(({ tied_share, resampled_groups }) => tied_share === 1 && resampled_groups === 0));
  const klOf = (some) => some.reduce((total, { teacher_kl }) => total + teacher_kl, 0) / some.length;
  const [from, to] = [klOf(steps.slice(0, 8)), klOf(steps.slice(-16))];
  assert.ok(to < 0.8 * from, `${from} to ${to}`);
  assert.doesNotMatch(warnings.join(), /equal rewards/);
  assert.match(readFileSync(join(config.output_dir, "report.html"), "utf8"), /KL to it, per token/);
});

test("a teacher that is the model itself does not pull", async () => {
  const config = distilled({ max_steps: 1 }, { teacher: { model: tinyModelFolder } });
  await train(config, GRPO);
  assert.deepEqual([stepsOf(config)[0].teacher_kl, stepsOf(config)[0].grad_norm], [0, 0]);
});

test("distillation trains on kept activations, and has the same bytes without them and after a stop", async () => {
  const settings = { max_steps: 4, updates_per_batch: 2 };
  const [kept, stopped] = [distilled(settings), distilled({ ...settings, keep_activations: false })];
  const phases = {};
  await train(kept, { ...GRPO, observer: { profile: (profile) => Object.assign(phases, profile.phases) } });
  assert.ok("fetch" in phases.backward);
  const stop = new AbortController();
  const info = (message) => /^GRPO step 3.*KL to the teacher/.test(message) && stop.abort(new Error("stopped"));
  await assert.rejects(train(stopped, { ...GRPO, signal: stop.signal, observer: { info } }), /stopped/);
  const resume = { ...GRPO, resume: true };
  await assert.rejects(
    train({ ...stopped, teacher: { model: tinyModelFolder } }, resume),
    /before the teacher changed/,
  );
  await train(stopped, resume);
  assert.deepEqual([stepsOf(stopped), adapterOf(stopped, "grpo")], [stepsOf(kept), adapterOf(kept, "grpo")]);
});

test("memory is planned for both models, and a dry run shows it", async () => {
  const dry = await dryRun(distilled({}, { memory_budget: 1 }), GRPO);
  const { total, weights } = dry.memory.teacher.grpo.bytes;
  assert.ok(weights > dry.memory.bytes.weights);
  assert.equal(dry.memory.budget, 2 ** 30 - total);
  assert.match(dryRunText(dry), /Teacher: .*\n {2}for distillation: /);
  const within = (bytes) => train(distilled({}, { memory_budget: bytes / 2 ** 30 }), GRPO);
  await assert.rejects(within(total + 1000), inputError(/needs at least.*a teacher/));
  await assert.rejects(within(weights), inputError(/The teacher .* does not fit/));
});

test("a teacher that cannot do what is asked of it is refused", async () => {
  const small = await writeTinyChatModel(scratchFolder(), { vocab: 270 });
  const cases = [
    [{ model: foreign }, /token 97 is "a" for the model and "b" for the teacher/],
    [{ model: small }, /can sample 272 tokens and the teacher has only 270/],
    [{ endpoint: "http://127.0.0.1:1/v1" }, /needs a local teacher/],
    [{}, /names no teacher/],
    [undefined, /distill_coef needs a teacher/],
  ];
  for (const [teacher, message] of cases)
    await assert.rejects(train({ ...distilled(), teacher }, GRPO), inputError(message));
  await assert.rejects(fetchInputs(taught({ model: join(scratchFolder(), "absent") })), inputError(/absent/));
  await assert.rejects(train({ ...taught({}), teacher: null }), inputError(/sft.source "teacher" needs a teacher/));
});
