"""Python's side of the live text and export tests: a JSON list of [function, arguments] in, their results out."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path


def trl_template(name):
    return (Path(find_spec("trl").origin).parent / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def encode(path, texts):
    from tokenizers import Tokenizer

    return [encoding.ids for encoding in Tokenizer.from_file(path).encode_batch(texts, add_special_tokens=False)]


def sentencepiece_style(path, texts, split):
    """Trains a small tokenizer of Llama 2's kind, saves it at `path` and encodes the texts with it."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=["<unk>", "</s>"], show_progress=False)
    tokenizer.train_from_iterator(texts[: len(texts) // 2], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=split)
    tokenizer.save(path)
    return encode(path, texts)


def render(model, cases):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    return [
        tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **options)
        for messages, options in cases
    ]


def render_sources(jobs):
    """What transformers renders of each template and conversation on rl-train's fixed date, or None if it fails."""
    from datetime import datetime
    from types import SimpleNamespace

    from jinja2 import TemplateError
    from transformers.utils import chat_template_utils

    chat_template_utils.datetime = SimpleNamespace(now=lambda: datetime(2024, 7, 26))

    def render_one(source, messages, tools, thinking):
        given = {"bos_token": "<s>", "eos_token": "</s>"}
        try:
            return chat_template_utils.render_jinja_template(
                [messages], tools, chat_template=source, add_generation_prompt=True, enable_thinking=thinking, **given
            )[0][0]
        except TemplateError:
            return None

    return [render_one(**job) for job in jobs]


def assistant_turns(model, training_template, rows, thinking):
    """For each row's assistant turns: the ids in TRL's mask, and the prompt that the model's own template gives them."""
    from itertools import groupby

    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    found = []
    for row in rows:
        messages, options = row["messages"], {"tools": row.get("tools"), "enable_thinking": thinking}
        whole = tokenizer.apply_chat_template(
            messages, chat_template=training_template, return_dict=True, return_assistant_tokens_mask=True, **options
        )
        runs = groupby(zip(whole["input_ids"], whole["assistant_masks"]), key=lambda pair: pair[1])
        trained = [[token for token, _ in run] for is_trained, run in runs if is_trained]
        contexts = [
            tokenizer.apply_chat_template(messages[:i], tokenize=False, add_generation_prompt=True, **options)
            for i, message in enumerate(messages)
            if message["role"] == "assistant"
        ]
        found.append([{"context": context, "ids": ids} for context, ids in zip(contexts, trained, strict=True)])
    return found


def cached_file(name, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(name, file, local_files_only=True)


def resave(model, out):
    """Saves a model again as transformers does, in shards."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    AutoModelForCausalLM.from_pretrained(model).save_pretrained(out, max_shard_size="50KB")
    AutoTokenizer.from_pretrained(model).save_pretrained(out)


def make_adapter(model, out):
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    config = LoraConfig(r=4, lora_alpha=1, target_modules="all-linear", use_rslora=True, init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(model), config).save_pretrained(out)


def run(model, adapter, ids):
    """The last position's logits in fp32, and how the model was loaded."""
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    net, info = AutoModelForCausalLM.from_pretrained(model, output_loading_info=True)
    loaded = {
        "dtype": str(net.dtype),
        "tied": net.lm_head.weight is net.model.embed_tokens.weight,
        "stops": net.generation_config.eos_token_id,
        "faults": [str(item) for items in info.values() for item in items],
    }
    net = PeftModel.from_pretrained(net.float(), adapter) if adapter else net.float()
    with torch.no_grad():
        return {**loaded, "logits": net(torch.tensor([ids])).logits[0, -1].tolist()}


def follow(model, adapter, prompt, tokens):
    """The log-probabilities in fp32 of `tokens` after `prompt`. A number stands for that many greedy tokens.

    With no `model`, PEFT finds the base from the adapter's folder.
    """
    import torch
    from peft import AutoPeftModelForCausalLM, PeftModel
    from transformers import AutoModelForCausalLM

    net = (AutoModelForCausalLM if model else AutoPeftModelForCausalLM).from_pretrained(model or adapter).float()
    if model and adapter:
        net = PeftModel.from_pretrained(net, adapter)
    with torch.no_grad():
        if isinstance(tokens, int):
            count, tokens = tokens, []
            for _ in range(count):
                tokens.append(net(torch.tensor([prompt + tokens])).logits[0, -1].argmax().item())
        rows = net(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    return {"tokens": tokens, "logProbs": [row[token].item() for row, token in zip(rows, tokens)]}


if __name__ == "__main__":
    results = [globals()[name](*arguments) for name, *arguments in json.load(sys.stdin.buffer)]
    print("\n" + json.dumps(results))
