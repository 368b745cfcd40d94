"""PEFT's side of test/live/family-adapters.test.js. Prints the log-probabilities under each adapter, as JSON."""

import json
import sys
import warnings
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model

TOKENS = torch.arange(3, 40)[None]
PATTERNS = {
    "r": 3,
    "lora_alpha": 5,
    "use_rslora": True,
    "target_modules": "all-linear",
    "exclude_modules": r".*layers\.0\.\w+\.(o_proj|out_proj)",
    "rank_pattern": {r"layers\.1\..*": 5, "down_proj": 1},
    "alpha_pattern": {"q_proj|qkv_proj": 11, r"layers\.1\.mlp\.down_proj": 2},
    "init_lora_weights": False,
}


def bases(folder):
    """The model as `AutoModelForCausalLM` loads it, and as the class that saved it does if that is another."""
    usual = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    saved = getattr(transformers, json.loads((folder / "config.json").read_text())["architectures"][0])
    return [usual] if isinstance(usual, saved) else [saved.from_pretrained(folder, dtype=torch.float32), usual]


@torch.no_grad()
def log_probs(model):
    return model(input_ids=TOKENS).logits[0, :-1].log_softmax(-1).gather(1, TOKENS[0, 1:, None])[:, 0].tolist()


def make(folder, out):
    torch.manual_seed(0)
    model = get_peft_model(bases(folder)[0], LoraConfig(**PATTERNS)).eval()
    model.save_pretrained(out / "theirs", save_embedding_layers=False)
    return log_probs(model)


def load(folder, out):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message="Found missing adapter keys")
        return {
            name: [log_probs(PeftModel.from_pretrained(base, out / name)) for base in bases(folder)]
            for name in ["rewritten", "default"]
        }


action, fixtures, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
torch.set_num_threads(1)
step = {"make": make, "load": load}[action]
print(json.dumps({each.name: step(each / "model", scratch / each.name) for each in fixtures.iterdir()}))
