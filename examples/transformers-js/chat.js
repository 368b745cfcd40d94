// Runs an ONNX export in Transformers.js, with nothing of rl-train:
//
//   rl-train export checkpoints/quick-start --format onnx --out my-model
//   ONNXRUNTIME_NODE_INSTALL=skip npm install @huggingface/transformers --save-prod
//   ORT_DISABLE_TELEMETRY=1 node chat.js my-model "Ben has 6 apples and buys 2. How many has he now?"
import { resolve } from "node:path";
import { pipeline } from "@huggingface/transformers";

const [folder, question] = process.argv.slice(2);
if (question === undefined) {
  console.error("usage: node chat.js FOLDER QUESTION");
  process.exit(2);
}

// A relative path would be taken for a name on the hub. The folder's config says whether it is fp32 or int8.
const chat = await pipeline("text-generation", resolve(folder), { local_files_only: true });
// The export's chat template adds the run's system prompt and thinking setting.
const [reply] = await chat([{ role: "user", content: question }], { max_new_tokens: 256, do_sample: false });
console.log(reply.generated_text.at(-1).content);
await chat.dispose();
