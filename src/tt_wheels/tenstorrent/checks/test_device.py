"""Every chip computes what the CPU computes."""

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import does_not_apply
from tt_wheels.smoke.request import Findings, SmokeRequest
from tt_wheels.tenstorrent import device, mock
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.meshes import mesh_shape

pytestmark = pytest.mark.needs("ttnn")


@pytest.fixture(scope="module")
def tested(venv: Venv, smoke: SmokeRequest) -> device.TestedChips:
    device.require_card(smoke.paths, Host())
    return device.try_host(venv, Host())


def _compute_on(venv: Venv, shape: tuple[int, int]) -> None:
    answer = device.run(venv, device.env_for_mesh(venv, Host(), shape), shape)
    device.judge(answer, Host())
    opened = answer["chips"]
    if opened != shape[0] * shape[1]:
        pytest.fail(f"{opened} chips opened, not {shape[0] * shape[1]}")


def test_add_and_matmul_on_every_chip(tested: device.TestedChips, venv: Venv, findings: Findings) -> None:
    findings.notes += [str(tested), f"ttnn opened {tested.files}."]
    findings.warnings += filter(
        None, [tested.warning, mock.other_sfpi(venv, Host().root), *Host().older_than_advised()]
    )


@pytest.mark.on_request("mesh")
def test_add_and_matmul_on_the_mesh(
    tested: device.TestedChips, venv: Venv, smoke: SmokeRequest, findings: Findings
) -> None:
    mesh = smoke.options.mesh
    shape = mesh_shape(mesh)
    assert mesh and shape
    device.require_architecture(mesh, Host())
    _compute_on(venv, shape)
    findings.notes.append(f"ttnn opened the mesh {mesh}, as the grid {shape}.")


def test_add_and_matmul_on_one_chip_of_several(tested: device.TestedChips, venv: Venv) -> None:
    if max(tested.chips.values()) == 1:
        does_not_apply("each mesh already was one chip")
    _compute_on(venv, (1, 1))
