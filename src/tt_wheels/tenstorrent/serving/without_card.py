"""Start a server for a small model on a mock or the simulator, and report how that differs from the user's command."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import Findings
from tt_wheels.tenstorrent.environment import PROBES
from tt_wheels.tenstorrent.serving import arguments, variables
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.serving.server import vllm_serving
from tt_wheels.tenstorrent.serving.small_model import SmallModel


@dataclass(frozen=True)
class StandIn:
    """A mock or the simulator, and what a server needs in order to run there."""

    level: str
    env: Mapping[str, str]
    timeout: float
    plugin_settings: Mapping[str, object]
    options: Mapping[str, str] = field(default_factory=dict)
    growing: Sequence[Path] = ()
    modules: Path | None = None
    """A folder from which the server must be able to import."""


def _check_adapter(venv: Venv, adapter: str, env: Mapping[str, str]) -> None:
    cause = venv.probe(PROBES / "adapter.py", env, adapter=adapter)
    if cause:
        raise Failed(f"the adapter {adapter} does not import: {cause}")


@contextlib.contextmanager
def serving(venv: Venv, stand_in: StandIn, model: SmallModel, findings: Findings) -> Iterator[Client]:
    env, left_out = variables.without_a_card(venv, stand_in.env)
    if stand_in.modules:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(stand_in.modules)]))
    words, changes = arguments.without_a_card(model.arguments, stand_in.plugin_settings, stand_in.options)
    if model.what_was_cut and model.architecture:
        findings.tested["architecture"] = model.architecture
        findings.notes.append(model.what_was_cut)
        findings.warnings += variables.warnings_of_dropped(venv, env)
        if changes:
            findings.notes.append(f"Arguments that had to change: {'; '.join(changes)}.")
    if left_out:
        findings.notes.append(f"Variables that had to be left out: {', '.join(left_out)}.")
    adapter = venv.request.options.adapter
    if adapter:
        _check_adapter(venv, adapter, env)
        findings.notes.append(f"The adapter was {adapter}.")
    with vllm_serving(venv, stand_in.level, model.folder, words, env, stand_in.timeout, stand_in.growing) as server:
        yield server.client
