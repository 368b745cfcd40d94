"""Records transformers and PEFT on a model whose projections bitsandbytes has quantised and expanded again."""

import argparse
from pathlib import Path

import bitsandbytes.functional as bnb
import torch
from record_model import record
from tiny_models import PROJECTIONS
from transformers import AutoModelForCausalLM

BLOCK = 64


def through_nf4(weight):
    return bnb.dequantize_4bit(*bnb.quantize_4bit(weight, blocksize=BLOCK, quant_type="nf4"))


def through_int8(weight):
    """bitsandbytes gives each row a scale, so here each block is a row."""
    codes, scales, _ = bnb.int8_vectorwise_quant(weight.float().view(-1, BLOCK))
    return bnb.int8_vectorwise_dequant(codes, scales).view_as(weight)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    for form, through in {"int8": through_int8, "nf4": through_nf4}.items():
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.bfloat16).requires_grad_(False)
        for name, module in model.named_modules():
            if name.split(".")[-1] in PROJECTIONS:
                module.weight.copy_(through(module.weight.data))
        model.save_pretrained(args.out / f"{form}-model")
        record(args.out / f"{form}-model", args.out / form, "cpu", [(37, [30, 1, 12, 41]), (5, [9, 35])])


if __name__ == "__main__":
    main()
