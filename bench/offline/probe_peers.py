"""Imports the peers, and prints as JSON the versions of what loaded, and the reason for each that did not."""

import json
import platform
import traceback
from importlib import import_module

# Each library loads its parts lazily, so the parts are named too.
PEERS = {
    "torch": [],
    "transformers": ["AutoModelForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM", "PreTrainedTokenizerFast"],
    "peft": ["PeftModel"],
    "trl": ["GRPOTrainer", "SFTTrainer"],
}


def main():
    versions, errors = {"Python": platform.python_version()}, {}
    for name, parts in PEERS.items():
        try:
            module = import_module(name)
            for part in parts:
                getattr(module, part)
            versions[name] = module.__version__
        except Exception as error:  # noqa: BLE001 (a mismatched package can raise anything)
            traceback.print_exc()
            while error.__cause__:
                error = error.__cause__
            errors[name] = f"{type(error).__name__}: {error}"
    print(json.dumps({"versions": versions, "errors": errors}))


if __name__ == "__main__":
    main()
