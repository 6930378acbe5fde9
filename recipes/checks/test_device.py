"""A real card computes what the CPU computes."""

from collections.abc import Mapping
from typing import Any

import pytest

import card
from host_probe.cards import Host
from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import Venv

pytestmark = pytest.mark.needs("ttnn")


@pytest.fixture(scope="module")
def on_the_mesh(venv: Venv, smoke: SmokeRequest) -> Mapping[str, Any]:
    card.require_card(smoke, Host())
    return card.compute(venv, card.card_env(venv, Host()), card.mesh_shape(smoke.options.mesh))


def test_add_and_matmul_on_the_mesh(on_the_mesh: Mapping[str, Any], smoke: SmokeRequest) -> None:
    rows, columns = card.mesh_shape(smoke.options.mesh) or (1, on_the_mesh["devices"])
    assert on_the_mesh["chips"] == rows * columns, f"{on_the_mesh['chips']} chips opened, not {rows * columns}"


def test_add_and_matmul_on_one_chip_of_several(on_the_mesh: Mapping[str, Any], venv: Venv) -> None:
    if on_the_mesh["chips"] == 1:
        pytest.skip("the mesh already was one chip")
    chips = card.compute(venv, card.card_env(venv, Host()), (1, 1))["chips"]
    assert chips == 1, f"{chips} chips opened, not one"
