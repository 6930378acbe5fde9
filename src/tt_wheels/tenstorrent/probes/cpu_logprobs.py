"""Compute on the CPU how likely each token of some continuations is. The caller judges the result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tt_wheels.smoke.probes.probe_kit import available_memory

BYTES_IN_MEMORY_FOR_EACH_ON_DISK = 3  # 16-bit weights are loaded, and widened to 32 bits


def _score(model: Any, prompt: list[int], tokens: list[int]) -> list[dict[str, float]]:
    import torch

    with torch.no_grad():
        logits = model(input_ids=torch.tensor([prompt + tokens])).logits[0]
    rows = logits[len(prompt) - 1 : -1].log_softmax(-1)
    return [{"token": float(row[token]), "best": float(row.max())} for row, token in zip(rows, tokens, strict=True)]


def main(
    step: Callable[[str], None], weights: str, continuations: list[list[list[int]]], trust_code: bool
) -> dict[str, object]:
    step("import transformers")
    import torch
    import transformers

    step("load the model")
    try:
        folder = Path(str(transformers.utils.cached_file(weights, "config.json"))).parent
        size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        if size * BYTES_IN_MEMORY_FOR_EACH_ON_DISK > available_memory():
            return {"cannot": f"its {size / 1e9:.1f} GB of weights need more memory than this host has free"}
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust_code)
        loader = transformers.AutoModelForCausalLM
        if hasattr(config, "vision_config"):
            loader = transformers.AutoModelForImageTextToText
        model = loader.from_pretrained(folder, dtype=torch.float32, trust_remote_code=trust_code)
    except (OSError, ValueError, ImportError) as error:
        return {"cannot": f"transformers cannot load it: {str(error).splitlines()[0]}"}

    step("compute")
    return {"scores": [_score(model, prompt, tokens) for prompt, tokens in continuations]}
