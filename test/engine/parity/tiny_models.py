"""Tiny seeded models whose every feature changes the result, which default initialisation does not ensure."""

import tempfile

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    LlamaConfig,
    PreTrainedTokenizerFast,
    Qwen2Config,
    Qwen3Config,
)

VOCAB = 131
END = 2
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
SHARED = {"vocab_size": VOCAB, "num_hidden_layers": 2, "max_position_embeddings": 256, "eos_token_id": END}
# With these, some frequencies are kept, some are scaled, and some lie between.
LLAMA3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}

# No head size is the hidden size over the heads.
FAMILIES = {
    "llama": (
        LlamaConfig(
            **SHARED,
            hidden_size=48,
            intermediate_size=75,
            num_attention_heads=3,
            num_key_value_heads=1,
            head_dim=32,
            attention_bias=True,
            mlp_bias=True,
            rms_norm_eps=1e-2,
            rope_parameters={"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3_ROPE},
        ),
        LoraConfig(r=4, lora_alpha=6, target_modules=PROJECTIONS),
    ),
    "qwen2": (
        Qwen2Config(
            **SHARED,
            hidden_size=40,
            intermediate_size=88,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=16,
            tie_word_embeddings=True,
            rope_parameters={"rope_type": "default", "rope_theta": 1e4},
        ),
        LoraConfig(r=3, lora_alpha=2, target_modules=["q_proj", "v_proj", "up_proj", "down_proj"]),
    ),
    "qwen3": (
        Qwen3Config(
            **SHARED,
            hidden_size=56,
            intermediate_size=64,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=48,
            tie_word_embeddings=True,
            rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        ),
        LoraConfig(r=4, lora_alpha=8, target_modules=PROJECTIONS),
    ),
}

SMALL = {
    **SHARED,
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "tie_word_embeddings": True,
    "pad_token_id": None,
    "bos_token_id": None,
}
# Shorter than the longest prompt, and than most completions.
WINDOW = 11
SLIDING, FULL = "sliding_attention", "full_attention"
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def small(model_type, **settings):
    return AutoConfig.for_model(model_type, **{**SMALL, **settings})


def multimodal(model_type, towers, **settings):
    return AutoConfig.for_model(model_type, text_config={**SMALL, **settings}, eos_token_id=END, **towers)


def all_linear(**settings):
    return LoraConfig(**{"r": 2, "lora_alpha": 3, "target_modules": "all-linear", **settings})


# A row for each other family, and for each other way to configure one. Only their passes and greedy replies are
# recorded, as the losses and the optimiser are the same for all.
OTHERS = {
    "qwen3-window-yarn": (
        small(
            "qwen3",
            use_sliding_window=True,
            sliding_window=WINDOW,
            max_window_layers=1,
            rope_parameters={
                "rope_type": "yarn",
                "rope_theta": 100.0,
                "factor": 4.0,
                "original_max_position_embeddings": 64,
            },
        ),
        all_linear(exclude_modules=["layers.0.mlp.up_proj", "k_proj"]),
    ),
    "mistral": (
        small("mistral", sliding_window=WINDOW, tie_word_embeddings=False),
        all_linear(target_modules=PROJECTIONS, layers_to_transform=[1]),
    ),
    "smollm3": (small("smollm3", no_rope_layer_interval=2), all_linear()),
    "granite": (
        small(
            "granite", embedding_multiplier=3.0, attention_multiplier=0.2, residual_multiplier=0.6, logits_scaling=1.5
        ),
        all_linear(),
    ),
    "granite4": (
        small(
            "granitemoehybrid",
            layer_types=["attention"] * 2,
            num_local_experts=0,
            shared_intermediate_size=28,
            position_embedding_type="rope",
            mamba_n_heads=2,
            embedding_multiplier=3.0,
            attention_multiplier=0.2,
            residual_multiplier=0.6,
            logits_scaling=1.5,
        ),
        all_linear(),
    ),
    "phi3": (
        small(
            "phi3",
            hidden_size=64,
            head_dim=32,
            sliding_window=3 * WINDOW,
            max_position_embeddings=1024,
            original_max_position_embeddings=256,
            rope_parameters={
                "rope_type": "longrope",
                "rope_theta": 100.0,
                "partial_rotary_factor": 0.5,
                "short_factor": [1 + i / 4 for i in range(8)],
                "long_factor": [1.0 + i for i in range(8)],
            },
        ),
        all_linear(),
    ),
    "gemma3": (
        multimodal(
            "gemma3",
            {"vision_config": {**TOWER, "image_size": 4, "patch_size": 2}, "mm_tokens_per_image": 1},
            layer_types=[SLIDING, FULL],
            sliding_window=WINDOW,
            query_pre_attn_scalar=12,
            rope_parameters={
                SLIDING: {"rope_type": "default", "rope_theta": 100.0},
                FULL: {"rope_type": "linear", "rope_theta": 1e4, "factor": 8.0},
            },
        ),
        all_linear(),
    ),
    "gemma4": (
        multimodal(
            "gemma4",
            {
                "vision_config": {
                    **TOWER,
                    "num_key_value_heads": 1,
                    "head_dim": 8,
                    "patch_size": 2,
                    "position_embedding_size": 4,
                }
            },
            pad_token_id=0,
            num_hidden_layers=5,
            layer_types=[SLIDING, FULL, SLIDING, SLIDING, FULL],
            num_kv_shared_layers=3,
            use_double_wide_mlp=True,
            sliding_window=WINDOW,
            global_head_dim=32,
            hidden_size_per_layer_input=8,
            vocab_size_per_layer_input=VOCAB,
            final_logit_softcapping=5.0,
        ),
        all_linear(),
    ),
    "lfm2": (
        small(
            "lfm2",
            hidden_size=32,
            intermediate_size=40,
            block_multiple_of=12,
            block_ffn_dim_multiplier=0.8,
            num_hidden_layers=3,
            full_attn_idxs=[1],
            conv_bias=True,
            norm_eps=1e-2,
        ),
        all_linear(),
    ),
    "qwen3_5": (
        multimodal(
            "qwen3_5",
            {
                "vision_config": {
                    "depth": 1,
                    "hidden_size": 8,
                    "intermediate_size": 8,
                    "num_heads": 1,
                    "out_hidden_size": 24,
                    "patch_size": 2,
                    "num_position_embeddings": 4,
                },
                "tie_word_embeddings": True,
            },
            num_hidden_layers=3,
            layer_types=["linear_attention", FULL, "linear_attention"],
            head_dim=32,
            linear_num_key_heads=2,
            linear_num_value_heads=4,
            linear_key_head_dim=32,
            linear_value_head_dim=16,
            rope_parameters={
                "rope_type": "default",
                "rope_theta": 100.0,
                "partial_rotary_factor": 0.5,
                "mrope_section": [3, 3, 2],
                "mrope_interleaved": True,
            },
        ),
        all_linear(),
    ),
}

# Attention scores and logits then have a deviation near 2, so both distributions are peaked.
GAINS = {"q_proj": 1.4, "k_proj": 1.4, "q_norm": 1.4, "k_norm": 1.4, "embed_tokens": 2.0, "lm_head": 2.0}


TRL_SETTINGS = {
    "output_dir": tempfile.gettempdir(),
    "use_cpu": True,
    "bf16": False,
    "activation_checkpointing": False,
    "report_to": "none",
    "use_bias_correction_kl": False,
}


def word_tokenizer():
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCAB)}, unk_token="w0"))
    return PreTrainedTokenizerFast(tokenizer_object=words, eos_token=f"w{END}", pad_token="w0")


