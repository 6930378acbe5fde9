"""Start a server on a card, and show that it runs there, on the mesh that was asked for."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.kept import kept_folder
from tt_wheels.smoke.environment.venv import Venv, fingerprints
from tt_wheels.smoke.probes.probe_kit import files_in_use
from tt_wheels.smoke.request import API_KEY_VARIABLE
from tt_wheels.system import watchdog
from tt_wheels.system.environment import pasted_key
from tt_wheels.system.files import digest_of, user_path
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import hub_env
from tt_wheels.tenstorrent.meshes import chip_count, mesh_shape, name_for_plugin
from tt_wheels.tenstorrent.serving import small_model, variables
from tt_wheels.tenstorrent.serving.arguments import with_adapter
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.serving.server import Server, ServerFailed, vllm_serving

STARTING_TAKES_STEPS = 6  # how many times --timeout a starting server may show no progress
_OPENED_A_MESH = re.compile(r"multidevice with (\d+) devices and grid (\(\d+, \d+\))")


@dataclass(frozen=True)
class CardServer(Server):
    weights: str
    """The folder or the hub id that the server was given."""
    warnings: list[str]
    architecture: str | None
    """Known only if the user has an adapter for it."""


def _cache_inputs(venv: Venv, model: str) -> list[object]:
    """Return what converted weights and compiled kernels depend on. Upstream's cache of weights checks none of it."""
    inputs = fingerprints(venv, ["ttnn", "tt-metal-models", "tt-sfpi"])
    if Path(model).is_absolute():
        for file in sorted(Path(model).glob("*.*")):
            inputs.append([file.name, file.stat().st_mtime_ns])
    return inputs


def _download_folder(env: Mapping[str, str], model: str) -> Path:
    hub = user_path(env.get("HF_HUB_CACHE") or f"{env['HF_HOME']}/hub")
    return hub / f"models--{model.replace('/', '--')}"


def one_entry_for_each_chip(visible: str, mesh: str) -> str:
    """Return TT_VISIBLE_DEVICES in the form in which the plugin leaves the mesh alone.

    The plugin takes the number of entries for the number of chips, though an N300 is one entry and two chips.
    ttnn ignores an entry that is repeated.
    """
    entries = visible.replace(",", " ").split()
    chips = chip_count(mesh)
    if len(entries) > chips:
        raise MissingOnHost(
            f"TT_VISIBLE_DEVICES lists {len(entries)} devices, so the plugin would serve on all of them, "
            f"and not on the mesh {mesh}; list only that mesh's devices"
        )
    return ",".join(entries + entries[-1:] * (chips - len(entries)))


@contextlib.contextmanager
def on_card(
    venv: Venv, card_env: Mapping[str, str], mesh: str, model: str, arguments: list[str]
) -> Iterator[CardServer]:
    if Path(model).is_dir() and not Path(model).is_absolute():
        arguments = [f"--served-model-name={model}", *arguments]
        model = str(Path(model).resolve())
    architecture = None
    adapter = venv.request.options.adapter
    if adapter:
        architecture = small_model.architecture_of(venv, model)
        arguments = with_adapter(arguments, architecture, adapter)
    timeout = venv.request.options.timeout
    # Each model has its own caches, since upstream does not put the model's name under TT_CACHE_PATH.
    with kept_folder(f"serving-{digest_of(model)[:16]}", _cache_inputs(venv, model)) as folder:
        env = {"TT_CACHE_PATH": str(folder / "weights"), "TT_METAL_CACHE": str(folder / "kernels")}
        env.update({**variables.inherited_on_a_card(), **card_env, **hub_env()})
        env.update(variables.given(venv))
        env["MESH_DEVICE"] = name_for_plugin(mesh)
        if env.get("TT_VISIBLE_DEVICES"):
            env["TT_VISIBLE_DEVICES"] = one_entry_for_each_chip(env["TT_VISIBLE_DEVICES"], mesh)
        warnings = variables.warnings_of_dropped(venv, env)
        growing = [Path(env["TT_CACHE_PATH"]), Path(env["TT_METAL_CACHE"]), _download_folder(env, model)]
        try:
            with vllm_serving(venv, "serve", model, arguments, env, timeout * STARTING_TAKES_STEPS, growing) as server:
                client = Client(server.client.url, timeout, pasted_key(API_KEY_VARIABLE))
                yield CardServer(client, server.process, model, warnings, architecture)
                client.call("/health")  # if the engine has died, this brings out its own error
        except ServerFailed as failure:
            failure.next_step = " ".join(filter(None, [failure.next_step, device.advice(failure.output), *warnings]))
            raise


def opened_cards(server: Server, host: Host) -> str:
    """Return the device files that the server's processes hold open. Fail if it does not run on a card."""
    files = []
    for pid in watchdog.members(server.process.handle.pid):
        files += files_in_use(pid)
    return device.opened_cards(files, host, "the server")


def opened_mesh(log: str, mesh: str) -> str:
    """Return a sentence on the mesh that the plugin says it opened. Fail if that is not the mesh that was asked for."""
    opened = _OPENED_A_MESH.findall(log)  # a data-parallel server opens one part for each rank
    if not opened:
        raise MissingOnHost(f"the server's log does not say which mesh it opened, so it may not be {mesh}")
    chips = sum(int(count) for count, _ in opened)
    grids = " and ".join(grid for _, grid in opened)
    is_one_typed_grid = len(opened) == 1 and name_for_plugin(mesh).startswith("(")
    if chips != chip_count(mesh) or (is_one_typed_grid and grids != str(mesh_shape(mesh))):
        raise Failed(f"the server opened the grid {grids}, and not the mesh {mesh}, which is {mesh_shape(mesh)}")
    return f"The server opened the mesh {mesh}, as the grid {grids}."
