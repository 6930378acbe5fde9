"""Find a model's architecture and the class that serves it, and import that class."""

import json
import pkgutil
import sys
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

    own_path = list(sys.path)
    load_general_plugins()
    sys.path[:] = own_path  # a bundle lacks the folders that the plugin adds for EXTRA_MODELS_DIR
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
    adapter = adapter or _registered_class(architecture)
    step(f"import {adapter}")
    pkgutil.resolve_name(adapter)
    return [architecture, adapter]
