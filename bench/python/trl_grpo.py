"""Times TRL's GRPO steps."""

import re
from contextlib import ExitStack
from math import gcd

import trl
from datasets import Dataset
from peer import load_model, load_tokenizer, read_job, warm_up, write_result
from replay import as_planned, completion_limit, end_tokens, scripted, turns_of
from sampling import cache_of, continuous_options
from tools import function_of
from training import StepTimes, lora_config, trainer_arguments


def config_of(job, settings):
    grpo = job["grpo"]
    completions = grpo["batch_size"] * grpo["num_generations"]
    batch = min(settings["batch"] or completions, completions)
    continuous = settings["sampler"] == "continuous"
    sampled_together = completions if continuous else batch
    settings = {**settings, "batch": batch, "microBatch": gcd(settings["microBatch"], sampled_together)}
    return trl.GRPOConfig(
        **trainer_arguments(job, settings),
        max_steps=len(job["steps"]),
        shuffle_dataset=False,
        gradient_accumulation_steps=completions // settings["microBatch"],
        generation_batch_size=sampled_together,
        use_transformers_continuous_batching=continuous,
        transformers_continuous_batching_config=continuous_options(job, settings) if continuous else None,
        cache_implementation=cache_of(settings),
        chat_template_kwargs={"enable_thinking": False},
        num_generations=grpo["num_generations"],
        max_completion_length=completion_limit(job),
        temperature=grpo["temperature"],
        learning_rate=grpo["learning_rate"],
        beta=grpo["kl_coef"],
        scale_rewards="none",
        use_bias_correction_kl=False,
    )


def invented_turns(job, model):
    """Replies of the planned lengths, each one token repeated."""
    return [
        {"prompt": group["prompt"], "tokens": [group["prompt"][-1]] * (length - 1) + end_tokens(model)[:1]}
        for step in job["steps"]
        for group in step
        for length in group["lengths"]
    ]


def train(job, settings, sampled=True):
    """The timed steps' seconds, and every step's lengths. Unless `sampled`, replies cost no time."""
    model, times = load_model(job, settings), StepTimes()
    lengths = [[] for _ in job["steps"]]

    def accuracy(completions, completion_ids, answer, inserted, **_):
        step = lengths[len(times.seconds)]
        for ids, counts in zip(completion_ids, inserted, strict=True):
            step.append(len(ids) - counts[len(step) % len(counts)])
        numbers = [re.findall(r"-?\d+", turns[-1]["content"].replace(",", "")) for turns in completions]
        return [float(found[-1:] == [right]) for found, right in zip(numbers, answer, strict=True)]

    def tie_breaker(completion_ids, **_):
        return [1 / len(ids) for ids in completion_ids]

    if not job["firstToken"]:
        warm_up(model)
    rows = [
        {"prompt": group["messages"], "answer": group["answer"], "inserted": group.get("inserted", [0])}
        for step in job["steps"]
        for group in step
    ]
    trainer = trl.GRPOTrainer(
        model=model,
        processing_class=load_tokenizer(job),
        args=config_of(job, settings),
        reward_funcs=[accuracy, tie_breaker] if job["breakTies"] else accuracy,
        train_dataset=Dataset.from_list(rows),
        peft_config=lora_config(job),
        tools=[function_of(spec) for spec in job["tools"]["specs"]] if "tools" in job else None,
        callbacks=[times],
    )
    with as_planned(model, job), ExitStack() as stack:
        if "tools" in job or not sampled:
            stack.enter_context(
                scripted(trainer, turns_of(job) if "tools" in job else invented_turns(job, model), sampled)
            )
        trainer.train()
    return {"seconds": sum(times.seconds[job["untimedSteps"] :]), "firstStep": times.seconds[0], "lengths": lengths}


if __name__ == "__main__":
    job = read_job()
    write_result(**train(job, job["settings"]))
