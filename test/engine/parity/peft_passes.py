"""Log-probabilities and gradients from transformers and PEFT, for a folder with `model`, `policy` and `reference`."""

import json
import math
import random
import re

import torch
from peft import PeftModel
from safetensors.torch import save_file
from tiny_models import nudge_adapter, with_adapter
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

TEMPERATURE = 0.7
# Each group's prompt length, and its completions' lengths.
GROUPS = [(37, [30, 1, 12, 41]), (5, [9, 35, 22, 17]), (12, [3, 28, 14, 20])]


def load(folder, dtype, adapter="policy", device="cpu"):
    model = AutoModelForCausalLM.from_pretrained(folder / "model", dtype=dtype).to(device)
    return PeftModel.from_pretrained(model, folder / adapter, is_trainable=True) if adapter else model


def save_adapters(folder, lora):
    model = with_adapter(load(folder, torch.float32, None), lora)
    model.peft_config["default"].base_model_name_or_path = "model"
    for name in ["policy", "reference"]:
        model.save_pretrained(folder / name, save_embedding_layers=False)
        (folder / name / "README.md").unlink()
        nudge_adapter(model)


def random_examples(groups, vocab):
    def tokens(count):
        return [random.randrange(vocab) for _ in range(count)]

    examples = []
    for prompt_length, lengths in groups:
        prompt = tokens(prompt_length)
        examples += [{"prompt": prompt, "completion": tokens(n), "mask": [True] * n} for n in lengths]
    examples[0]["mask"][7:13] = [False] * 6
    return examples


@torch.no_grad()
def log_probs(model, examples, temperature=1.0):
    """For each example, a tensor with a value for every token of its completion."""
    results = []
    for example in examples:
        ids = torch.tensor(example["prompt"] + example["completion"], device=model.device)
        logits = model(input_ids=ids[None]).logits[0, :-1].float() / temperature
        results.append(logits.log_softmax(-1).gather(1, ids[1:, None])[len(example["prompt"]) - 1 :, 0].cpu())
    return results


def trained(values, examples):
    """The values of all trained tokens, in one tensor."""
    return torch.cat([row[torch.tensor(example["mask"])] for row, example in zip(values, examples, strict=True)])


def policy_scores(folder, dtype, examples, device="cpu"):
    """The trained tokens' log-probabilities under each policy, and the reference's for every token."""
    reference = log_probs(load(folder, dtype, "reference", device), examples, TEMPERATURE)
    scores = {
        "base": trained(log_probs(load(folder, dtype, None, device), examples), examples),
        "policy": trained(log_probs(load(folder, dtype, "policy", device), examples), examples),
        "reference": trained(reference, examples),
    }
    return scores, reference


def adapter_values(model, read):
    """By projection and matrix, as `model.layers.0.mlp.up_proj.A`. Text gives no gradient to a multimodal model's towers."""
    values = {name: read(each) for name, each in model.named_parameters() if each.requires_grad}
    return {
        re.sub(r"^base_model\.model\.|language_model\.|lora_|\.default\.weight$", "", name): each.to("cpu", copy=True)
        for name, each in values.items()
        if each is not None
    }


def gradient(model, loss):
    model.zero_grad()
    loss.backward()
    return adapter_values(model, lambda values: values.grad)


def padded(rows, value=0, side="right"):
    return pad_sequence([torch.as_tensor(row) for row in rows], True, value, side)


def sft_loss(model, examples):
    ids = [example["prompt"] + example["completion"] for example in examples]
    masks = [[False] * len(example["prompt"]) + example["mask"] for example in examples]
    inputs = {
        "input_ids": padded(ids),
        "attention_mask": padded([[1] * len(row) for row in ids]),
        "labels": padded(ids).masked_fill(~padded(masks, False), -100),
    }
    return model(**{name: values.to(model.device) for name, values in inputs.items()}).loss


def relative_error(actual, expected):
    squares = sum((actual[name] - values).square().sum() for name, values in expected.items())
    return math.sqrt(squares / sum(values.square().sum() for values in expected.values()))


def bf16_errors(exact, rough):
    """PyTorch's own errors. Each side is its log-probabilities and its gradients."""
    return {
        **{name: (rough[0][name] - values).square().mean().sqrt().item() for name, values in exact[0].items()},
        **{name: relative_error(rough[1][name], values) for name, values in exact[1].items()},
    }


def save_recording(folder, expected, gradients):
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    tensors = {f"{kind}.{name}": values for kind, each in gradients.items() for name, values in each.items()}
    save_file(tensors, folder / "expected.safetensors")


def record_passes(folder, examples, device="cpu", **more):
    """Records each policy's log-probabilities and the SFT gradient, with PyTorch's own errors in bf16."""

    def results(dtype):
        model = load(folder, dtype, device=device)
        return policy_scores(folder, dtype, examples, device)[0], {"sft": gradient(model, sft_loss(model, examples))}

    exact, rough = results(torch.float32), results(torch.bfloat16)
    scores, gradients = exact
    expected = {
        "examples": examples,
        "logProbs": {name: values.tolist() for name, values in scores.items()},
        "grpo": {"temperature": TEMPERATURE},
        "bf16Errors": bf16_errors(exact, rough),
    }
    save_recording(folder, {**expected, **more}, gradients)
