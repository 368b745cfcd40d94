"""Finds a Python peer's fastest settings for a job on a CPU. The job's model is a shallow copy of the real one."""

import json
from functools import partial
from pathlib import Path

import torch
from peer import clock, load_model, load_tokenizer, read_job, warm_up, write_result
from peft import get_peft_model
from replay import replayed
from sampling import sample
from training import lora_config
from trl_sft import train

# A later candidate must beat the best by more than noise. Earlier ones take less memory.
MARGIN = 0.97
tried = []


def fastest(seconds_of, *ladders):
    """The best candidate of all. Each ladder is climbed only while its candidates get faster."""
    best, least = None, float("inf")
    for ladder in ladders:
        before = float("inf")
        for candidate in ladder:
            seconds = seconds_of(candidate)
            tried.append({"settings": candidate, "seconds": seconds})
            if seconds < MARGIN * least:
                best, least = candidate, seconds
            if seconds > before:
                break
            before = seconds
    return best


def product_seconds(job, candidate):
    """A layer's widest product: at a decode step's rows, and for training also at a sequence's, both ways."""
    config = json.loads(Path(job["model"], "config.json").read_text())
    dtype = getattr(torch, candidate["dtype"])
    weight = torch.randn(config["intermediate_size"], config["hidden_size"]).to(dtype)
    rows = min(32, sum(len(group["lengths"]) for group in job["steps"][0]))
    decoding, forward, backward = (rows, weight.T, 128 // rows), (128, weight.T, 1), (128, weight, 1)
    products = {"grpo": [decoding, forward, forward, backward], "sft": [forward, backward]}
    total = 0
    for count, right, repeats in products.get(job["work"], [forward] if job["firstToken"] else [decoding, forward]):
        left = torch.randn(count, right.shape[0]).to(dtype)
        total += repeats * min(timed(partial(torch.mm, left, right)) for _ in range(4))
    return total


def timed(work):
    start = clock()
    work()
    return clock() - start


def fastest_sampler(job, model, tokenizer):
    """Compared by seconds for each sequence."""
    rows = [{**group, "lengths": [length]} for group in job["steps"][0] for length in group["lengths"]]
    group_size = len(job["steps"][0][0]["lengths"])
    if group_size == 1:
        # The ones in the middle by prompt length stand for a batch of sorted prompts.
        middle = sorted(len(row["prompt"]) for row in rows)[len(rows) // 2]
        rows.sort(key=lambda row: abs(len(row["prompt"]) - middle))
    sizes = [size for size in (8, 16, 32, 64, 128) if size < len(rows)] + [len(rows)]
    # TRL samples whole groups, in equal batches.
    whole = [size for size in sizes if group_size == 1 or (size % group_size == 0 and len(rows) % size == 0)]

    def sampling_seconds(some, candidate):
        prompts, temperature = [row["prompt"] for row in some], job.get("grpo", {}).get("temperature", 0)
        with replayed(model, some):
            return timed(lambda: sample(model, tokenizer, prompts, job, candidate, temperature))

    def seconds_of(candidate):
        # Continuous batching gains only if some sequences wait for a place.
        some = rows[: candidate["batch"] * (2 if candidate["sampler"] == "continuous" else 1)]
        # A call's set-up does not shrink with the model, so here it would weigh too much.
        set_up = min(sampling_seconds([{"prompt": [1], "lengths": [1]}], candidate) for _ in range(2))
        return (sampling_seconds(some, candidate) - (1 - job["depthShare"]) * set_up) / len(some)

    plain = whole[1:] or whole
    ladders = {"generate": plain, "generate-static": plain, "continuous": sizes}
    return fastest(seconds_of, *([{"sampler": name, "batch": n} for n in ns] for name, ns in ladders.items()))


def fastest_micro_batch(job, model, batch):
    """Compared by the reference, forward and backward passes over a few sequences as long as the padded ones."""
    length = max(len(group["prompt"]) for group in job["steps"][0]) + job["limit"]
    sizes = [size for size in (1, 2, 4, 8) if batch % size == 0]

    def passes(size):
        tokens = torch.randint(model.config.vocab_size, (size, length))
        with torch.no_grad():
            model(tokens, logits_to_keep=job["limit"], use_cache=False)
        model(tokens, logits_to_keep=job["limit"], use_cache=False).logits.log_softmax(-1).mean().backward()

    def seconds_of(candidate):
        size = candidate["microBatch"]
        return min(timed(lambda: passes(size)) for _ in range(3)) / size

    return fastest(seconds_of, [{"microBatch": size} for size in sizes])


def main():
    job = read_job()
    settings = fastest(partial(product_seconds, job), [{"dtype": "bfloat16"}], [{"dtype": "float32"}])
    if job["work"] == "sft":
        packed = [{"packTo": length, "microBatch": 1} for length in (512, 1024)]
        grouped = [{"packTo": None, "microBatch": size} for size in (1, 2, 4, 8)]
        settings = settings | fastest(lambda each: train(job, settings | each)["seconds"], packed, grouped)
    else:
        model, tokenizer = load_model(job, settings), load_tokenizer(job)
        warm_up(model)
        adapted = get_peft_model(model, lora_config(job)) if job["work"] == "grpo" else None
        settings = settings | fastest_sampler(job, model, tokenizer)
        if adapted:
            settings = settings | fastest_micro_batch(job, adapted, settings["batch"])
    write_result(settings=settings, tried=tried)


if __name__ == "__main__":
    main()
