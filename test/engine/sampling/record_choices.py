"""Records the distributions that transformers' `generate` draws from, in test/fixtures/choices.json."""

import json
from collections import Counter
from pathlib import Path

import torch
import transformers
from transformers import LlamaConfig, LlamaForCausalLM, LogitsProcessor

VOCAB, STEPS = 24, 4
PROMPT = [3, 7, 7, 11, 20]
BIAS = {3: 1.5, 5: -100.0, 7: -2.0, 9: 2.5}
ALLOWED = [token for token in range(VOCAB) if token % 4 != 1]
ALL = {"logitBias": BIAS, "repetitionPenalty": 1.4, "topK": 9, "topP": 0.85, "minP": 0.15}
CASES = [
    {"temperature": 0.7, "topK": 5},
    {"temperature": 1.3, "topP": 0.7},
    {"temperature": 0.8, "minP": 0.2},
    {"temperature": 1.0, "repetitionPenalty": 1.8},
    {"temperature": 1.0, "repetitionPenalty": 0.6, "logitBias": BIAS},
    {"temperature": 0.6, "repetitionPenalty": 0.5, "frequencyPenalty": 0.4, "presencePenalty": -1.5},
    {"temperature": 2.0, **ALL},
    {"temperature": 1.5, **ALL, "allowed": ALLOWED, "frequencyPenalty": -0.7, "presencePenalty": 0.3},
]


class Penalties(LogitsProcessor):
    """OpenAI's formula, which transformers lacks. `generate` runs it after its own penalty, before the temperature."""

    def __init__(self, case):
        self.frequency, self.presence = case.get("frequencyPenalty", 0), case.get("presencePenalty", 0)

    def __call__(self, ids, scores):
        scores = scores.clone()
        for token, count in Counter(ids[0, len(PROMPT) :].tolist()).items():
            scores[0, token] -= count * self.frequency + self.presence
        return scores


def record(model, case):
    allowed = case.get("allowed")
    result = model.generate(
        torch.tensor([PROMPT]),
        max_new_tokens=STEPS,
        do_sample=True,
        temperature=case["temperature"],
        top_k=case.get("topK", 0),
        top_p=case.get("topP", 1.0),
        min_p=case.get("minP"),
        repetition_penalty=case.get("repetitionPenalty", 1.0),
        sequence_bias=[[[token], bias] for token, bias in case.get("logitBias", {}).items()] or None,
        prefix_allowed_tokens_fn=allowed and (lambda *_: allowed),
        logits_processor=[Penalties(case)],
        return_dict_in_generate=True,
        output_logits=True,
        output_scores=True,
    )
    rounded = lambda values: [float(f"{value:.7g}") for value in values[0].tolist()]
    tokens = result.sequences[0, len(PROMPT) :].tolist()
    steps = zip(result.logits, result.scores, tokens, strict=True)
    return {
        **case,
        "steps": [{"logits": rounded(a), "shares": rounded(b.softmax(-1)), "token": c} for a, b, c in steps],
    }


torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCAB, initializer_range=0.35, eos_token_id=None, **sizes)).eval()
recording = {"transformers": transformers.__version__, "prompt": PROMPT, "cases": [record(model, c) for c in CASES]}
(Path(__file__).parents[2] / "fixtures/choices.json").write_text(json.dumps(recording) + "\n")
