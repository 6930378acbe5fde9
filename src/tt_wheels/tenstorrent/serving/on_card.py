"""What a server on a card is started with: the caller's variables, and the caches of earlier runs."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from tt_wheels.smoke.environment import kept
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import API_KEY_VARIABLE
from tt_wheels.system.cache.store import SMOKE, CachePart, cache_root
from tt_wheels.system.environment import inherited, pasted_key
from tt_wheels.system.files import digest_of, sha256_of, user_path
from tt_wheels.system.reporter import Reporter
from tt_wheels.tenstorrent.environment import hub_env
from tt_wheels.tenstorrent.meshes import name_for_plugin
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.serving.server import vllm_serving

STARTING_TAKES_STEPS = 6  # how many times --timeout a starting server may show no progress
_SETTINGS = ("TT_*_VER", "MAX_PREFILL_CHUNK_SIZE", "VLLM_*")
_FOLDERS = ("EXTRA_MODELS_DIR", "TT_CACHE_PATH", "TT_METAL_CACHE")
_WITHHELD = ("VLLM_PLUGINS", "VLLM_API_KEY")  # they would turn the plugin off, or lock the checks out


def _callers_variables() -> dict[str, str]:
    """By a list, so that no mock or simulator setting arrives."""
    env = inherited(*_SETTINGS)
    for name in _WITHHELD:
        env.pop(name, None)
    for name in _FOLDERS:
        if os.environ.get(name):
            env[name] = str(user_path(os.environ[name]).resolve())  # the server runs in another folder
    return env


def _made_from(venv: Venv, model: str) -> list[object]:
    """What converted weights and compiled kernels depend on. Upstream's cache of weights checks none of it."""
    inputs: list[object] = []
    for name in ("ttnn", "tt-metal-models", "tt-sfpi"):
        wheel = venv.request.wheels.get(name)
        if wheel and wheel.path.is_file():
            inputs.append(sha256_of(wheel.path))
        elif wheel:
            inputs.append([str(wheel.path), str(venv.versions().get(name))])
    if Path(model).is_absolute():
        for file in sorted(Path(model).glob("*.*")):
            inputs.append([file.name, file.stat().st_mtime_ns])
    return inputs


@contextlib.contextmanager
def _kept_caches(venv: Venv, model: str) -> Iterator[dict[str, str]]:
    """Each model has its own, since upstream does not put the model's name under TT_CACHE_PATH."""
    part = CachePart(cache_root(), SMOKE, f"serving-{digest_of(model)[:16]}")
    with part.locked(Reporter(Path())):
        folder = part.folder / "versions" / digest_of(_made_from(venv, model))[:24]
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        kept.keep_newest(folder.parent)
        yield {"TT_CACHE_PATH": str(folder / "weights"), "TT_METAL_CACHE": str(folder / "kernels")}


def _download_folder(env: Mapping[str, str], model: str) -> Path:
    hub = user_path(env.get("HF_HUB_CACHE") or f"{env['HF_HOME']}/hub")
    return hub / f"models--{model.replace('/', '--')}"


@contextlib.contextmanager
def on_card(venv: Venv, card_env: Mapping[str, str], mesh: str, model: str, arguments: list[str]) -> Iterator[Client]:
    if Path(model).is_dir() and not Path(model).is_absolute():
        arguments = [f"--served-model-name={model}", *arguments]
        model = str(Path(model).resolve())
    timeout = venv.request.options.timeout
    with _kept_caches(venv, model) as caches:
        env = {**caches, **_callers_variables(), **card_env, **hub_env(), "MESH_DEVICE": name_for_plugin(mesh)}
        growing = [Path(env["TT_CACHE_PATH"]), Path(env["TT_METAL_CACHE"]), _download_folder(env, model)]
        with vllm_serving(venv, "serve", model, arguments, env, timeout * STARTING_TAKES_STEPS, growing) as client:
            yield Client(client.url, timeout, pasted_key(API_KEY_VARIABLE))
            client.call("/health")  # if the engine has died, this brings out its own error
