"""Choose the user's variables that a server gets, and name those that it does not get."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tt_wheels.recipe.model import SITE_PACKAGES
from tt_wheels.smoke.contents import installed_files
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.system.environment import inherited
from tt_wheels.system.files import user_path
from tt_wheels.system.globs import matches_any
from tt_wheels.tenstorrent.environment import hub_env

_INHERITED = ("TT_*_VER", "MAX_PREFILL_CHUNK_SIZE", "VLLM_*")
_INHERITED_FOLDERS = ("EXTRA_MODELS_DIR", "TT_CACHE_PATH", "TT_METAL_CACHE")
_NEVER_INHERITED = ("VLLM_PLUGINS", "VLLM_API_KEY")  # they would turn the plugin off, or lock the checks out
_OF_UPSTREAM = ("TT_*", "TTNN_*", "VLLM_*", "ARCH_NAME", "GEMMA*", "LLAMA*", "QWEN*")
_READS_A_VARIABLE = re.compile(rb"""(?:getenv\(|environ\.get\(|environ\[)\s*["'](\w+)""")
_NOT_WORTH_NAMING = ("TT_WHEELS_*", "PYTEST_*", "CI", "GITHUB_*", "USER", "HOSTNAME", "PWD", "TERM")
_NOT_SEARCHED = ("ttnn", "vllm", "tt-sfpi")  # large, and their variables start with their own prefixes
_NEED_A_CARD = ("TT_VISIBLE_DEVICES", "TT_MESH_GRAPH_DESC_PATH", "TT_METAL_SIMULATOR", "TT_METAL_MOCK_*", "ARCH_NAME")
_LEAD_TO_REAL_WEIGHTS = ("HF_MODEL", "LLAMA_DIR", "MODEL_WEIGHTS_DIR")


def filled_in(text: str, venv: Venv) -> str:
    return text.replace(SITE_PACKAGES, str(venv.site_packages))


def given(venv: Venv) -> dict[str, str]:
    """Return the variables of `--serve-env` and of the model's table."""
    return {name: filled_in(value, venv) for name, value in venv.request.options.serve_env.items()}


def inherited_on_a_card() -> dict[str, str]:
    """Return the caller's variables that are on a list, so that no mock or simulator setting arrives."""
    env = inherited(*_INHERITED)
    for name in _NEVER_INHERITED:
        env.pop(name, None)
    for name in _INHERITED_FOLDERS:
        if os.environ.get(name):
            env[name] = str(user_path(os.environ[name]).resolve())  # the server runs in another folder
    return env


def _read_by_the_set(venv: Venv) -> set[str]:
    names = set()
    for name, wheel in venv.request.wheels.items():
        if name in _NOT_SEARCHED:
            continue
        for file in installed_files(wheel.path):
            path = venv.root_of(name) / file
            if file.endswith(".py") and path.is_file():
                names.update(_READS_A_VARIABLE.findall(path.read_bytes()))
    return {name.decode() for name in names}


def warnings_of_dropped(venv: Venv, server_env: Mapping[str, str]) -> list[str]:
    """Name the caller's variables that the wheels may read, and that the server does not get."""
    arrived = {*venv.env(Path(), server_env), "HF_MODEL", *given(venv), *hub_env()}
    read = _read_by_the_set(venv)
    names = []
    for name in sorted(os.environ.keys() - arrived):
        matters = name in read or matches_any(name, _OF_UPSTREAM)
        if matters and not matches_any(name, _NOT_WORTH_NAMING):
            names.append(name)
    if not names:
        return []
    return [f"the server does not get your {', '.join(names)}; pass each on with --serve-env NAME=VALUE"]


def without_a_card(venv: Venv, device_env: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables of a server on a mock or the simulator, and the user's that had to be left out."""
    ours = {**device_env, "HF_HUB_OFFLINE": "1"}
    ours["TT_CACHE_PATH"] = str(venv.new_folder())  # random weights must never reach a cache of real weights
    env = {}
    left_out = []
    for name, value in given(venv).items():
        if ours.get(name) == value:
            continue
        if name in ours or matches_any(name, (*_NEED_A_CARD, *_LEAD_TO_REAL_WEIGHTS)):
            left_out.append(name)
        else:
            env[name] = value
    return {**env, **ours}, left_out
