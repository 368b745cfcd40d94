/** The files of an exported model other than its weights, in forms that both `transformers` 4 and 5 read. */
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { textConfig } from "../engine/model/files/config.js";
import { FILES } from "../engine/model/files/names.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import { portableRope } from "../engine/model/files/rope.js";
import { declaredTokens, readTokenizerConfig } from "../engine/model/files/text-files.js";
import type { TrainedPrompt } from "../engine/model/files/trained-prompt.js";
import type { StoredType } from "../engine/model/files/values.js";
import { jsonText, readJsonFile, readTextFile } from "../support/files.js";
import type { Source } from "./format.js";

const TORCH_TYPES = { bf16: "bfloat16", f16: "float16", f32: "float32" } as const;

/** By multimodal type, the class of its text model. Servers choose their code by it, and `text_config` names none. */
const TEXT_CLASSES: Record<string, string> = {
  gemma3: "Gemma3ForCausalLM",
  gemma4: "Gemma4ForCausalLM",
  qwen3_5: "Qwen3_5ForCausalLM",
};

/** JavaScript writes 30.0 as 30, and `transformers` refuses an int where it expects a float. */
function withFloatsOf(source: string, text: string): string {
  const floats = new Set(Array.from(source.matchAll(/"(\w+)"\s*:\s*-?\d+[.eE]/g), ([, key]) => key));
  return text.replace(/^\s*"(\w+)": -?\d+(?=,?$)/gm, (line, key) => (floats.has(key) ? `${line}.0` : line));
}

/** The text of `config.json`, with the keys of `more`. */
export async function modelConfig(model: ModelFiles, dtype: StoredType, more: object = {}): Promise<string> {
  const path = join(model.dir, FILES.config);
  const config = textConfig(await readJsonFile(path), path);
  const { family, wrapper } = model.architecture;
  const hasTwoRopes = family.startsWith("gemma");
  const text = jsonText({
    ...config,
    ...(wrapper && { architectures: [TEXT_CLASSES[wrapper]] }),
    // Version 4 ignores `rope_parameters`, and would run with the default frequencies.
    ...(!hasTwoRopes && { rope_parameters: undefined, ...portableRope(config, path) }),
    dtype: TORCH_TYPES[dtype],
    torch_dtype: TORCH_TYPES[dtype],
    // These point at files of the base that an export does not have.
    auto_map: undefined,
    "transformers.js_config": undefined,
    ...more,
  });
  return withFloatsOf(await readTextFile(path), text);
}

/** A model is scored on its likeliest tokens, so none of the base's sampling settings or penalties is kept. */
async function generationConfig(model: ModelFiles): Promise<object> {
  const path = join(model.dir, FILES.generationConfig);
  const { bos_token_id, pad_token_id } = (existsSync(path) ? await readJsonFile(path) : {}) as Record<string, unknown>;
  return { bos_token_id, pad_token_id, eos_token_id: model.stopTokens, do_sample: false };
}

/** Transformers.js reads added tokens from this file alone, so it gets those that only the config declares. */
async function tokenizerText({ dir }: ModelFiles): Promise<string> {
  const text = await readTextFile(join(dir, FILES.tokenizer));
  const json = JSON.parse(text);
  const declared = await declaredTokens(dir, json.added_tokens ?? []);
  return declared.length === 0
    ? text
    : jsonText({ ...json, added_tokens: [...(json.added_tokens ?? []), ...declared] });
}

async function tokenizerConfig(model: ModelFiles, template: string, prompt: TrainedPrompt): Promise<object> {
  const config = await readTokenizerConfig(model.dir);
  return {
    ...config,
    // Version 5 saves a list under a key where version 4 needs an object.
    ...(Array.isArray(config.extra_special_tokens) && {
      extra_special_tokens: undefined,
      additional_special_tokens: config.extra_special_tokens,
    }),
    // This class runs tokenizer.json as it stands, as training did. A model's own class may rebuild its steps.
    tokenizer_class: "PreTrainedTokenizerFast",
    auto_map: undefined,
    model_input_names: ["input_ids", "attention_mask"],
    clean_up_tokenization_spaces: false,
    chat_template: template,
    rl_train: prompt,
  };
}

/** The files of `writeTextFiles`. */
export const TEXT_FILES = [FILES.generationConfig, FILES.tokenizer, FILES.tokenizerConfig, FILES.chatTemplate];
/** What tells those files from a model's own. */
export const TEXT_MARK = { file: FILES.tokenizerConfig, text: '"rl_train"' };

/** Writes the tokenizer, the chat template and the stop tokens of an export into `dir`. */
export async function writeTextFiles(dir: string, { model, defaults, prompt = defaults }: Source): Promise<void> {
  const template = model.chat.templateSource(defaults);
  const files = {
    [FILES.generationConfig]: jsonText(await generationConfig(model)),
    [FILES.tokenizer]: await tokenizerText(model),
    [FILES.tokenizerConfig]: jsonText(await tokenizerConfig(model, template, prompt)),
    [FILES.chatTemplate]: template,
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(dir, name), text);
}
