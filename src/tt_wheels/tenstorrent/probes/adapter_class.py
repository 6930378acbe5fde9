"""Find a model's architecture and the class that serves it."""

import json
from collections.abc import Callable
from pathlib import Path


def _architecture(weights: str, revision: str | None) -> str:
    file = Path(weights, "config.json")
    if not Path(weights).is_absolute():
        from huggingface_hub import hf_hub_download

        file = Path(hf_hub_download(weights, "config.json", revision=revision))
    return str(json.loads(file.read_bytes())["architectures"][0])


def _registered_class(architecture: str) -> str:
    from vllm import ModelRegistry
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    entry = ModelRegistry.models.get(f"TT{architecture.removeprefix('TT')}")
    if not entry:
        raise LookupError(f"the plugin has no class for {architecture}")
    return f"{entry.module_name}:{entry.class_name}"


def main(
    step: Callable[[str], None], weights: str, revision: str | None, architecture: str | None, adapter: str | None
) -> list[str]:
    step(f"read the config of {weights}")
    architecture = architecture or _architecture(weights, revision)
    step(f"find the class for {architecture}")
    return [architecture, adapter or _registered_class(architecture)]
