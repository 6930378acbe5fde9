"""The real ttnn on mock clusters. This shows that the wheel is whole, not that a kernel runs."""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pytest

from mock_env import mock_env
from quiet import PROBES
from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import Venv

pytestmark = pytest.mark.needs("ttnn")
EXPECTED = {
    "p150": (1, "P150"),
    "p300": (2, "P300"),
    "p150x4": (4, "P150_X4"),
    "p300x2": (4, "P300_X2"),  # QuietBox 2
    "n150": (1, "N150"),
    "n300": (2, "N300"),
}
VALUES = [float(number % 251) for number in range(32 * 64)]  # two tiles, each value exact in bfloat16


@pytest.fixture(scope="module")
def answers(venv: Venv) -> Iterator[dict[str, Future[Any]]]:
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    yield {
        name: pool.submit(venv.probe, PROBES / "mock_cluster.py", mock_env(venv, name), values=VALUES)
        for name in EXPECTED
    }
    pool.shutdown(wait=False, cancel_futures=True)


@pytest.mark.parametrize("cluster", EXPECTED)
def test_mock_cluster(answers: dict[str, Future[Any]], cluster: str) -> None:
    answer, (count, kind) = answers[cluster].result(), EXPECTED[cluster]
    found = (answer["devices"], answer["cluster"])
    assert found == (count, kind), f"ttnn saw {found[0]} devices of type {found[1]}, not {count} of {kind}"
    assert answer["values"] == VALUES, "a tensor changed on its way to tile layout and back"


@pytest.mark.parametrize("cluster", EXPECTED)
def test_mesh_opens(answers: dict[str, Future[Any]], cluster: str, venv: Venv) -> None:
    opened, count = answers[cluster].result()["opened"], EXPECTED[cluster][0]
    if opened is None:
        assert any(venv.site_packages.glob("ttnn/tt_metal/pre-compiled/*")), "the wheel has no firmware of its own"
        pytest.skip("none of the wheel's firmware is for this mock, and compiling more takes the real SFPI")
    assert opened == count, f"the mesh opened with {opened} devices, not {count}"


@pytest.mark.needs("tt-metal-models")
def test_P150_asks_for_one_chip_of_four(venv: Venv, smoke: SmokeRequest) -> None:
    if any("mesh-device" in name for name in smoke.wheels["tt-metal-models"].patches_not_applied):
        pytest.skip("the optional MESH_DEVICE patch was not applied")
    answer = venv.probe(PROBES / "mesh_fixture.py", {**mock_env(venv, "p150x4"), "MESH_DEVICE": "P150"})
    assert answer["mesh"] in ([1, 1], 1) and not answer["fabric"], (
        f"MESH_DEVICE=P150 asks for the mesh {answer['mesh']} and the fabric {answer['fabric']}, not one chip and none"
    )


def test_site_packages_is_still_untouched(venv: Venv) -> None:
    written = venv.written()
    assert not written, f"opening a mesh wrote into site-packages: {', '.join(written[:10])}"
