"""The transformers side of compare-transformers.js: a JSON request on standard input, the answer on standard output."""

import json
import sys
from pathlib import Path

import torch
from peft import PeftModel
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer


def load(request, dtype):
    model = AutoModelForCausalLM.from_pretrained(request["model"], dtype=dtype)
    return PeftModel.from_pretrained(model, request["adapter"]) if request.get("adapter") else model


def log_probs(model, reply):
    """Of the tokens that rl-train chose."""
    tokens = torch.tensor(reply["tokens"])
    ids = torch.tensor([reply["promptTokens"] + reply["tokens"][:-1]])
    logits = model(input_ids=ids, logits_to_keep=len(tokens)).logits[0].double()
    return logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0].tolist()


def answers(request):
    template = AutoTokenizer.from_pretrained(request["model"])
    # transformers rebuilds some tokenizers without all the steps of their file, so ids come from the file itself.
    tokenizer = Tokenizer.from_file(str(Path(request["model"]) / "tokenizer.json"))
    model = load(request, torch.float32)
    for reply in request["replies"]:
        prompt = template.apply_chat_template(
            reply["messages"], tokenize=False, add_generation_prompt=True, enable_thinking=request["thinking"]
        )
        ids = torch.tensor([tokenizer.encode(prompt, add_special_tokens=False).ids])
        output = model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=request["maxNewTokens"],
            do_sample=False,
            repetition_penalty=1.0,
        )
        yield {
            "prompt": prompt,
            "promptTokens": ids[0].tolist(),
            "tokens": output[0, ids.size(1) :].tolist(),
            "logProbs": log_probs(model, reply),
        }


@torch.no_grad()
def main():
    request = json.load(sys.stdin)
    results = list(answers(request))
    if request["precision"] == "bf16":
        model = load(request, torch.bfloat16)
        for result, reply in zip(results, request["replies"], strict=True):
            result["bf16LogProbs"] = log_probs(model, reply)
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
