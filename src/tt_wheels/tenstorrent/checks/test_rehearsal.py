"""The four wheels serve together, on a mock."""

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Started
from tt_wheels.smoke.request import Findings, SmokeRequest
from tt_wheels.tenstorrent import mock
from tt_wheels.tenstorrent.serving import rehearsal, small_model, traffic
from tt_wheels.tenstorrent.serving.defaults import SERVING_SET
from tt_wheels.tenstorrent.serving.server import ServerFailed

pytestmark = pytest.mark.needs("ttnn")
WRONG_GRID = "The compute worker grid on this device is"


def test_vllm_serve_returns_every_token(
    venv: Venv, smoke: SmokeRequest, started: Started, model_for: small_model.ModelFor, findings: Findings
) -> None:
    missing = set(SERVING_SET) - smoke.wheels.keys()
    if missing:
        pytest.skip(f"the set has no {', '.join(sorted(missing))}")
    mesh = smoke.options.mesh
    cluster = rehearsal.cluster_for(mesh)
    name = mock.CLUSTERS[cluster].mesh
    if mesh and mesh.lower() != cluster:
        findings.notes.append(f"There is no mock called {mesh}, so the {name} mock was used.")
    trial = rehearsal.working_mock(cluster, started(mock.try_cluster, venv, cluster).result)
    model = model_for(name, for_simulator=False)
    try:
        with rehearsal.serving(venv, cluster, model, findings, slow_dispatch=trial.slow_dispatch) as client:
            traffic.send(client, model)
    except ServerFailed as error:
        if cluster == "n300" and WRONG_GRID in str(error):
            pytest.skip("on the N300 mock, ttnn checks an operation against another grid than it dispatches to")
        if model.what_was_cut and not rehearsal.has_the_shape(cluster, mesh):
            pytest.skip(
                f"there is no mock of the mesh {mesh}, and the model does not serve on the {name} mock: {error}"
            )
        raise
    findings.notes.append(f"On the {name} mock, where no kernel runs: it says nothing of answers or speed.")
