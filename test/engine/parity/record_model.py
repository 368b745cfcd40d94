"""Records transformers and PEFT on a given model, of any size and on any device, for `describeModel` in checks.js."""

import argparse
from pathlib import Path

import torch
from peft import LoraConfig
from peft_passes import random_examples, record_passes, save_adapters
from transformers import AutoConfig, set_seed

# Long enough for several tiles of queries and of keys, and for the paths that a real step takes.
GROUPS = [(101, [200, 1, 77, 300]), (90, [130, 45, 256, 19])]


def record(model, out, device, groups=GROUPS):
    set_seed(1)
    # The fp32 side is the yardstick, so its products must not be rounded to tf32.
    torch.set_float32_matmul_precision("highest")
    out.mkdir(parents=True)
    (out / "model").symlink_to(model.resolve())
    save_adapters(out, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    record_passes(out, random_examples(groups, AutoConfig.from_pretrained(model).get_text_config().vocab_size), device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    record(args.model, args.out, args.device)


if __name__ == "__main__":
    main()
