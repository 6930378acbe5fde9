from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tt_wheels.smoke import own_environment
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Findings, show_progress
from tt_wheels.smoke.forked import Probe
from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.system.redact import is_secret_name, note_secret
from tt_wheels.tenstorrent import plugin_probe
from tt_wheels.tenstorrent.early_probes import Started, start_probes
from tt_wheels.tenstorrent.serving import own_model, small_model
from tt_wheels.tenstorrent.serving.small_model import ModelFor, SmallModel

# A user's check must keep to the chips that the user chose.
own_environment.PASSED_ON.extend(["TT_VISIBLE_DEVICES", "TT_MESH_GRAPH_DESC_PATH"])


@pytest.fixture(scope="session", autouse=True)
def _conceal_secret_variables(smoke: SmokeRequest) -> None:
    for name, value in smoke.options.serve_env.items():
        if is_secret_name(name):
            note_secret(value)


@pytest.fixture(scope="session")
def started(venv: Venv, after_imports: dict[str, Probe], spare_cores: ThreadPoolExecutor) -> Started:
    if set(plugin_probe.NEEDS) <= venv.request.wheels.keys():
        after_imports[plugin_probe.NAME] = plugin_probe.probe(venv)
    return start_probes(venv, spare_cores)


@pytest.fixture(scope="session")
def cut_down_model(venv: Venv) -> SmallModel:
    """The user's model, which is cut down once for both levels that serve it."""
    model = venv.request.options.model
    assert model
    show_progress(f"cutting down {model}")
    return own_model.cut_down(venv, model)


@pytest.fixture
def model_for(venv: Venv, request: pytest.FixtureRequest, findings: Findings) -> ModelFor:
    def chosen(mesh: str, vocabulary: int) -> SmallModel:
        name = venv.request.options.model
        if not name:
            return small_model.tiny_llama(venv, mesh, vocabulary)
        findings.try_again = not Path(name).is_dir()  # a model on the hub can change
        model: SmallModel = request.getfixturevalue("cut_down_model")
        return model

    return chosen
