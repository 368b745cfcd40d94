"""What TRL's trainers share."""

from peer import clock
from peft import LoraConfig
from transformers import TrainerCallback


class StepTimes(TrainerCallback):
    """Each optimiser step's seconds. In GRPO, TRL samples and scores inside the step."""

    def __init__(self):
        self.seconds = []

    def on_step_begin(self, *_, **__):
        self.start = clock()

    def on_step_end(self, *_, **__):
        self.seconds.append(clock() - self.start)


def lora_config(job):
    lora = job["lora"]
    return LoraConfig(
        r=lora["rank"], lora_alpha=lora["alpha"], target_modules=lora["target_modules"], task_type="CAUSAL_LM"
    )


def trainer_arguments(job, settings):
    on_cpu = job["device"] == "cpu"
    return {
        "output_dir": "run",
        "use_cpu": on_cpu,
        # The weights' type sets the precision. This decides only that of the fp32 adapter's products.
        "bf16": settings.get("autocast", False),
        "activation_checkpointing": False,
        # By default TRL pads to 128 tokens, which pays only with cuDNN.
        "pad_to_multiple_of": None if on_cpu else "auto",
        "torch_compile": settings.get("compile", False),
        "per_device_train_batch_size": settings["microBatch"],
        "report_to": "none",
        "save_strategy": "no",
        "disable_tqdm": True,
        "seed": job["seed"],
    }
