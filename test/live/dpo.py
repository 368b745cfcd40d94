"""TRL's DPO on the rows of a folder's job.json, from its `model` and its `policy` adapter. It writes each step's results."""

import json
import sys
from pathlib import Path

import torch
from datasets import Dataset
from safetensors.torch import save_file
from transformers import PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer

sys.path.insert(0, str(Path(__file__).parent.parent / "engine" / "parity"))
from peft_passes import adapter_values, load

FIGURES = {
    "preference_accuracy": "rewards/accuracies",
    "margin": "rewards/margins",
    "chosen_reward": "rewards/chosen",
    "rejected_reward": "rewards/rejected",
}


class RecordingTrainer(DPOTrainer):
    def training_step(self, *args, **kwargs):
        loss = super().training_step(*args, **kwargs)
        gradient = adapter_values(self.model, lambda values: values.grad)
        gradients.update({f"{len(steps) + 1}.{name}": values for name, values in gradient.items()})
        steps.append({"loss": loss.item(), **{ours: self._metrics["train"][key][-1] for ours, key in FIGURES.items()}})
        return loss


torch.set_num_threads(1)
folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
steps, gradients = [], {}
config = DPOConfig(
    output_dir=str(folder / "run"),
    use_cpu=True,
    bf16=False,
    activation_checkpointing=False,
    report_to="none",
    save_strategy="no",
    logging_strategy="no",
    disable_tqdm=True,
    per_device_train_batch_size=len(job["rows"]),
    lr_scheduler_type="constant",
    **job["settings"],
)
RecordingTrainer(
    model=load(folder, torch.float32),
    args=config,
    train_dataset=Dataset.from_list(job["rows"]),
    processing_class=PreTrainedTokenizerFast.from_pretrained(folder / "model"),
).train()
(folder / "steps.json").write_text(json.dumps(steps))
save_file(gradients, folder / "gradients.safetensors")
