"""Times TRL's GRPO steps on the job in job.json, and writes result.json. bench/grpo.js describes the job."""

import json
import re
import resource
import sys
import time
from pathlib import Path

import torch
import trl
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback


class Steps(TrainerCallback):
    """Each step's time and completion tokens. TRL samples and scores inside the step."""

    def __init__(self):
        self.steps = []

    def on_step_begin(self, *_, **__):
        self.steps.append({"tokens": 0})
        self.start = time.perf_counter()

    def on_step_end(self, *_, **__):
        self.steps[-1]["seconds"] = time.perf_counter() - self.start

    def accuracy(self, completions, completion_ids, answer, **_):
        self.steps[-1]["tokens"] += sum(map(len, completion_ids))
        numbers = [re.findall(r"-?\d+", reply["content"].replace(",", "")) for (reply,) in completions]
        return [float(found[-1:] == [str(right)]) for found, right in zip(numbers, answer, strict=True)]


def main():
    job = json.loads(Path("job.json").read_text())
    grpo = job["grpo"]
    torch.set_num_threads(job["threads"])
    steps = Steps()
    config = trl.GRPOConfig(
        output_dir="run",
        use_cpu=True,
        # The weights' type sets the precision. Autocast would convert them again for every product.
        bf16=False,
        activation_checkpointing=False,
        report_to="none",
        save_strategy="no",
        seed=job["seed"],
        max_steps=grpo["max_steps"],
        per_device_train_batch_size=job["microBatch"],
        gradient_accumulation_steps=grpo["batch_size"] * grpo["num_generations"] // job["microBatch"],
        num_generations=grpo["num_generations"],
        max_completion_length=grpo["max_new_tokens"],
        temperature=grpo["temperature"],
        learning_rate=grpo["learning_rate"],
        beta=grpo["kl_coef"],
        scale_rewards="none",
        use_bias_correction_kl=False,
    )
    lora = job["lora"]
    trl.GRPOTrainer(
        model=AutoModelForCausalLM.from_pretrained(job["model"], dtype=getattr(torch, job["dtype"])),
        args=config,
        reward_funcs=steps.accuracy,
        train_dataset=Dataset.from_list(job["rows"]),
        peft_config=LoraConfig(
            r=lora["rank"], lora_alpha=lora["alpha"], target_modules=lora["target_modules"], task_type="CAUSAL_LM"
        ),
        callbacks=[steps],
    ).train()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    versions = f"TRL {trl.__version__}, PyTorch {torch.__version__} ({torch.backends.cpu.get_cpu_capability()} kernels)"
    Path("result.json").write_text(json.dumps({"steps": steps.steps, "peakBytes": peak, "versions": versions}))


if __name__ == "__main__":
    main()
