"""Times an epoch of TRL's SFT on a job's examples, in about as many optimiser steps as rl-train takes."""

from math import ceil

import trl
from datasets import Dataset
from peer import load_model, load_tokenizer, read_job, warm_up, write_result
from training import StepTimes, lora_config, trainer_arguments

IGNORED = -100


class CountingTrainer(trl.SFTTrainer):
    """Counts the trained tokens of each batch as it is made, which is outside the steps' times."""

    tokens = 0

    def get_batch_samples(self, *args, **kwargs):
        batches, trained = super().get_batch_samples(*args, **kwargs)
        self.tokens += int(trained or 0)
        return batches, trained


def train(job, settings):
    """The seconds and the trained tokens of the last epoch."""
    model, times = load_model(job, settings), StepTimes()
    warm_up(model)
    epochs, steps = job["sft"]["num_epochs"], job["steps"][job["untimedSteps"] :]
    rows = [
        {
            "input_ids": group["prompt"] + group["completion"],
            "labels": [IGNORED] * len(group["prompt"]) + group["completion"],
        }
        for step in steps
        for group in step
    ]
    config = trl.SFTConfig(
        **trainer_arguments(job, settings),
        num_train_epochs=epochs,
        learning_rate=job["sft"]["learning_rate"],
        packing=settings["packTo"] is not None,
        max_length=max(settings["packTo"] or 0, *(len(row["input_ids"]) for row in rows)),
        train_sampling_strategy="random" if settings["packTo"] else "group_by_length",
    )
    trainer = CountingTrainer(
        model=model,
        processing_class=load_tokenizer(job),
        args=config,
        train_dataset=Dataset.from_list(rows),
        peft_config=lora_config(job),
        callbacks=[times],
    )
    # Only now is it known how many rows the packing gave.
    trainer.args.gradient_accumulation_steps = ceil(len(trainer.train_dataset) / settings["microBatch"] / len(steps))
    trainer.train()
    return {"seconds": sum(times.seconds[-(len(times.seconds) // epochs) :]), "tokens": trainer.tokens / epochs}


if __name__ == "__main__":
    job = read_job()
    write_result(**train(job, job["settings"]))
