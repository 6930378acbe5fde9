"""Real kernels compute what the CPU computes, on Tenstorrent's simulator. It is not a card."""

from collections.abc import Iterator

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Findings, does_not_apply
from tt_wheels.tenstorrent.serving import small_model
from tt_wheels.tenstorrent.serving.defaults import SERVING_SET
from tt_wheels.tenstorrent.simulator import operations, serving, session

pytestmark = [pytest.mark.needs("ttnn"), pytest.mark.on_request("simulate")]


@pytest.fixture(scope="module")
def simulator(venv: Venv) -> Iterator[session.Simulator]:
    with session.prepared(venv) as prepared:
        yield prepared


def test_operations_match_the_CPU(venv: Venv, simulator: session.Simulator, findings: Findings) -> None:
    findings.host["simulator"] = simulator.description
    findings.notes.append(
        f"On a simulated {simulator.mesh}, which is not a card and shows nothing of speed: {simulator.description}."
    )
    findings.notes.append(operations.check(venv, simulator.env))


def test_answers_match_the_CPU(
    venv: Venv, simulator: session.Simulator, model_for: small_model.ModelFor, findings: Findings
) -> None:
    missing = set(SERVING_SET) - venv.request.wheels.keys()
    if missing:
        does_not_apply(f"the set has no {', '.join(sorted(missing))}")
    model = model_for(simulator.mesh, small_model.SMALL_VOCABULARY)
    serving.check(venv, simulator.env, model, findings, [simulator.kernels])
