"""Start the probes of ttnn as soon as there is a venv, so that they run beside the other checks."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tt_wheels.errors import MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.forked import Probe, run_and_fork
from tt_wheels.tenstorrent import mock, ttnn_probes
from tt_wheels.tenstorrent.environment import PROBES


@dataclass(frozen=True)
class Started:
    forked: Future[dict[str, Any]]
    """The answer of each probe that succeeded in a fork, by the probe's name."""
    trials: dict[str, Future[mock.Trial]]


def _wants_mocks(venv: Venv) -> bool:
    return venv.request.runs("mock") and "ttnn" in venv.request.wheels


def _share_one_import(venv: Venv) -> dict[str, Any]:
    """Run the probes in forks of one process, since importing ttnn takes longer than any of them."""
    if not _wants_mocks(venv):
        return {}
    try:
        probes = {ttnn_probes.HOST_TENSOR: ttnn_probes.host_tensor()}
        for cluster in mock.CLUSTERS:
            probes[cluster] = mock.cluster_probe(venv, cluster)
        if "tt-metal-models" in venv.request.wheels:
            probes[ttnn_probes.MESH_FIXTURE] = ttnn_probes.mesh_fixture(venv)
        # If a ttnn chooses its cluster on import, it must get a mock: the mock that the fixture needs.
        env = mock.mock_env(venv, ttnn_probes.FIXTURE_CLUSTER)
        _, answers = run_and_fork(venv, Probe(PROBES / "import_ttnn.py", env), probes)
    except (MissingOnHost, ProbeFailed):  # each probe then runs alone, and its check reports this
        return {}
    return answers


def _trial(venv: Venv, cluster: str, forked: Future[dict[str, Any]]) -> mock.Trial:
    if cluster in forked.result():
        trial = mock.Trial(**forked.result()[cluster])
        if trial.is_flawless_on(cluster):
            return trial
    return mock.try_cluster(venv, cluster)


def start_probes(venv: Venv, pool: ThreadPoolExecutor) -> Started:
    forked = pool.submit(_share_one_import, venv)
    trials = {}
    if _wants_mocks(venv):
        for cluster in mock.CLUSTERS:
            trials[cluster] = pool.submit(_trial, venv, cluster, forked)
    return Started(forked, trials)
