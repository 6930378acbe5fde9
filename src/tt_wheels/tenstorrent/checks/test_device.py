"""A real card computes what the CPU computes."""

from collections.abc import Mapping
from typing import Any

import pytest

from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.smoke.venv import Venv
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.meshes import mesh_shape
from tt_wheels.tenstorrent.settings import settings_of

pytestmark = pytest.mark.needs("ttnn")


@pytest.fixture(scope="module")
def on_the_mesh(venv: Venv, smoke: SmokeRequest) -> Mapping[str, Any]:
    device.require_card(smoke, Host())
    return device.compute(venv, device.card_env(venv, Host()), mesh_shape(settings_of(smoke).mesh))


def test_add_and_matmul_on_the_mesh(on_the_mesh: Mapping[str, Any], smoke: SmokeRequest) -> None:
    rows, columns = mesh_shape(settings_of(smoke).mesh) or (1, on_the_mesh["devices"])
    if on_the_mesh["chips"] != rows * columns:
        pytest.fail(f"{on_the_mesh['chips']} chips opened, not {rows * columns}")


def test_add_and_matmul_on_one_chip_of_several(on_the_mesh: Mapping[str, Any], venv: Venv) -> None:
    if on_the_mesh["chips"] == 1:
        pytest.skip("the mesh already was one chip")
    chips = device.compute(venv, device.card_env(venv, Host()), (1, 1))["chips"]
    if chips != 1:
        pytest.fail(f"{chips} chips opened, not one")
