"""The model that is served without a card: a tiny Llama, or the user's own cut down. Its weights are random."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tt_wheels.errors import Failed
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import TryAgain
from tt_wheels.tenstorrent.environment import PROBES, hub_env
from tt_wheels.tenstorrent.meshes import mesh_shape
from tt_wheels.tenstorrent.serving import arguments
from tt_wheels.tenstorrent.serving.defaults import DESCRIPTION_FILES, description_files

FULL_VOCABULARY = 49152
SMALL_VOCABULARY = 2048
"""For the simulator, which takes seconds to multiply by a large head."""


@dataclass(frozen=True)
class SmallModel:
    folder: str
    vocabulary: int
    can_chat: bool = True
    arguments: Sequence[str] = ()
    architecture: str | None = None
    """Only a copy of the user's model has this and `what_was_cut`."""
    what_was_cut: str | None = None


def ordinary_tokens(vocabulary: int) -> range:
    return range(vocabulary // 4, vocabulary // 2)  # special tokens are at either end


class ModelFor(Protocol):
    def __call__(self, mesh: str, *, for_simulator: bool) -> SmallModel:
        """Return the user's model cut down, or else `tiny_llama` for this mesh."""


def tiny_llama(venv: Venv, mesh: str, *, for_simulator: bool) -> SmallModel:
    vocabulary = FULL_VOCABULARY
    if for_simulator:
        vocabulary = SMALL_VOCABULARY
    # SmolLM2's heads are known to serve on a P150. Other meshes need a number that their columns divide.
    heads = {"heads": 16, "kv_heads": 8}
    if mesh == "P150":
        heads = {"heads": 9, "kv_heads": 3}
    folder = str(venv.new_folder() / "tiny-llama")
    venv.probe(PROBES / "tiny_llama.py", None, folder=folder, vocabulary=vocabulary, **heads)
    return SmallModel(folder, vocabulary)


_REFUSALS = (401, 403, 404)  # the hub does not tell a missing model from a private model


def _download(venv: Venv, model: str) -> Path:
    settings = venv.request.options
    env = hub_env()
    env.update({name: value for name, value in settings.serve_env.items() if name.startswith("HF_")})
    revision = arguments.value_of(settings.serve_args, "revision")
    answer = venv.probe(PROBES / "model_files.py", env, model=model, revision=revision, patterns=DESCRIPTION_FILES)
    if "folder" in answer:
        return Path(answer["folder"])
    if answer["error"] == "GatedRepoError":
        raise TryAgain(f"the model {model} is gated: accept its licence on the hub, and set HF_TOKEN")
    if answer["status"] in _REFUSALS or answer["error"] == "HFValidationError":
        raise Failed(
            f"the model {model} does not exist: it is no folder, and the hub shows you no config.json for it",
            "Check the name. A private model needs HF_TOKEN.",
        )
    raise TryAgain(f"the config of {model} cannot be downloaded: {answer['message']}")


def _description_of(venv: Venv, model: str) -> Path:
    """Return the folder that holds the model's config.json."""
    if not model.startswith(("/", ".")) and not Path(model).is_dir():
        return _download(venv, model)
    if not Path(model, "config.json").is_file():
        raise Failed(f"the model {model} does not exist: there is no {model}/config.json", "Check the path.")
    return Path(model)


def _architecture_in(folder: Path, model: str, serve_arguments: list[str]) -> str:
    overrides = arguments.json_value_of(serve_arguments, "hf-overrides")
    try:
        config = {**json.loads((folder / "config.json").read_text()), **overrides}
        return str(config["architectures"][0])
    except (ValueError, LookupError, TypeError):
        raise Failed(f"the config.json of {model} is not JSON that names its `architectures`") from None


def architecture_of(venv: Venv, model: str) -> str:
    return _architecture_in(_description_of(venv, model), model, venv.request.options.serve_args)


def check_heads(model: str, heads: int, kv_heads: int, mesh: str | None, serve_arguments: list[str]) -> None:
    """Fail if the mesh cannot share out the heads. Some adapters give one KV head to several columns."""
    _, columns = mesh_shape(mesh) or (1, 1)
    if arguments.value_of(serve_arguments, "data-parallel-size") not in (None, "1"):
        return  # the plugin splits the mesh first, in its own way
    if heads % columns or (kv_heads % columns and columns % kv_heads):
        raise Failed(
            f"the {heads} attention heads and {kv_heads} KV heads of {model} do not divide "
            f"among the {columns} columns of the mesh {mesh}",
            "Choose a mesh whose columns divide both.",
        )


def _what_was_cut(model: str, cut: dict[str, Any]) -> str:
    numbers = ", ".join(map(str, cut["layers"]))
    weights = "seeded random weights"
    if cut["was_quantized"]:
        weights += ", which are not quantized"
    sentence = (
        f"{model} was cut to {len(cut['layers'])} of its {cut['all_layers']} layers (kept: {numbers}), "
        f"with its own config and tokenizer, and {weights}."
    )
    if cut["changes"]:
        sentence += f" Lowered in that config: {'; '.join(cut['changes'])}."
    return sentence


def _has_chat_template(folder: Path) -> bool:
    config = folder / "tokenizer_config.json"
    return any(folder.glob("chat_template.*")) or (config.is_file() and b'"chat_template"' in config.read_bytes())


def cut_down(venv: Venv, model: str, *, for_simulator: bool) -> SmallModel:
    settings = venv.request.options
    source = _description_of(venv, model)
    architecture = _architecture_in(source, model, settings.serve_args)
    # Upstream's adapters choose their settings by the last part of the model's name.
    folder = venv.new_folder() / Path(model).absolute().name
    folder.mkdir()
    for file in description_files(source):
        shutil.copyfile(file, folder / file.name)

    trust_code = arguments.has_option(settings.serve_args, "trust-remote-code")
    vocabulary = None
    if for_simulator:
        vocabulary = SMALL_VOCABULARY
    env = {"HF_HUB_OFFLINE": "1"}
    cut = venv.probe(PROBES / "cut_model.py", env, folder=str(folder), trust_code=trust_code, vocabulary=vocabulary)
    if "cannot" in cut:
        raise TryAgain(f"{model} cannot be cut down: {cut['cannot']}")
    if cut["heads"]:
        check_heads(model, cut["heads"], cut["kv_heads"], settings.mesh, settings.serve_args)
    return SmallModel(
        str(folder),
        cut["vocabulary"],
        can_chat=_has_chat_template(folder),
        arguments=arguments.with_adapter(settings.serve_args, architecture, settings.adapter),
        architecture=architecture,
        what_was_cut=_what_was_cut(model, cut),
    )
