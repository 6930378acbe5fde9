"""The real ttnn on mock clusters. This shows that the wheel is whole, not that a kernel runs."""

from typing import Any

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Started, does_not_apply
from tt_wheels.smoke.request import Findings, SmokeRequest
from tt_wheels.tenstorrent import mock

pytestmark = pytest.mark.needs("ttnn")


@pytest.fixture
def trial(venv: Venv, started: Started, cluster: str) -> Any:
    """The results on a mock. If there are none, `test_mock_cluster` says why."""
    future = started(mock.try_cluster, venv, cluster)
    if future.exception():
        pytest.skip("the mock cluster failed")
    return future.result()


@pytest.mark.parametrize("cluster", mock.CLUSTERS)
def test_mock_cluster(venv: Venv, started: Started, cluster: str) -> None:
    trial = started(mock.try_cluster, venv, cluster).result()
    expected = mock.CLUSTERS[cluster]
    if (trial.devices, trial.cluster) != (expected.chips, expected.kind):
        pytest.fail(
            f"ttnn saw {trial.devices} devices of type {trial.cluster}, not {expected.chips} of {expected.kind}"
        )
    if trial.values != mock.VALUES:
        pytest.fail("a tensor changed on its way to tile layout and back")


@pytest.mark.parametrize("cluster", mock.CLUSTERS)
def test_mesh_opens(trial: mock.Trial, cluster: str, findings: Findings) -> None:
    chips = mock.CLUSTERS[cluster].chips
    if trial.opened != chips:
        pytest.fail(f"the mesh opened with {trial.opened} devices, not {chips}")
    if trial.slow_dispatch:
        findings.warnings.append("this ttnn opens a mock only in slow dispatch mode, without its dispatch kernels")


def _compile_with_a_real_sfpi(venv: Venv, cluster: str, findings: Findings) -> None:
    """Compile the operations' kernels. A limit of the mock may stop that, so a failure is only a warning."""
    folder = mock.real_sfpi(venv)
    if not folder:
        return
    compiler = f"the SFPI in {folder}"
    if folder.is_relative_to(venv.root_of("ttnn")):
        compiler = "the SFPI in the venv"
    mesh = mock.CLUSTERS[cluster].mesh
    problem = mock.compile_problem(venv, cluster, folder)
    if problem:
        findings.warnings.append(f"{compiler} did not compile the kernels for {mesh}: {problem}")
    else:
        findings.notes.append(f"{compiler} compiled the operations' kernels for {mesh}; none ran")


@pytest.mark.parametrize("cluster", mock.CLUSTERS)
def test_operations_find_their_kernels(trial: mock.Trial, cluster: str, venv: Venv, findings: Findings) -> None:
    missing = []
    refused = []
    for operation, error in trial.errors.items():
        if not error:
            continue
        kernel = mock.missing_kernel(error)
        if kernel:
            missing.append(f"{operation} needs the kernel {kernel}, which is not in the ttnn wheel")
        else:
            refused.append(f"{operation} raises {mock.error_summary(error)}")
    if missing:
        pytest.fail("\n".join(missing))
    if len(refused) == len(trial.errors):
        pytest.skip("; ".join(refused))
    if refused:  # the mock's own limits, or a new signature, would look the same
        findings.warnings.append(f"on the {mock.CLUSTERS[cluster].mesh} mock, {'; '.join(refused)}")
    elif cluster in mock.ONE_OF_EACH_CHIP and not trial.slow_dispatch:  # slow dispatch compiles nothing
        _compile_with_a_real_sfpi(venv, cluster, findings)


@pytest.mark.needs("tt-sfpi")
def test_tt_sfpi_compiles_and_links(venv: Venv) -> None:
    mock.check_own_sfpi(venv)


@pytest.mark.needs("tt-metal-models")
def test_P150_asks_for_one_chip_of_four(venv: Venv, smoke: SmokeRequest, started: Started) -> None:
    wheel = smoke.wheels["tt-metal-models"]
    if any("mesh-device" in name for name in wheel.patches_not_applied):
        does_not_apply("the optional MESH_DEVICE patch was not applied")
    answers = started(mock.ask_for_one_chip_of_four, venv).result()
    if not answers:
        does_not_apply("the models tree has no fixture device_params")
    for module, answer in answers.items():
        if answer["mesh"] not in ([1, 1], 1) or answer["fabric"]:
            pytest.fail(
                f"in {module}, MESH_DEVICE=P150 asks for the mesh {answer['mesh']} "
                f"and the fabric {answer['fabric']}, not one chip and none"
            )


@pytest.mark.last
def test_site_packages_is_still_untouched(venv: Venv) -> None:
    venv.check_untouched("opening a mesh")
