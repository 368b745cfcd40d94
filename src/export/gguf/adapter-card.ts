/** What the model card of a GGUF adapter says about running it, and the files that it names. */
import { isHubName } from "../../engine/model/files/hub.js";
import { FILES } from "../../engine/model/files/names.js";
import { fenced } from "../card.js";
import type { Source } from "../format.js";
import { familyOf } from "./families.js";
import { MODELFILE } from "./modelfile.js";
import { stopKeys } from "./vocabulary.js";

export const ADAPTER = "adapter.gguf";
/** The user's own file. It lies outside the export, which can then be replaced, and serves any number of them. */
export const BASE = "../base.gguf";

export const NOT_IN_OLLAMA = "Ollama applies no adapter to a model of this family, so export as gguf for Ollama.";

export function usage({ model }: Source): string {
  const name = isHubName(model.name) ? model.name : "BASE_MODEL_FOLDER";
  const template = model.givenTemplate ? ` --chat-template ${FILES.chatTemplate}` : "";
  const make = [
    `rl-train export --model ${name}${template} --format gguf --out ../base`,
    `llama-quantize ../base/model.gguf ${BASE} Q4_K_M`,
  ];
  const stops = Object.entries(stopKeys(model)).flatMap(([key, { value }]) =>
    value === undefined ? [] : `${key}=int:${value}`,
  );
  const serve = [
    `llama-server --model ${BASE} --lora ${ADAPTER} --chat-template-file ${FILES.chatTemplate} --temp 0`,
    `--override-kv ${["tokenizer.ggml.add_bos_token=bool:false", ...stops].join(",")}`,
  ];
  const inOllama = [
    "The Modelfile gives them to Ollama. There, use a base that is made as above, as Ollama may put a second start " +
      "token before the prompt of another:",
    fenced(`ollama create my-model --file ${MODELFILE}`, "sh"),
  ];
  return [
    `Run these commands in this folder. The adapter needs its base model as \`${BASE}\`. Any quantisation will do, ` +
      "but it must be of that very model, as nothing notices another one of the same shape. Download one, or make it:",
    fenced(make.join("\n"), "sh"),
    "A base has a chat template and stop tokens of its own, so give llama.cpp those that the adapter was trained with:",
    fenced(serve.join(" \\\n  "), "sh"),
    ...(familyOf(model.architecture).isOllamasOwn ? [NOT_IN_OLLAMA] : inOllama),
  ].join("\n\n");
}
