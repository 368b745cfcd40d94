/** Reads `config.json` as `transformers` 4 or 5 saves it, with the same defaults for absent keys. */
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import { FAMILIES } from "../families/table.js";
import type { Architecture } from "../types.js";
import { parseWith, unsupported } from "./json.js";

const EXPERT_KEYS = ["num_experts", "num_local_experts", "n_routed_experts"];

/** The architecture in a parsed `config.json`. Anything unsupported is an InputError that starts with `where`. */
export function parseArchitecture(json: unknown, where: string): Architecture {
  const config = parseWith(z.looseObject({ model_type: z.string() }), json, where);
  const advice = `Use a dense model whose model_type is one of ${Object.keys(FAMILIES).join(", ")}.`;
  const experts = EXPERT_KEYS.find((key) => config[key]);
  if (experts) throw unsupported(where, `a mixture of experts (model_type "${config.model_type}", ${experts})`, advice);
  if (!Object.hasOwn(FAMILIES, config.model_type))
    throw unsupported(where, `model_type "${config.model_type}"`, advice);
  const quantised = ["quantization_config", "quantization"].find((key) => config[key]);
  if (quantised) throw unsupported(where, `a quantised model (${quantised})`, "Use its bf16, fp16 or fp32 original.");
  return { family: config.model_type, ...FAMILIES[config.model_type]!(config, where) };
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
