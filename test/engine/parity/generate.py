"""Records what transformers, PEFT, TRL and PyTorch compute on tiny seeded models, for test/engine/parity/checks.js.

`python test/engine/parity/generate.py test/fixtures/parity --seed 1` makes the fixtures that `npm test` uses.
"""

import argparse
import random
import zlib
from pathlib import Path

import torch
from datasets import Dataset
from peft_passes import (
    GROUPS,
    TEMPERATURE,
    adapter_values,
    bf16_errors,
    gradient,
    load,
    log_probs,
    padded,
    policy_scores,
    random_examples,
    record_passes,
    save_adapters,
    save_recording,
    sft_loss,
    trained,
)
from record_objectives import record_objectives
from tiny_models import FAMILIES, OTHERS, TRL_SETTINGS, VOCAB, base_model, word_tokenizer
from transformers import set_seed
from transformers.utils import logging
from trl import GRPOConfig, GRPOTrainer

GRPO = {"temperature": TEMPERATURE, "klCoef": 0.3, "clipRange": 0.5}
# Ratios to the old policy: on both sides of the clip range and inside it. The range is wide so that they stay clear of
# its edges in bf16 too: a token that crossed one would outweigh all rounding errors.
RATIOS = [0.25, 0.8, 0.85, 0.9, 2.8]
# The loss is scaled down until AdamW's epsilon matters. Otherwise a first step is the gradient's sign, which for an
# element near zero is a matter of rounding. The second step is not clipped, and the others are.
ADAMW = {"lossScale": 1e-4, "learningRate": 3e-3, "weightDecay": 0.5, "maxGradNorms": [2e-5, 1.0, 5e-5]}
GREEDY_TOKENS = 12


def trl_trainer(model, rewards, scale_rewards="none"):
    """A trainer whose one reward function gives `rewards`, whatever the completions are."""
    flat = [reward for group in rewards for reward in group]
    config = GRPOConfig(
        **TRL_SETTINGS,
        per_device_train_batch_size=len(flat),
        num_generations=len(rewards[0]),
        max_completion_length=2,
        temperature=GRPO["temperature"],
        beta=GRPO["klCoef"],
        epsilon=GRPO["clipRange"],
        loss_type="dapo",
        scale_rewards=scale_rewards,
    )
    trainer = GRPOTrainer(
        model=model,
        args=config,
        reward_funcs=lambda **_: flat,
        train_dataset=Dataset.from_list([{"prompt": "w5"}] * len(flat)),
        processing_class=word_tokenizer(),
    )
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    return trainer


def trl_advantages(folder, rewards, scale_rewards):
    trainer = trl_trainer(load(folder, torch.float32), rewards, scale_rewards)
    return trainer._generate_and_score_completions(list(trainer.train_dataset))["advantages"]


def trl_loss(trainer, examples, advantages, old, reference):
    prompts = [example["prompt"] for example in examples]
    completions = [example["completion"] for example in examples]
    mask = padded([example["mask"] for example in examples], False).int()
    inputs = {
        "prompt_ids": padded(prompts, side="left"),
        "prompt_mask": padded([[1] * len(row) for row in prompts], side="left"),
        "completion_ids": padded(completions),
        "completion_mask": padded([[1] * len(row) for row in completions]),
        "tool_mask": mask,
        "advantages": advantages,
        "old_per_token_logps": padded(old),
        "ref_per_token_logps": padded(reference),
        "num_items_in_batch": mask.sum(),
    }
    return trainer.compute_loss(trainer.model, inputs)


def results(folder, dtype, examples, rewards, advantages, old):
    """Log-probabilities, losses and gradients at one precision."""
    model = load(folder, dtype)
    scores, reference = policy_scores(folder, dtype, examples)
    losses = {"sft": sft_loss(model, examples)}
    gradients = {"sft": gradient(model, losses["sft"])}
    losses["grpo"] = trl_loss(trl_trainer(model, rewards), examples, advantages, old, reference)
    gradients["grpo"] = gradient(model, losses["grpo"])
    return scores, {name: loss.item() for name, loss in losses.items()}, gradients


