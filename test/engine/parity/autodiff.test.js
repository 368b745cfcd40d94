/** Our hand-written backward pass against TensorFlow.js, which differentiates a plain forward pass by itself. */
import { createRequire } from "node:module";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { createJiti } from "jiti";
import { cpuBackends } from "#dist/engine/device/backends.js";
import { widen } from "#dist/engine/model/files/values.js";
import { projectionsOf } from "#dist/engine/model/parts.js";
import { sum } from "#dist/support/numbers.js";
import { assertAtMost, relativeError } from "../../helpers/compare.js";
import { matricesOf, readRecording, Subject } from "./recording.js";

const require = createRequire(import.meta.url);
const tf = require("@tensorflow/tfjs-core");
tf.enableProdMode();
require("@tensorflow/tfjs-backend-cpu");
// The package's Node bundle leaves the gradients out, and their own module has imports that only a bundler resolves.
await createJiti(import.meta.url).import("@tensorflow/tfjs-core/dist/register_all_gradients.js");

/** Both sides work in fp32, so the bound is the one promised against PyTorch. */
const TOLERANCE = 1e-3;

/** The summed negative log-probability of a completion under a Qwen3 model with tied embeddings. */
function lossOf({ prompt, completion }, { architecture, weights, lora, scale }) {
  const { layers, vocab, normEps } = architecture;
  const { heads, kvHeads, headDim, rope } = layers[0][0];
  const tokens = [...prompt, ...completion.slice(0, -1)];
  const length = tokens.length;
  const times = (x, matrix) => tf.matMul(x, matrix, false, true);
  const norm = (x, name) =>
    tf.mul(tf.mul(x, tf.rsqrt(tf.add(tf.mean(tf.square(x), -1, true), normEps))), weights.get(`${name}.weight`));
  const angles = tf.outerProduct(tf.range(0, length), tf.tensor1d([...rope.frequencies, ...rope.frequencies]));
  const rotate = (x) => {
    const [first, second] = tf.split(x, 2, 1);
    return tf.add(tf.mul(x, tf.cos(angles)), tf.mul(tf.concat([tf.neg(second), first], 1), tf.sin(angles)));
  };
  const future = tf.tensor2d(tokens.map((_, row) => tokens.map((_, col) => (col > row ? -1e9 : 0))));

  const embedding = weights.get("model.embed_tokens.weight");
  let stream = tf.gather(embedding, tokens);
  for (let layer = 0; layer < layers.length; layer++) {
    const block = `model.layers.${layer}`;
    const project = (x, projection) => {
      const name = `${block}.${/^[qkvo]_/.test(projection) ? "self_attn" : "mlp"}.${projection}`;
      const update = times(times(x, lora.get(`${name}.A`)), lora.get(`${name}.B`));
      return tf.add(times(x, weights.get(`${name}.weight`)), tf.mul(update, scale));
    };
    const x = norm(stream, `${block}.input_layernorm`);
    const rotated = (kind, count) =>
      tf
        .split(project(x, `${kind}_proj`), count, 1)
        .map((head) => rotate(norm(head, `${block}.self_attn.${kind}_norm`)));
    const [keys, values] = [rotated("k", kvHeads), tf.split(project(x, "v_proj"), kvHeads, 1)];
    const attended = rotated("q", heads).map((query, head) => {
      const shared = Math.floor((head * kvHeads) / heads);
      return tf.matMul(
        tf.softmax(tf.add(tf.div(times(query, keys[shared]), Math.sqrt(headDim)), future)),
        values[shared],
      );
    });
    stream = tf.add(stream, project(tf.concat(attended, 1), "o_proj"));
    const y = norm(stream, `${block}.post_attention_layernorm`);
    const gate = project(y, "gate_proj");
    stream = tf.add(stream, project(tf.mul(tf.mul(gate, tf.sigmoid(gate)), project(y, "up_proj")), "down_proj"));
  }
  const logits = times(norm(tf.slice(stream, prompt.length - 1), "model.norm"), embedding);
  return tf.neg(tf.sum(tf.mul(tf.logSoftmax(logits), tf.oneHot(completion, vocab))));
}

test("the SFT gradient equals that of TensorFlow.js, for prompts that share only their start", async (t) => {
  const recording = await readRecording(fileURLToPath(new URL("../../fixtures/parity/qwen3", import.meta.url)));
  const examples = [
    { prompt: [9, 4, 77, 31, 8], completion: [100, 5, 64, 2] },
    { prompt: [9, 4, 77, 130], completion: [0, 18, 18, 51, 93, 7, 2] },
    { prompt: [9, 4, 77, 12, 60, 60, 41], completion: [2] },
  ];
  const options = { backend: (await cpuBackends())[0], precision: "fp32" };
  const subject = await Subject.open({ ...recording, examples }, options);
  t.after(() => subject.device.close());
  const ours = await subject.gradient("sft");

  const { architecture, tensors } = recording.source;
  const weights = new Map();
  for (const { name, shape } of tensors.layouts) weights.set(name, tf.tensor(widen(await tensors.read(name)), shape));
  const { policy } = recording.adapters;
  const lora = new Map();
  for (const [name, values] of matricesOf(policy)) {
    const [module, matrix] = [name.slice(0, -2), name.at(-1)];
    const { rows, cols } = projectionsOf(architecture).find((each) => each.name === module);
    lora.set(
      name,
      tf.variable(tf.tensor2d(values, matrix === "A" ? [policy.rank, cols] : [rows, policy.rank]), true, name),
    );
  }
  const model = { architecture, weights, lora, scale: policy.alpha / policy.rank };
  const count = sum(examples.map(({ completion }) => completion.length));
  const { value, grads } = tf.variableGrads(() => tf.div(tf.addN(examples.map((each) => lossOf(each, model))), count));

  assertAtMost(relativeError([ours.loss], value.dataSync()), TOLERANCE, "the loss's error");
  for (const [name, values] of ours.matrices) {
    assertAtMost(relativeError(values, grads[name].dataSync()), TOLERANCE, `the relative error of ${name}`);
  }
});
