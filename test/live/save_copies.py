"""Saves a model in the other forms that transformers writes, and a random adapter as PEFT writes it."""

import sys
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

source, out = map(Path, sys.argv[1:])
tokenizer = AutoTokenizer.from_pretrained(source)
for name, dtype, shard in [
    ("fp16", torch.float16, "5GB"),
    ("sharded", torch.bfloat16, "60MB"),
    ("fp32", torch.float32, "5GB"),
]:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=dtype)
    model.save_pretrained(out / name, max_shard_size=shard)
    tokenizer.save_pretrained(out / name)

torch.manual_seed(0)
config = LoraConfig(
    r=5, lora_alpha=7, use_rslora=True, target_modules=["k_proj", "o_proj", "up_proj"], task_type="CAUSAL_LM"
)
model = get_peft_model(model, config)
for name, values in model.named_parameters():
    if "lora_B" in name:
        torch.nn.init.normal_(values, std=0.12)
model.save_pretrained(out / "peft")