def adamw_steps(model, examples):
    """Each step's gradient norm, and how far the adapter moved in all."""
    start = adapter_values(model, torch.detach)
    parameters = [values for values in model.parameters() if values.requires_grad]
    optimiser = torch.optim.AdamW(parameters, lr=ADAMW["learningRate"], weight_decay=ADAMW["weightDecay"])
    norms = []
    for max_norm in ADAMW["maxGradNorms"]:
        gradient(model, ADAMW["lossScale"] * sft_loss(model, examples))
        norms.append(torch.nn.utils.clip_grad_norm_(parameters, max_norm).item())
        optimiser.step()
    return norms, {name: values - start[name] for name, values in adapter_values(model, torch.detach).items()}


def greedy(model, prompt):
    ids = torch.tensor([prompt])
    output = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=GREEDY_TOKENS)
    example = {"prompt": prompt, "completion": output[0, len(prompt) :].tolist()}
    return {**example, "logProbs": log_probs(model, [example])[0].tolist()}


def greedy_replies(model, examples):
    return {"maxNewTokens": GREEDY_TOKENS, "replies": [greedy(model, each["prompt"]) for each in examples[:12:4]]}


def record_other(folder, config, lora, groups):
    base_model(config).save_pretrained(folder / "model")
    save_adapters(folder, lora)
    examples = random_examples(groups, VOCAB)
    record_passes(folder, examples, greedy=greedy_replies(load(folder, torch.float32), examples))


def record(folder, config, lora, groups):
    base_model(config).save_pretrained(folder / "model")
    save_adapters(folder, lora)
    examples = random_examples(groups, VOCAB)
    rewards = [[random.gauss(0, 1) for _ in lengths] for _, lengths in groups]
    # A tied group, and groups with one reward and with all but one left out.
    odd_rewards = [*rewards, [0.7] * 4, [1.0, None, 0.0, 0.25], [None, None, 3.0, None]]
    model = load(folder, torch.float32)
    ratios = [torch.tensor(random.choices(RATIOS, k=len(example["completion"]))) for example in examples]
    old = [
        row - ratio.log() for row, ratio in zip(log_probs(model, examples, GRPO["temperature"]), ratios, strict=True)
    ]
    inputs = (examples, rewards, trl_advantages(folder, rewards, "none"), old)
    scores, losses, gradients = results(folder, torch.float32, *inputs)
    rough_scores, _, rough_gradients = results(folder, torch.bfloat16, *inputs)
    expected = {
        "examples": [
            {**example, "oldLogProbs": trained([row], [example]).tolist()}
            for example, row in zip(examples, old, strict=True)
        ],
        "logProbs": {name: values.tolist() for name, values in scores.items()},
        "losses": losses,
        "grpo": {**GRPO, "rewards": rewards},
        "advantages": {
            "rewards": odd_rewards,
            **{scale: trl_advantages(folder, odd_rewards, scale).tolist() for scale in ["none", "group"]},
        },
        "greedy": greedy_replies(model, examples),
        "bf16Errors": bf16_errors((scores, gradients), (rough_scores, rough_gradients)),
    }
    norms, gradients["adamW"] = adamw_steps(model, examples)
    expected["adamW"] = {**ADAMW, "norms": norms}
    save_recording(folder, expected, gradients)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--size", type=int, default=1, help="multiplies the number of groups")
    parser.add_argument("--only", nargs="+", choices=OTHERS, help="records just these rows of OTHERS")
    parser.add_argument("--no-others", action="store_true", help="records no row of OTHERS")
    args = parser.parse_args()
    logging.disable_progress_bar()
    # The models are too small to gain from more.
    torch.set_num_threads(1)
    for name in [] if args.no_others else args.only or OTHERS:
        set_seed(args.seed + zlib.crc32(name.encode()) // 2)
        record_other(args.out / name, *OTHERS[name], GROUPS * args.size)
    if args.only:
        return
    for index, (family, (config, lora)) in enumerate(FAMILIES.items()):
        set_seed(args.seed * len(FAMILIES) + index)
        record(args.out / family, config, lora, GROUPS * args.size)
    set_seed(args.seed)
    record_objectives(args.out / "qwen2")


if __name__ == "__main__":
    main()
