"""Plant a porter's mistakes in an adapter that computes on the CPU, and judge its answers as the simulator's are."""

import json
import os
import subprocess
from pathlib import Path

from support.sandbox import PROJECT
from tt_wheels.tenstorrent.serving import answers, judgement
from tt_wheels.tenstorrent.serving.small_model import SMALL_VOCABULARY

RULE = judgement.FOR_EXACT_WEIGHTS
_SIZES = {"hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 8, "num_key_value_heads": 2}
_SIZES |= {"head_dim": 64, "num_hidden_layers": 12, "vocab_size": 32000, "max_position_embeddings": 131072}
_LLAMA_3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
_LLAMA_3["original_max_position_embeddings"] = 8192
_EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 128, "norm_topk_prob": True}
SHAPES = {
    "Llama": {"model_type": "llama", "rms_norm_eps": 1e-5, "rope_theta": 5e5, "rope_scaling": _LLAMA_3},
    "Qwen2": {"model_type": "qwen2", "rope_theta": 1e6, "tie_word_embeddings": True},
    "Qwen3": {"model_type": "qwen3", "rope_theta": 1e6, "tie_word_embeddings": True},
    "Gemma 3": {"model_type": "gemma3_text", "sliding_window": 512, "query_pre_attn_scalar": 64},
    "Qwen3 MoE": {"model_type": "qwen3_moe", "rope_theta": 1e6, **_EXPERTS},
}
ALL = tuple(SHAPES)
FAULTS = {
    "decode position + 1": ALL,
    "decode misses its own token": ALL,
    "attention scale x 1.15": ALL,
    "attention scale x 0.71": ALL,
    "GELU and SiLU swapped": ALL,
    "epsilon off by 10 times": ALL,
    "wrong rope_theta": ALL,
    "norm weights not loaded": ALL,
    "RoPE's sign": ALL,
    "gate and up swapped": ALL,
    "KV heads in the wrong order": ALL,
    "second KV block from the wrong page": ALL,
    "RoPE scaling ignored": ("Llama",),
    "QKV bias dropped": ("Qwen2",),
    "qk-norm dropped": ("Qwen3", "Gemma 3", "Qwen3 MoE"),
    "sliding window ignored": ("Gemma 3",),
    "experts in the wrong order": ("Qwen3 MoE",),
}
"""Each fault, and the shapes that it applies to."""


def errors(python, folder, seeds):
    """Return the worse phase's error for each shape, fault (or None) and seed. Faults use the level's seed, 0."""
    cases = []
    for shape, config in SHAPES.items():
        faults = [fault for fault, shapes in FAULTS.items() if shape in shapes]
        for seed in range(seeds):
            planted = [None, *faults] if seed == 0 else [None]
            cases.append({"shape": shape, "config": {**_SIZES, **config}, "seed": seed, "faults": planted})
    question = {"cases": cases, "prompts": judgement.token_prompts(SMALL_VOCABULARY), "folder": str(folder)}
    question |= {"vocabulary": SMALL_VOCABULARY, "steps": answers.TOKENS, "likeliest": RULE.likeliest}
    printed = subprocess.run(
        [python, "-B", Path(__file__).with_name("serve.py")],
        env={**os.environ, "PYTHONPATH": str(PROJECT / "src"), "OMP_NUM_THREADS": "1"},
        input=json.dumps(question),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    found = {}
    for result in json.loads(printed):
        served = []
        for each in result["continuations"]:
            served.append(answers.Continuation(each["prompt"], each["tokens"], list(map(dict, each["logprobs"]))))
        steps = answers.steps_of(served, result["scores"])
        found[result["shape"], result["fault"], result["seed"]] = max(RULE.phase_errors(steps).values())
    return found
