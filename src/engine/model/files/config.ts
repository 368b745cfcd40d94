/** Reads `config.json` as `transformers` 4 or 5 saves it, with the same defaults for absent keys. */
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import { FAMILIES } from "../families/table.js";
import type { Architecture } from "../types.js";
import { parseWith, unsupported } from "./json.js";

const EXPERT_KEYS = ["num_experts", "num_local_experts", "n_routed_experts", "enable_moe_block"];

const typed = z.looseObject({ model_type: z.string() });
const nested = typed.extend({ text_config: z.looseObject({}).nullish() });

/** The config of the text model: all of a parsed `config.json`, or the part of a multimodal one. */
export function textConfig(json: unknown, where: string): z.infer<typeof typed> {
  const { text_config: text, ...whole } = parseWith(nested, json, where);
  if (!text || !Object.hasOwn(FAMILIES, `${whole.model_type}_text`)) return { ...text, ...whole };
  const shared = ["tie_word_embeddings", "eos_token_id"].filter((key) => whole[key] != null);
  return {
    ...text,
    ...Object.fromEntries(shared.map((key) => [key, whole[key]])),
    model_type: `${whole.model_type}_text`,
  };
}

/** The architecture in a parsed `config.json`. Anything unsupported is an InputError that starts with `where`. */
export function parseArchitecture(json: unknown, where: string): Architecture {
  const [whole, config] = [parseWith(typed, json, where), textConfig(json, where)];
  const [type, family] = [whole.model_type, config.model_type];
  const advice = `Use a dense model whose model_type is one of ${Object.keys(FAMILIES).join(", ").replaceAll("_text", "")}.`;
  const experts = EXPERT_KEYS.find((key) => config[key]);
  if (experts) throw unsupported(where, `a mixture of experts (model_type "${type}", ${experts})`, advice);
  if (!Object.hasOwn(FAMILIES, family)) throw unsupported(where, `model_type "${type}"`, advice);
  const quantised = ["quantization_config", "quantization"].find((key) => whole[key] || config[key]);
  if (quantised) throw unsupported(where, `a quantised model (${quantised})`, "Use its bf16, fp16 or fp32 original.");
  if (type === family) return { family, ...FAMILIES[family]!(config, where) };
  return { family, wrapper: type, ...FAMILIES[family]!(config, `${where}, text_config`) };
}

/** The `eos_token_id` values of a parsed `config.json` or `generation_config.json`. */
export function parseEndTokens(json: unknown, where: string, vocab: number): number[] {
  const schema = z.object({ eos_token_id: z.union([z.int(), z.array(z.int())], "expected token ids").nullish() });
  const ids = [parseWith(schema, json, where).eos_token_id ?? []].flat();
  const stray = ids.find((id) => id < 0 || id >= vocab);
  if (stray !== undefined) {
    throw new InputError(
      `${where}: eos_token_id ${stray} is outside the vocabulary of ${vocab}. Fix or replace the file.`,
    );
  }
  return ids;
}
