"""Turn the settings with which a model is served into options of `tt-model package-thin`."""

import argparse
import json
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any

from tt_wheels.errors import BadInput
from tt_wheels.recipe.model import SITE_PACKAGES
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.redact import hidden
from tt_wheels.tenstorrent.meshes import mesh_shape, name_for_plugin
from tt_wheels.tenstorrent.serving.defaults import BLOCK_SIZE, MAX_SEQUENCES


@dataclass(frozen=True)
class ServingOptions:
    options: list[str]
    revision: str | None
    architecture: str | None
    """The one that `--hf-overrides` names, if any."""
    extra_arguments: list[str]
    """The arguments that tt-model only copies into its run.sh."""
    env: dict[str, str]
    warnings: list[str]


def _json_object(option: str, text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise BadInput(f"the value of {option} is not a JSON object: {text}", "Fix it in `serve-args`.") from None


def _split(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the arguments for which tt-model has options of its own, and the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    defaults = {"max-num-seqs": str(MAX_SEQUENCES), "block-size": str(BLOCK_SIZE)}
    for name in (*defaults, "max-model-len", "revision", "additional-config", "hf-overrides"):
        spellings = {f"--{name}", f"--{name.replace('-', '_')}"}
        parser.add_argument(*spellings, default=defaults.get(name))
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise BadInput(str(error), "Fix it in `serve-args`.") from None


def _chip_architecture(mesh: str, settings: SmokeOptions) -> str:
    if mesh.startswith(("P", "BH")):
        return "blackhole"
    if mesh.startswith(("N", "T")):
        return "wormhole_b0"
    if "ARCH_NAME" not in settings.serve_env:
        raise BadInput(
            f"the mesh {mesh} does not tell the kind of chip", "Set ARCH_NAME to blackhole or wormhole_b0 in `env`."
        )
    return settings.serve_env["ARCH_NAME"]


def _mesh_options(settings: SmokeOptions) -> list[str]:
    shape = mesh_shape(settings.mesh)
    if not settings.mesh or not shape:
        raise BadInput("a bundle is for one mesh, and none is named", "Pass --mesh, or give the model a `mesh`.")
    mesh = name_for_plugin(settings.mesh)
    rows, columns = shape
    return ["--arch", _chip_architecture(mesh, settings), "--mesh", mesh, "--device-count", str(rows * columns)]


def _carried_env(settings: SmokeOptions, warnings: list[str]) -> dict[str, str]:
    env = {}
    for name, value in settings.serve_env.items():
        if hidden(value, name) != value:
            warnings.append(
                f"{name} is left out of the bundle, as it holds a secret: set it where the bundle is served"
            )
        elif name == "EXTRA_MODELS_DIR":
            warnings.append(f"{name} is left out, as the bundle sets it to register its own model")
        else:
            env[name] = value

    folders = env.pop("PYTHONPATH", "").split(os.pathsep)
    installed = [folder for folder in folders if folder.startswith(SITE_PACKAGES)]
    if installed:
        env["PYTHONPATH"] = os.pathsep.join(installed)
    for folder in folders:
        if folder and folder not in installed:
            warnings.append(f"{folder} is left out of PYTHONPATH, as the bundle does not hold that folder")
    return env


def _env_options(env: dict[str, str], python: str) -> list[str]:
    """The bundle's run.sh sets each value between double quotes, and has its own folder in $HERE."""
    options = []
    for name, value in env.items():
        text = re.sub(r'[\\"$`]', r"\\\g<0>", value)
        text = text.replace(SITE_PACKAGES, f"$HERE/venv/lib/python{python}/site-packages")
        if name == "PYTHONPATH":  # it replaces the path that leads to model.py
            text = f"$HERE{os.pathsep}{text}"
        options += ["--env", f"{name}={text}"]
    return options


def serving_options(settings: SmokeOptions, python: str) -> ServingOptions:
    if hidden(settings.serve_args) != settings.serve_args:
        shown = shlex.join(hidden(settings.serve_args))
        raise BadInput(
            f"the model's arguments hold a secret or a login: {shown}", "Take it out: a bundle is handed on."
        )
    known, extra = _split(settings.serve_args)
    warnings: list[str] = []
    options = [*_mesh_options(settings), "--max-num-seqs", known.max_num_seqs, "--block-size", known.block_size]
    if known.max_model_len:
        options += ["--max-model-len", known.max_model_len]
    if known.revision:
        options += ["--weights-revision", known.revision]
    if known.additional_config:
        config = _json_object("--additional-config", known.additional_config)
        if config.keys() == {"tt"}:
            options += ["--tt-config-json", json.dumps(config["tt"])]
        else:
            extra += ["--additional-config", known.additional_config]
    architecture = None
    if known.hf_overrides:
        extra += ["--hf-overrides", known.hf_overrides]
        architecture = next(iter(_json_object("--hf-overrides", known.hf_overrides).get("architectures", [])), None)
    env = _carried_env(settings, warnings)
    options += _env_options(env, python)
    for argument in extra:
        options += ["--extra-arg", argument]
    return ServingOptions(options, known.revision, architecture, extra, env, warnings)
