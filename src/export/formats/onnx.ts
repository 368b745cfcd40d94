/** The merged model as an ONNX graph, in the layout of Transformers.js. */
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hasOnnxRuntime } from "../../chat/onnx/runtime.js";
import { openOnnxSampler } from "../../chat/onnx/sampler.js";
import { readJsonWith } from "../../engine/model/files/json.js";
import { FILES } from "../../engine/model/files/names.js";
import { ONNX_GRAPHS, type OnnxFiles, openOnnx } from "../../engine/model/files/onnx.js";
import { flatten, tokenizerSchema } from "../../engine/text/tokenizer.js";
import { readJsonFile } from "../../support/files.js";
import { fenced } from "../card.js";
import type { Format } from "../format.js";
import { modelConfig, TEXT_FILES, TEXT_MARK, writeTextFiles } from "../model-folder.js";
import { buildDecoder } from "../onnx/decoder.js";
import { externalPlaces, Graph } from "../onnx/proto.js";
import { requireSupported } from "../onnx/supported.js";
import { GraphWeights } from "../onnx/weights.js";
import { TensorFile } from "../tensor-file.js";

const USAGE = `import { pipeline } from "@huggingface/transformers";

const chat = await pipeline("text-generation", "/path/to/THIS_FOLDER");
await chat([{ role: "user", content: "Your question" }]);`;

/** A page, so that the runtime can map a tensor in place. */
const ALIGNMENT = 4096;

function filesOf(isQuantized: boolean) {
  const dtype = isQuantized ? "q8" : "fp32";
  return { dtype, graph: ONNX_GRAPHS[dtype], data: `${ONNX_GRAPHS[dtype]}_data` };
}

/** Respells the steps of the tokenizer in `dir` that Transformers.js would run differently from training. */
async function respellTokenizer(dir: string): Promise<void> {
  const path = join(dir, FILES.tokenizer);
  const pretokenizers = flatten((await readJsonWith(tokenizerSchema, path)).pre_tokenizer);
  const pre_tokenizer = pretokenizers.length > 0 ? { type: "Sequence", pretokenizers } : null;
  await writeFile(path, JSON.stringify({ ...((await readJsonFile(path)) as object), pre_tokenizer }));
}

/** Loads the graph into the runtime, and samples from it. */
async function tryOut(files: OnnxFiles): Promise<unknown> {
  const prompt = files.chat.encodePrompt([{ role: "user", content: "Hello" }]).slice(0, 8);
  const sampler = await openOnnxSampler(files, { device: "cpu", threads: null });
  return sampler.sample({ prompt, maxNewTokens: 2, temperature: 0, key: [] }).finally(() => sampler.close());
}

export const onnx: Format = {
  types: () => ["f32"],
  quantizes: true,
  files: (isQuantized) => [filesOf(isQuantized).graph, filesOf(isQuantized).data, FILES.config, ...TEXT_FILES],
  mark: TEXT_MARK,
  library: "transformers.js",
  usage: () => fenced(USAGE, "js"),

  requireSupported,

  async write(draft) {
    const { dir, model } = draft;
    const names = filesOf(draft.dtype === "int8");
    const graph = new Graph();
    const weights = new GraphWeights(graph, draft);
    await mkdir(join(dir, dirname(names.graph)), { recursive: true });
    const data = await TensorFile.write(join(dir, names.data), { alignment: ALIGNMENT }, (file) =>
      weights.write(file, basename(names.data)),
    );
    buildDecoder(graph, weights, model.architecture);
    await writeFile(join(dir, names.graph), await graph.encode());
    const forLibrary = { "transformers.js_config": { dtype: names.dtype, use_external_data_format: true } };
    await writeFile(join(dir, FILES.config), await modelConfig(model, "f32", forLibrary));
    await writeTextFiles(dir, draft);
    await respellTokenizer(dir);
    return async () => {
      const files = (await openOnnx(dir))!;
      await data.check(await externalPlaces(await readFile(files.graph)));
      if (hasOnnxRuntime()) await tryOut(files);
      return files.chat.template;
    };
  },
};
