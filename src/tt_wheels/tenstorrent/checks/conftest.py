from collections.abc import Iterator

import pytest

from tt_wheels.smoke.venv import Venv
from tt_wheels.tenstorrent.ahead import Started, probes_started


@pytest.fixture(scope="session")
def started(venv: Venv) -> Iterator[Started]:
    with probes_started(venv) as probes:
        yield probes