@torch.no_grad()
def base_model(config):
    """A model in bf16, so that every precision starts from the same weights."""
    auto = AutoModelForImageTextToText if hasattr(config, "text_config") else AutoModelForCausalLM
    model = auto.from_config(config, dtype=torch.float32)
    for name, values in model.named_parameters():
        module, kind = name.split(".")[-2:]
        # Gemma 4 does not scale its attention scores.
        is_unscaled = config.model_type == "gemma4" and module in ("q_norm", "k_norm")
        gain = 0.65 if is_unscaled else GAINS.get(module, 1.0)
        if kind == "bias":
            values.normal_(0, 0.5)
        elif kind == "A_log":
            # One head remembers a whole sequence, and another a few tokens.
            values.copy_(torch.linspace(-4.5, -0.5, len(values)))
        elif values.dim() == 3 and module.startswith("conv"):
            values.normal_(0, values.size(2) ** -0.5)
        elif values.dim() == 1:
            # Some families store a gain as its difference from 1, and so start it at 0.
            values.normal_(gain - float(not values.any()), 0.3 * gain)
        else:
            values.normal_(0, gain * values.size(1) ** -0.5)
    for name, values in model.named_buffers():
        if name.endswith("layer_scalar"):
            values.uniform_(0.5, 1.2)
    if config.model_type == "qwen2":
        # As in Qwen2.5, a slowly turning element of each key head has a very large bias.
        model.model.layers[0].self_attn.k_proj.bias.view(-1, config.head_dim)[:, -1].normal_(100, 5)
    return model.to(torch.bfloat16)


@torch.no_grad()
def with_adapter(model, config):
    """Adds an adapter whose update is about a third as large as the weights."""
    model = get_peft_model(model, config)
    for name, values in model.named_parameters():
        if values.requires_grad:
            gain = 0.3 * config.r / config.lora_alpha if "lora_B" in name else 1.0
            values.normal_(0, gain * values.size(1) ** -0.5)
    return model


@torch.no_grad()
def nudge_adapter(model):
    """Moves the adapter far enough to change log-probabilities by a few tenths."""
    for values in model.parameters():
        if values.requires_grad:
            values.add_(0.06 * values.std() * torch.randn_like(values))
