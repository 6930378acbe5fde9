"""The real ttnn on mock clusters. This shows that the wheel is whole, not that a kernel runs."""

from concurrent.futures import Future

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Findings, does_not_apply
from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.tenstorrent import mock, ttnn_probes
from tt_wheels.tenstorrent.early_probes import Started

pytestmark = pytest.mark.needs("ttnn")
Trials = dict[str, Future[mock.Trial]]


@pytest.fixture
def trials(started: Started) -> Trials:
    return started.trials


def _if_it_ended(trials: Trials, cluster: str) -> mock.Trial:
    if trials[cluster].exception():
        pytest.skip("the mock cluster failed")
    return trials[cluster].result()


@pytest.mark.parametrize("cluster", mock.CLUSTERS)
def test_mock_cluster(trials: Trials, cluster: str) -> None:
    trial = trials[cluster].result()
    expected = mock.CLUSTERS[cluster]
    if (trial.devices, trial.cluster) != (expected.chips, expected.kind):
        pytest.fail(
            f"ttnn saw {trial.devices} devices of type {trial.cluster}, not {expected.chips} of {expected.kind}"
        )
    if trial.values != mock.VALUES:
        pytest.fail("a tensor changed on its way to tile layout and back")


@pytest.mark.parametrize("cluster", mock.CLUSTERS)
def test_mesh_opens(trials: Trials, cluster: str, findings: Findings) -> None:
    trial = _if_it_ended(trials, cluster)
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
def test_operations_find_their_kernels(trials: Trials, cluster: str, venv: Venv, findings: Findings) -> None:
    trial = _if_it_ended(trials, cluster)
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
    answers = started.forked.result().get(ttnn_probes.MESH_FIXTURE)
    if answers is None:
        answers = ttnn_probes.mesh_fixture(venv).run_alone(venv)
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
