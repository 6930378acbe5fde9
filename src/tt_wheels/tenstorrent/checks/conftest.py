from concurrent.futures import ThreadPoolExecutor

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.forked import Probe
from tt_wheels.tenstorrent import plugin_probe
from tt_wheels.tenstorrent.early_probes import Started, start_probes


@pytest.fixture(scope="session")
def started(venv: Venv, after_imports: dict[str, Probe], spare_cores: ThreadPoolExecutor) -> Started:
    if set(plugin_probe.NEEDS) <= venv.request.wheels.keys():
        after_imports[plugin_probe.NAME] = plugin_probe.probe(venv)
    return start_probes(venv, spare_cores)
