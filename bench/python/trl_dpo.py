"""Times TRL's DPO on a job's pairs, in as many optimiser steps as rl-train takes. Each includes the reference's pass."""

import trl
from datasets import Dataset
from peer import load_model, load_tokenizer, read_job, warm_up, write_result
from training import StepTimes, lora_config, trainer_arguments


class CountingTrainer(trl.DPOTrainer):
    """Takes token ids as they are, and counts the trained ones of each step's batches, outside the steps' times."""

    def _prepare_dataset(self, dataset, *_):
        return dataset

    def get_batch_samples(self, *args, **kwargs):
        batches, count = super().get_batch_samples(*args, **kwargs)
        self.tokens.append(sum(int(batch["completion_mask"].sum()) for batch in batches))
        return batches, count


def rows_of(steps):
    """In order of length, so that pairs which share a micro-batch need the least padding."""
    groups = sorted(
        (group for step in steps for group in step), key=lambda group: len(group["prompt"]) + max(group["lengths"])
    )
    return [
        {"prompt_ids": group["prompt"], "chosen_ids": group["completion"], "rejected_ids": group["rejected"]}
        for group in groups
    ]


def train(job, settings):
    """The seconds and the trained tokens of the timed steps."""
    model, times = load_model(job, settings), StepTimes()
    warm_up(model)
    untimed, dpo = job["untimedSteps"], job["dpo"]
    config = trl.DPOConfig(
        **trainer_arguments(job, settings),
        num_train_epochs=1,
        gradient_accumulation_steps=dpo["batch_size"] // settings["microBatch"],
        learning_rate=dpo["learning_rate"],
        beta=dpo["beta"],
        max_length=None,
        train_sampling_strategy="sequential",
    )
    trainer = CountingTrainer(
        model=model,
        processing_class=load_tokenizer(job),
        args=config,
        train_dataset=Dataset.from_list(rows_of(job["steps"][:untimed]) + rows_of(job["steps"][untimed:])),
        peft_config=lora_config(job),
        callbacks=[times],
    )
    trainer.tokens = []
    trainer.train()
    return {"seconds": sum(times.seconds[untimed:]), "tokens": sum(trainer.tokens[untimed:])}


if __name__ == "__main__":
    job = read_job()
    write_result(**train(job, job["settings"]))
