"""What the Python peers share. Each reads the job that bench/plan.js makes from job.json, and writes result.json."""

import json
import os
import re
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast


def read_job():
    job = json.loads(Path("job.json").read_text())
    torch.set_num_threads(job["threads"])
    return job


def write_result(**result):
    # Linux's own figure. `getrusage` would count the memory of the process that started this one.
    status = Path("/proc/self/status")
    if status.exists():
        result["peakBytes"] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])
    Path("result.json").write_text(json.dumps(result))


def end_at_first_token():
    write_result(firstTokenAt=time.time())
    os._exit(0)


def clock():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def load_model(job, settings):
    return AutoModelForCausalLM.from_pretrained(job["model"], dtype=getattr(torch, settings["dtype"])).to(job["device"])


def load_tokenizer(job):
    """The model's tokenizer.json as it stands, so that every side has the same token ids."""
    return PreTrainedTokenizerFast.from_pretrained(job["model"], padding_side="left")


def warm_up(model):
    """Keeps PyTorch's one-off set-up out of the times."""
    tokens = torch.ones((2, 4), dtype=torch.long, device=model.device)
    model.generate(tokens, attention_mask=tokens, max_new_tokens=2, pad_token_id=0)
