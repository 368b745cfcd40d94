"""Finds a Python peer's fastest settings for a job on a CPU. The job's model is a shallow copy of the real one."""

import gc
import json
from functools import partial
from pathlib import Path

import torch
import trl_dpo
import trl_grpo
import trl_sft
from peer import clock, load_model, load_tokenizer, read_job, warm_up, write_result
from peft import get_peft_model
from replay import replayed
from sampling import sample
from training import lora_config

# A later candidate must beat the best by more than noise. Earlier ones take less memory.
MARGIN = 0.97
tried = []


def measured(seconds_of, candidate):
    """Measures a candidate once, and adds it to `tried`."""
    if all(each["settings"] != candidate for each in tried):
        tried.append({"settings": dict(candidate), "seconds": seconds_of(candidate)})
    return next(each["seconds"] for each in tried if each["settings"] == candidate)


def works(seconds_of, candidate):
    """Not every sampler takes every model: layers with a state of their own have no paged cache."""
    try:
        measured(seconds_of, candidate)
    except Exception as error:  # noqa: BLE001 (each model refuses in its own way)
        print(f"{candidate} cannot be used: {error!r}")
        return False
    return True


def fastest(seconds_of, *ladders):
    """The best candidate of all. Each ladder is climbed only while its candidates get faster."""
    best, least = None, float("inf")
    for ladder in ladders:
        before = float("inf")
        for candidate in ladder:
            seconds = measured(seconds_of, candidate)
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
    products = {
        "grpo": [decoding, forward, forward, backward],
        "sft": [forward, backward],
        "dpo": [forward, forward, backward],
    }
    total = 0
    for count, right, repeats in products.get(job["work"], [decoding, forward]):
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

    def ladder(sampler, batches):
        return [{"sampler": sampler, "batch": batch} for batch in batches]

    plain = fastest(seconds_of, ladder("generate", whole[1:] or whole))
    others = [ladder("generate-static", [plain["batch"]]), ladder("continuous", sizes)]
    return fastest(seconds_of, [plain], *[each for each in others if works(seconds_of, each[0])])


def step_seconds(job, settings, candidate):
    """TRL's own step on the whole model, less its sampling.

    A stand-in for it favours large micro-batches: what they lose to padding and to memory traffic shows only here.
    """
    gc.collect()
    return trl_grpo.train(job["whole"], settings | candidate, sampled=False)["seconds"]


def fastest_training(seconds_of, dtype, *ladders):
    """In bf16, the fp32 adapter's products may go either way."""
    best = fastest(seconds_of, *ladders)
    return fastest(seconds_of, [best], [best | {"autocast": True}]) if dtype == "bfloat16" else best


def fastest_settings(job):
    settings = fastest(partial(product_seconds, job), [{"dtype": "bfloat16"}], [{"dtype": "float32"}])
    dtype = settings["dtype"]
    if job["firstToken"]:
        # The smallest batch gives its first token soonest.
        settings |= {"sampler": "generate", "batch": len(job["steps"][0][0]["lengths"])}
        return settings | {"microBatch": 1} if job["work"] == "grpo" else settings
    if job["work"] == "sft":
        packed = [{"packTo": length, "microBatch": 1} for length in (512, 1024)]
        grouped = [{"packTo": None, "microBatch": size} for size in (1, 2, 4, 8)]
        return settings | fastest_training(
            lambda each: trl_sft.train(job, settings | each)["seconds"], dtype, packed, grouped
        )
    if job["work"] == "dpo":
        sizes = [{"microBatch": size} for size in (1, 2, 4, 8) if job["dpo"]["batch_size"] % size == 0]
        return settings | fastest_training(lambda each: trl_dpo.train(job, settings | each)["seconds"], dtype, sizes)

    model, tokenizer = load_model(job, settings), load_tokenizer(job)
    warm_up(model)
    if job["work"] != "grpo":
        return settings | fastest_sampler(job, model, tokenizer)
    get_peft_model(model, lora_config(job))
    settings |= fastest_sampler(job, model, tokenizer)
    sizes = (
        [job["microBatch"]] if "microBatch" in job else [size for size in (1, 2, 4, 8) if settings["batch"] % size == 0]
    )
    if "microBatch" in job and dtype != "bfloat16":
        return settings
    return settings | fastest_training(
        partial(step_seconds, job, settings), dtype, [{"microBatch": size} for size in sizes]
    )


if __name__ == "__main__":
    write_result(settings=fastest_settings(read_job()), tried=tried)
