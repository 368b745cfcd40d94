"""Copies a model folder into a GGUF file: `to_gguf.py FOLDER FILE f16|bf16|q8_0|q4_0`.

It knows the families in shapes.js.
"""

import json
import sys
from pathlib import Path

import gguf
import torch
from safetensors import safe_open

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2, "qwen3": gguf.MODEL_ARCH.QWEN3}


def add_tokenizer(writer, tokenizer, config):
    texts = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    kinds = dict.fromkeys(texts, gguf.TokenType.NORMAL) | dict.fromkeys(added, gguf.TokenType.CONTROL)
    texts |= added
    ids = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2" if "<|vision_pad|>" in added.values() else "smollm")
    writer.add_token_list([texts.get(i, f"[PAD{i}]") for i in ids])
    writer.add_token_types([kinds.get(i, gguf.TokenType.UNUSED) for i in ids])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def main(folder, file, dtype):
    config = json.loads(Path(folder, "config.json").read_text())
    architecture = ARCHITECTURES[config["model_type"]]
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(file, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, json.loads(Path(folder, "tokenizer.json").read_text()), config)

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    with safe_open(Path(folder, "model.safetensors"), "pt") as tensors:
        for name in tensors.offset_keys():
            values, new_name = tensors.get_tensor(name), names.get_name(name, try_suffixes=(".weight", ".bias"))
            if architecture == gguf.MODEL_ARCH.LLAMA and name.endswith(("q_proj.weight", "k_proj.weight")):
                # In this family llama.cpp rotates neighbours, where transformers pairs the two halves of a head.
                values = values.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).reshape(values.shape)
            if values.ndim == 1:
                writer.add_tensor(new_name, values.float().numpy())
            elif dtype == "f16":
                writer.add_tensor(new_name, values.half().numpy())
            elif dtype != "bf16":
                # The head loses most by rounding, so it keeps 8 bits.
                kind = gguf.GGMLQuantizationType[dtype.upper() if ".layers." in name else "Q8_0"]
                writer.add_tensor(new_name, gguf.quantize(values.float().numpy(), kind), raw_dtype=kind)
            else:
                data = values.bfloat16().view(torch.uint8).numpy()
                writer.add_tensor(new_name, data, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
