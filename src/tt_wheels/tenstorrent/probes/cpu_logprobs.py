"""Compute on the CPU how likely some tokens are at each step of some continuations. The caller judges the result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tt_wheels.smoke.probes.probe_kit import available_memory

BYTES_IN_MEMORY_FOR_EACH_ON_DISK = 3  # 16-bit weights are loaded, and widened to 32 bits
NEAR_TIE = 0.5  # of the spread of a router's scores
SWAPS = ((1, 0), (1, 1), (2, 0))  # the last or second last chosen expert, for the first or second that was not chosen


def _with_another_expert(from_last: int, runner_up: int) -> Any:
    """Return a mode in which a router that nearly ties takes a runner-up, as rounding may make it do."""
    import torch

    class OtherExpert(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
            result = function(*arguments, **(keywords or {}))
            if function not in (torch.topk, torch.Tensor.topk):
                return result
            scores = arguments[0]
            count = result.indices.shape[-1]
            dropped = count - from_last
            taken = count + runner_up
            if dropped < 0 or taken >= scores.shape[-1]:
                return result
            values, indices = scores.topk(taken + 1)
            is_near = values[..., dropped] - values[..., taken] < NEAR_TIE * scores.std(-1)
            indices[..., dropped] = torch.where(is_near, indices[..., taken], indices[..., dropped])
            return torch.return_types.topk((scores.gather(-1, indices[..., :count]), indices[..., :count]))

    return OtherExpert()


def _steps(model: Any, prompt: list[int], tokens: list[int], wanted: list[list[int]]) -> list[dict[str, object]]:
    import torch

    with torch.no_grad():
        logits = model(input_ids=torch.tensor([prompt + tokens])).logits[0]
    rows = logits[len(prompt) - 1 : -1].log_softmax(-1)
    steps = []
    for row, ids in zip(rows, wanted, strict=True):
        steps.append({"logprobs": row[ids].tolist(), "best": float(row.max()), "spread": float(row.std())})
    return steps


def score(model: Any, prompt: list[int], tokens: list[int], wanted: list[list[int]]) -> list[list[dict[str, object]]]:
    """Return the right results of each step: a model with experts has several."""
    passes = [_steps(model, prompt, tokens, wanted)]
    if getattr(model.config.get_text_config(), "num_experts_per_tok", None):
        for swap in SWAPS:
            with _with_another_expert(*swap):
                passes.append(_steps(model, prompt, tokens, wanted))
    return [list(results) for results in zip(*passes, strict=True)]


def main(
    step: Callable[[str], None], weights: str, continuations: list[dict[str, Any]], trust_code: bool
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
    return {"scores": [score(model, **continuation) for continuation in continuations]}
