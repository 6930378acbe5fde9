from concurrent.futures import ThreadPoolExecutor

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.forked import Probe
from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.system.redact import is_secret_name, note_secret
from tt_wheels.tenstorrent import plugin_probe
from tt_wheels.tenstorrent.early_probes import Started, start_probes
from tt_wheels.tenstorrent.environment import settings_of


@pytest.fixture(scope="session", autouse=True)
def _conceal_secret_variables(smoke: SmokeRequest) -> None:
    for name, value in settings_of(smoke).serve_env.items():
        if is_secret_name(name):
            note_secret(value)


@pytest.fixture(scope="session")
def started(venv: Venv, after_imports: dict[str, Probe], spare_cores: ThreadPoolExecutor) -> Started:
    if set(plugin_probe.NEEDS) <= venv.request.wheels.keys():
        after_imports[plugin_probe.NAME] = plugin_probe.probe(venv)
    return start_probes(venv, spare_cores)
