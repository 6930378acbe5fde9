import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tt_wheels.smoke import own_environment
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Started, show_progress
from tt_wheels.smoke.request import Findings, SmokeRequest
from tt_wheels.system.redact import is_secret_name, note_secret
from tt_wheels.tenstorrent import mock, plugin_probe
from tt_wheels.tenstorrent.serving import small_model
from tt_wheels.tenstorrent.serving.small_model import ModelFor, SmallModel

# A user's check must keep to the chips that the user chose.
own_environment.PASSED_ON.extend(["TT_VISIBLE_DEVICES", "TT_MESH_GRAPH_DESC_PATH"])


@pytest.fixture(scope="session", autouse=True)
def _conceal_secret_variables(smoke: SmokeRequest) -> None:
    for name, value in smoke.options.serve_env.items():
        if is_secret_name(name):
            note_secret(value)


@pytest.fixture(scope="session")
def started(venv: Venv, smoke: SmokeRequest, spare_cores: ThreadPoolExecutor) -> Started:
    """Start the slow probes as soon as there is a venv, so that they run beside the other checks."""
    start: Started = functools.cache(spare_cores.submit)
    if smoke.runs("import") and set(plugin_probe.NEEDS) <= smoke.wheels.keys():
        start(plugin_probe.load, venv)
    if smoke.runs("mock") and "ttnn" in smoke.wheels:
        if "tt-metal-models" in smoke.wheels:
            start(mock.ask_for_one_chip_of_four, venv)
        for cluster in mock.CLUSTERS:
            start(mock.try_cluster, venv, cluster)
    return start


@pytest.fixture
def model_for(venv: Venv, findings: Findings) -> ModelFor:
    def chosen(mesh: str, *, for_simulator: bool) -> SmallModel:
        name = venv.request.options.model
        if not name:
            return small_model.tiny_llama(venv, mesh, for_simulator=for_simulator)
        findings.try_again = not Path(name).is_dir()  # a model on the hub can change
        show_progress(f"cutting down {name}")
        return small_model.cut_down(venv, name, for_simulator=for_simulator)

    return chosen
