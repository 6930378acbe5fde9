"""Run the real `vllm serve` on a mock cluster, with a model that is made on the spot.

No kernel runs and every read gives zeros. So it shows that the wheels fit each other, and nothing about answers.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from tt_wheels.errors import MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.request import Findings
from tt_wheels.tenstorrent import mock
from tt_wheels.tenstorrent.meshes import mesh_shape
from tt_wheels.tenstorrent.serving import without_card
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.serving.small_model import SmallModel

DEFAULT_CLUSTER = "p150"
_NO_TRACE = {"trace_mode": "none"}  # capturing a trace crashes ttnn on a mock


def cluster_for(mesh: str | None) -> str:
    """Return the mock of that name, or else of that shape, or else the default mock."""
    if not mesh:
        return DEFAULT_CLUSTER
    if mesh.lower() in mock.CLUSTERS:
        return mesh.lower()
    for name, cluster in mock.CLUSTERS.items():
        if mesh_shape(mesh) == (1, cluster.chips):
            return name
    return DEFAULT_CLUSTER


def working_mock(cluster: str, trial_of: Callable[[], mock.Trial]) -> mock.Trial:
    cannot = f"ttnn cannot run an operation on the {mock.CLUSTERS[cluster].mesh} mock by itself"
    try:
        trial = trial_of()
    except ProbeFailed as error:
        raise MissingOnHost(f"{cannot}: {error}") from None
    if all(trial.errors.values()):
        raise MissingOnHost(f"{cannot}: add raises {mock.error_summary(trial.errors['add'] or '')}")
    return trial


def has_the_shape(cluster: str, mesh: str | None) -> bool:
    return not mesh or mesh_shape(mesh) == (1, mock.CLUSTERS[cluster].chips)


def serving(
    venv: Venv, cluster: str, model: SmallModel, findings: Findings, *, slow_dispatch: bool = False
) -> AbstractContextManager[Client]:
    env = mock.mock_env(venv, cluster, slow_dispatch=slow_dispatch)
    env["MESH_DEVICE"] = mock.CLUSTERS[cluster].mesh
    stand_in = without_card.StandIn("rehearsal", env, venv.request.options.timeout, _NO_TRACE)
    return without_card.serving(venv, stand_in, model, findings)
