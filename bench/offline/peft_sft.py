"""Times an epoch of packed SFT on PEFT alone, for a host on which TRL cannot be imported."""

import torch
from peer import clock, load_model, read_job, write_result
from peft import get_peft_model
from training import lora_config

IGNORED = -100


def packed(groups, width):
    """Rows of token ids, labels and positions. Each example goes into the first row with room, longest first."""
    rows = []
    for group in sorted(groups, key=lambda group: -len(group["prompt"] + group["completion"])):
        ids = group["prompt"] + group["completion"]
        labels = [IGNORED] * len(group["prompt"]) + group["completion"]
        row = next((row for row in rows if len(row) + len(ids) <= width), None)
        if row is None:
            rows.append(row := [])
        row += zip(ids, labels, range(len(ids)), strict=True)
    return torch.tensor([row + [(0, IGNORED, at) for at in range(width - len(row))] for row in rows])


def main():
    job = read_job()
    settings, device = job["settings"], job["device"]
    model = get_peft_model(load_model(job, settings), lora_config(job)).train()
    trained = [values for values in model.parameters() if values.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=job["sft"]["learning_rate"], fused=True)
    forward = torch.compile(model) if settings["compile"] else model
    rows = packed([group for step in job["steps"][job["untimedSteps"] :] for group in step], settings["packTo"])
    for _ in range(job["sft"]["num_epochs"]):
        start = clock()
        for batch in rows.split(settings["microBatch"]):
            ids, labels, positions = (part.contiguous() for part in batch.to(device).unbind(-1))
            with torch.autocast(device, torch.bfloat16):
                loss = forward(input_ids=ids, labels=labels, position_ids=positions, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            optimiser.zero_grad()
        seconds = clock() - start
    write_result(seconds=seconds, tokens=int((rows[..., 1] != IGNORED).sum()))


if __name__ == "__main__":
    main()
