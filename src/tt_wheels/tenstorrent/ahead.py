"""Start the slow probes as soon as there is a venv, so that they run beside the other checks."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tt_wheels.host import process
from tt_wheels.smoke.venv import Venv
from tt_wheels.tenstorrent import mock, plugin_probe


@dataclass(frozen=True)
class Started:
    trials: dict[str, Future[mock.Trial]]
    plugin: Future[dict[str, Any]] | None


@contextlib.contextmanager
def probes_started(venv: Venv) -> Iterator[Started]:
    request = venv.request
    spare_cores = len(os.sched_getaffinity(0)) - 1
    pool = ThreadPoolExecutor(max(spare_cores, 1))
    trials = {}
    plugin = None
    # The mocks come first: by their end, the other imports have compiled the bytecode that the plugin needs.
    if request.runs("mock") and "ttnn" in request.wheels:
        for name in mock.CLUSTERS:
            trials[name] = pool.submit(mock.try_cluster, venv, name)
    if request.runs("import") and set(plugin_probe.NEEDS) <= request.wheels.keys():
        plugin = pool.submit(plugin_probe.load_plugin, venv)
    try:
        yield Started(trials, plugin)
    finally:
        with process.all_stopped():
            pool.shutdown(cancel_futures=True)
