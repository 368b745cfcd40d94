"""Records TRL's own training loop for each loss, for test/engine/parity/objectives.js: several updates on one fixed batch."""

import json
import random

import torch
from datasets import Dataset
from peft_passes import TEMPERATURE, adapter_values, load
from safetensors.torch import save_file
from tiny_models import END, TRL_SETTINGS, VOCAB, word_tokenizer
from trl import GRPOConfig, GRPOTrainer

UPDATES, GROUPS, GROUP_SIZE, LONGEST = 3, 3, 4, 16
# Gradients are scaled down until AdamW's epsilon matters. Otherwise a first step is the gradient's sign, which for an
# element near zero is a matter of rounding.
SHARED = {"learning_rate": 0.01, "max_grad_norm": 1e-7, "temperature": TEMPERATURE}
# A ratio this near a clip's edge could round to its other side.
MARGIN = 2e-4

# Our settings, and TRL's for the same objective. Ours leave out what their loss has as a default.
RUNS = {
    "grpo": ({}, {"loss_type": "dapo", "beta": 0.05, "scale_rewards": "none"}),
    "grpo_paper": ({"loss": "grpo_paper"}, {"loss_type": "grpo", "beta": 0.04}),
    "dapo": (
        {"loss": "dapo", "max_resamples": 0},
        {"loss_type": "dapo", "beta": 0, "epsilon_high": 0.28, "mask_truncated_completions": True},
    ),
    "dr_grpo": ({"loss": "dr_grpo"}, {"loss_type": "dr_grpo", "beta": 0, "scale_rewards": "none"}),
    "gspo": (
        {"loss": "gspo", "clip_range": 0.15},
        {"loss_type": "grpo", "importance_sampling_level": "sequence", "beta": 0, "epsilon": 0.15, "epsilon_high": 0.2},
    ),
    "gspo_kl_masked": (
        {"loss": "gspo", "clip_range": 0.12, "clip_range_high": 0.18, "kl_coef": 0.3, "mask_cut_off": True},
        {
            "loss_type": "grpo",
            "importance_sampling_level": "sequence",
            "beta": 0.3,
            "epsilon": 0.12,
            "epsilon_high": 0.18,
            "mask_truncated_completions": True,
        },
    ),
}


def random_episode(prompt, index):
    """Of a group's episodes, one is cut off and two have a tool's result in the middle."""
    length = LONGEST if index == 0 else random.randint(6 if index < 3 else 1, LONGEST)
    completion = [random.randrange(END + 1, VOCAB) for _ in range(length)]
    if index != 0:
        completion[-1] = END
    mask = [not (index in (1, 2) and 2 <= at < length - 3) for at in range(length)]
    return {"prompt": prompt, "completion": completion, "mask": mask, "cutOff": index == 0}


def random_batch():
    """The last group is tied."""
    prompts = [[random.randrange(END + 1, VOCAB) for _ in range(5 + 4 * group)] for group in range(GROUPS)]
    return [
        {**random_episode(prompt, index), "reward": 0.5 if prompt is prompts[-1] else random.random()}
        for prompt in prompts
        for index in range(GROUP_SIZE)
    ]


class RecordingTrainer(GRPOTrainer):
    """Notes each step's results, and how near a ratio came to a clip's edge."""

    def _get_per_token_logps_and_entropies(self, *args, **kwargs):
        results = super()._get_per_token_logps_and_entropies(*args, **kwargs)
        self.log_probs = results[0].detach()
        return results

    def _compute_loss(self, model, inputs):
        loss = super()._compute_loss(model, inputs)
        mask = inputs["completion_mask"] * inputs["tool_mask"]
        log_ratios = (self.log_probs - inputs["old_per_token_logps"]) * mask
        if self.importance_sampling_level == "sequence":
            log_ratios = log_ratios.sum(-1) / mask.sum(-1).clamp(min=1)
        edges = torch.tensor([1 - self.epsilon_low, 1 + self.epsilon_high])
        self.margin = min(self.margin, (log_ratios.exp()[..., None] - edges).abs().min().item())
        return loss

    def training_step(self, *args, **kwargs):
        loss = super().training_step(*args, **kwargs)
        self.gradient = adapter_values(self.model, lambda values: values.grad)
        metrics = self._metrics["train"]
        self.steps.append(
            {
                "loss": loss.item(),
                "grad_norm": torch.cat([each.flatten() for each in self.gradient.values()]).norm().item(),
                "kl": metrics["kl"][-1] if self.beta else None,
                "clipped": [metrics[f"clip_ratio/{side}_mean"][-1] for side in ["low", "high"]],
            }
        )
        return loss


def trained(folder, episodes, settings):
    def column(name):
        return [episode[name] for episode in episodes]

    config = GRPOConfig(
        **TRL_SETTINGS,
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        per_device_train_batch_size=len(episodes),
        num_generations=GROUP_SIZE,
        max_completion_length=LONGEST,
        num_iterations=UPDATES,
        max_steps=UPDATES,
        lr_scheduler_type="constant",
        # The trainer seeds Python's generator, which draws the next batch.
        seed=random.randrange(2**31),
        **SHARED,
        **settings,
    )
    rollout = {
        "prompt_ids": column("prompt"),
        "completion_ids": column("completion"),
        "env_mask": [list(map(int, mask)) for mask in column("mask")],
        "logprobs": None,
    }
    trainer = RecordingTrainer(
        model=load(folder, torch.float32),
        args=config,
        reward_funcs=lambda **_: column("reward"),
        rollout_func=lambda *_: rollout,
        train_dataset=Dataset.from_list([{"prompt": "w5"}] * GROUPS),
        processing_class=word_tokenizer(),
    )
    trainer.steps, trainer.margin = [], 1
    trainer.train()
    return trainer


def record(folder, ours, theirs):
    """Draws batches until the last step clips on both sides, but not everything, and no ratio is near an edge."""
    for _ in range(100):
        episodes = random_batch()
        trainer = trained(folder, episodes, theirs)
        clipped = trainer.steps[-1]["clipped"]
        if trainer.margin > MARGIN and min(clipped) > 0 and sum(clipped) < 0.45:
            sizes = {"batch_size": GROUPS, "num_generations": GROUP_SIZE, "max_new_tokens": LONGEST}
            settings = {**SHARED, **sizes, "max_steps": UPDATES, "updates_per_batch": UPDATES, **ours}
            return {"settings": settings, "episodes": episodes, "steps": trainer.steps}, trainer.gradient
    raise RuntimeError(f"no batch was clipped in part with {theirs}")


def record_objectives(folder):
    """Adds to a folder with a `model` and a `policy`."""
    runs, tensors = {}, {}
    for name, (ours, theirs) in RUNS.items():
        runs[name], gradient = record(folder, ours, theirs)
        tensors.update({f"{name}.{matrix}": values for matrix, values in gradient.items()})
    (folder / "objectives.json").write_text(json.dumps(runs) + "\n")
    save_file(tensors, folder / "objectives.safetensors")
