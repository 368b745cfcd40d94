/** A model folder in the layout of Transformers.js, whose weights are an ONNX graph. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Attention, attentionsOf } from "../blocks/attention.js";
import { unsupported } from "./json.js";
import { FILES } from "./names.js";
import { type ChatFiles, readConfigs } from "./open.js";
import { isExport, openChat, type TemplateChoice } from "./text-files.js";

/** The graphs' files, by the `dtype` that Transformers.js knows them as. Their weights lie beside them, in `NAME_data`. */
export const ONNX_GRAPHS = { fp32: "onnx/model.onnx", q8: "onnx/model_quantized.onnx" } as const;

export interface OnnxFiles extends ChatFiles {
  /** The absolute path of the graph. */
  graph: string;
  /** Whether the graph is known to pass over padding on the left, so that prompts of any length can share a batch. */
  takesPadding: boolean;
}

/** Undefined unless `folder` has an ONNX graph, and no weights that the engine could run. */
export async function openOnnx(folder: string, choice?: TemplateChoice): Promise<OnnxFiles | undefined> {
  const dir = resolve(folder);
  const has = (file: string) => existsSync(join(dir, file));
  const graph = Object.values(ONNX_GRAPHS).find(has);
  if (!graph || has(FILES.weights) || has(FILES.weightIndex)) return undefined;
  const { architecture, stopTokens } = await readConfigs(dir);
  const attentions = attentionsOf(architecture);
  const isLikeFirst = ({ headDim, borrowsFrom }: Attention) => headDim === attentions[0]!.headDim && !borrowsFrom;
  if (attentions.filter(isLikeFirst).length < architecture.layers.length)
    throw unsupported(
      join(dir, graph),
      "an ONNX model whose layers have different caches",
      "Give the model as safetensors.",
    );
  const text = await openChat(dir, architecture, stopTokens, choice);
  const onnx = { graph: join(dir, graph), takesPadding: await isExport(dir) };
  return { name: folder, dir, architecture, stopTokens: text.chat.stopTokens, ...text, ...onnx };
}
