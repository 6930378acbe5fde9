"""The wheels that serving needs, and the default options and model."""

from pathlib import Path

from tt_wheels.errors import MissingOnHost
from tt_wheels.tenstorrent.meshes import mesh_shape
from tt_wheels.tenstorrent.serving.client import DEFAULT_MODEL

SERVING_SET = ("ttnn", "vllm", "vllm-tt-plugin", "tt-metal-models")
BLOCK_SIZE = 64
MAX_SEQUENCES = 32
DESCRIPTION_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken", "*.py")
"""A model's config, tokenizer and code: all of it but the weights."""
# A mesh's columns must divide a model's KV heads, and then they divide its heads too. Neither model is gated.
_KV_HEADS = {DEFAULT_MODEL: 3, "unsloth/Llama-3.2-1B-Instruct": 8}
_MOST_CHIPS = 8  # a Galaxy needs a configuration of its own


def default_model(mesh: str | None) -> str:
    rows, columns = mesh_shape(mesh) or (1, 1)
    for model, kv_heads in _KV_HEADS.items():
        if 0 < rows * columns <= _MOST_CHIPS and kv_heads % columns == 0:
            return model
    raise MissingOnHost(
        f"no default model fits the mesh {mesh}; name one with --model, and its options with --serve-arg"
    )


def description_files(folder: Path) -> list[Path]:
    files = []
    for pattern in DESCRIPTION_FILES:
        files += [file for file in folder.glob(pattern) if file.is_file() and ".index." not in file.name]
    return sorted(files)
