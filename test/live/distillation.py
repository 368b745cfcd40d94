"""PyTorch's gradient of each loss with a teacher's pull. The student and the teacher are two of the parity fixtures."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).parent.parent / "engine" / "parity"))
from peft_passes import gradient, load, log_probs

student_dir, teacher_dir, out = map(Path, sys.argv[1:4])
coef = float(sys.argv[4])
torch.set_num_threads(1)
run = json.loads((student_dir / "objectives.json").read_text())["grpo"]
episodes, settings = run["episodes"], run["settings"]
student = load(student_dir, torch.float32)
masks = [torch.tensor(episode["mask"]) for episode in episodes]
rewards = torch.tensor([episode["reward"] for episode in episodes]).view(settings["batch_size"], -1)
advantages = (rewards - rewards.mean(1, keepdim=True)).flatten()


def scores(model):
    rows = log_probs.__wrapped__(model, episodes, settings["temperature"])
    return [row[mask] for row, mask in zip(rows, masks, strict=True)]


taught = torch.cat(scores(load(teacher_dir, torch.float32, None))).detach()
tokens = len(taught)
# What divides each completion's sum. On a batch's first update every ratio is 1.
DIVISORS = {
    "grpo": lambda _: tokens,
    "dr_grpo": lambda _: len(episodes) * settings["max_new_tokens"],
    "gspo": lambda row: len(episodes) * len(row),
}
tensors = {}
for name, divisor in DIVISORS.items():
    rows = scores(student)
    own = torch.cat(rows)
    rewarded = sum(-advantage * row.sum() / divisor(row) for advantage, row in zip(advantages, rows, strict=True))
    # The policy gradient of the reverse KL: each token's advantage is the teacher's log-probability less the student's.
    pull = -((taught - own.detach()) * own).mean()
    tensors.update({f"{name}.{key}": values for key, values in gradient(student, rewarded + coef * pull).items()})
save_file({**tensors, "teacher_kl": (own.detach() - taught).mean()[None]}, out)
