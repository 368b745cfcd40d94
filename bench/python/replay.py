"""Ends each sequence at its planned length, in the way that a sampled end token would."""

from collections import defaultdict, deque
from contextlib import contextmanager
from unittest.mock import patch

import torch
from peer import end_at_first_token
from transformers import LogitsProcessor, LogitsProcessorList
from transformers.generation.continuous_batching import ContinuousBatchingManager


def end_tokens(model):
    ids = model.generation_config.eos_token_id
    return ids if isinstance(ids, list) else [ids]


def completion_limit(job):
    """The most tokens after a prompt, tools' results included."""
    return job["tools"]["completionTokens"] if "tools" in job else job["limit"]


def turns_of(job):
    """Every reply of a job with tools: its `prompt`, and its planned `tokens`."""
    return [turn for step in job["steps"] for group in step for script in group["scripts"] for turn in script]


class EndAt(LogitsProcessor):
    """Makes an end token certain at each row's length, and impossible before it."""

    def __init__(self, ends, ids):
        self.ends = ends
        self.ids = ids

    def __call__(self, input_ids, scores):
        scores[:, self.ids] = -torch.inf
        scores[:, self.ids[0]] = torch.where(self.ends == input_ids.shape[1] + 1, 1e4, -torch.inf)
        return scores


@contextmanager
def replayed(model, groups):
    """Acts on `generate` and on continuous batching. A prompt that is not among the groups' is an error."""
    waiting = defaultdict(deque)
    for group in groups:
        waiting[tuple(group["prompt"])].extend(group["lengths"])
    plain_generate, plain_add = model.generate, ContinuousBatchingManager.add_request

    def length_of(prompt):
        if not waiting[tuple(prompt)]:
            raise ValueError("The peer sampled from a prompt that is not in the benchmark's plan.")
        return waiting[tuple(prompt)].popleft()

    def generate(input_ids, attention_mask, **options):
        lengths = [length_of(ids[mask == 1].tolist()) for ids, mask in zip(input_ids, attention_mask, strict=True)]
        ends = torch.tensor(lengths, device=input_ids.device) + input_ids.shape[1]
        processors = LogitsProcessorList([EndAt(ends, end_tokens(model))])
        return plain_generate(input_ids, attention_mask=attention_mask, logits_processor=processors, **options)

    def add_request(manager, input_ids, **options):
        return plain_add(manager, input_ids, **{**options, "max_new_tokens": length_of(input_ids), "eos_token_id": -1})

    with patch.object(model, "generate", generate), patch.object(ContinuousBatchingManager, "add_request", add_request):
        yield


@contextmanager
def scripted(trainer, turns, sampled=True):
    """Gives each of TRL's replies the tokens of its turn. It samples as many first, unless `sampled` is false.

    TRL keeps no cache from one turn to the next, so the exchange costs it nothing.
    """
    waiting = defaultdict(list)
    for turn in turns:
        waiting[tuple(turn["prompt"])].append(turn["tokens"])
    plain = trainer._generate_single_turn

    def generate(prompts, *inputs, **options):
        replies = plain(prompts, *inputs, **options)[0] if sampled else None
        planned = [waiting[tuple(prompt)].pop(0) for prompt in prompts]
        if sampled and list(map(len, replies)) != list(map(len, planned)):
            raise ValueError("The peer's turns do not have the planned lengths.")
        return [list(tokens) for tokens in planned], None, None

    with patch.object(trainer, "_generate_single_turn", generate):
        yield


@contextmanager
def until_first_token(model):
    """Ends the process as soon as `generate` has a token."""
    plain_generate = model.generate

    def stop(*_, **__):
        end_at_first_token()

    def generate(*inputs, **options):
        return plain_generate(*inputs, stopping_criteria=[stop], **options)

    with patch.object(model, "generate", generate):
        yield


@contextmanager
def as_planned(model, job):
    if job["firstToken"]:
        with until_first_token(model):
            yield
    elif "tools" in job:
        with replayed(model, [{"prompt": turn["prompt"], "lengths": [len(turn["tokens"])]} for turn in turns_of(job)]):
            yield
    elif job["replay"]:
        with replayed(model, [group for step in job["steps"] for group in step]):
            yield
    else:
        yield
