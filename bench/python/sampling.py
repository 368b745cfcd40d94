"""Times `transformers` answering a job's prompts, from messages to text."""

from math import ceil

from peer import clock, load_model, load_tokenizer, read_job, warm_up, write_result
from replay import as_planned, completion_limit, end_tokens
from transformers import ContinuousBatchingConfig, GenerationConfig

CPU_PAGE_TOKENS = 32


def continuous_options(job, settings):
    """On a CPU, the cache is sized to the work: by default it takes half of the machine's memory."""
    options = {"max_requests_per_batch": settings["batch"]}
    if job["device"] == "cpu":
        longest = max(len(group["prompt"]) for step in job["steps"] for group in step) + completion_limit(job)
        # The scheduler admits no request while less than a fifth of the cache is free.
        blocks = ceil(1.25 * settings["batch"] * (longest // CPU_PAGE_TOKENS + 2))
        # Attention there is one masked product over the whole batch, so long prefills go faster in pieces.
        options |= {"page_size": CPU_PAGE_TOKENS, "num_blocks": blocks, "max_batch_tokens": 256}
    return options


def cache_of(settings):
    return "static" if settings["sampler"] == "generate-static" else None


def sample(model, tokenizer, prompts, job, settings, temperature=0):
    """Each prompt's completion, as token ids that include the end token."""
    ends = end_tokens(model)
    config = GenerationConfig(
        max_new_tokens=job["limit"],
        eos_token_id=ends,
        pad_token_id=tokenizer.pad_token_id,
        cache_implementation=cache_of(settings),
        **({"do_sample": True, "temperature": temperature, "top_k": 0} if temperature else {"do_sample": False}),
    )
    if settings["sampler"] == "continuous":
        options = ContinuousBatchingConfig(**continuous_options(job, settings))
        outputs = model.generate_batch(prompts, generation_config=config, continuous_batching_config=options)
        return [output.generated_tokens for output in outputs.values()]

    # Prompts of like length share a batch, so that little is padding.
    order = sorted(range(len(prompts)), key=lambda i: len(prompts[i]))
    batches = ceil(len(prompts) / settings["batch"])
    completions = [None] * len(prompts)
    for number in range(batches):
        batch = order[number * len(order) // batches : (number + 1) * len(order) // batches]
        inputs = tokenizer.pad({"input_ids": [prompts[i] for i in batch]}, return_tensors="pt").to(model.device)
        rows = model.generate(**inputs, generation_config=config)[:, inputs["input_ids"].shape[1] :].tolist()
        for i, row in zip(batch, rows, strict=True):
            completions[i] = row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)]
    return completions


def main():
    job = read_job()
    (groups,) = job["steps"]
    model, tokenizer = load_model(job, job["settings"]), load_tokenizer(job)
    if not job["firstToken"]:
        warm_up(model)
    with as_planned(model, job):
        start = clock()
        prompts = tokenizer.apply_chat_template(
            [group["messages"] for group in groups], add_generation_prompt=True, enable_thinking=False
        )["input_ids"]
        completions = sample(model, tokenizer, prompts, job, job["settings"])
        texts = tokenizer.batch_decode(completions, skip_special_tokens=True)
        seconds = clock() - start
    write_result(seconds=seconds, lengths=[[len(tokens) for tokens in completions]], texts=texts)


if __name__ == "__main__":
    main()
