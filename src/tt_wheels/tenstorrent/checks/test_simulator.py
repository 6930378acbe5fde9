"""Real kernels compute what the CPU computes, on Tenstorrent's simulator. It is not a card."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from tt_wheels.smoke.environment.kept import kept_folder
from tt_wheels.smoke.environment.venv import Venv, fingerprints
from tt_wheels.smoke.fixtures import does_not_apply, show_progress
from tt_wheels.smoke.request import Findings
from tt_wheels.tenstorrent.environment import Chips
from tt_wheels.tenstorrent.meshes import chip_count
from tt_wheels.tenstorrent.serving import small_model
from tt_wheels.tenstorrent.serving.defaults import SERVING_SET
from tt_wheels.tenstorrent.simulator import operations, serving, session

pytestmark = [pytest.mark.needs("ttnn"), pytest.mark.on_request("simulate")]
_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def _showing_progress(kernels: Path) -> Iterator[None]:
    """Count the compiled kernels in the background, since ttnn says nothing while it compiles."""
    has_ended = threading.Event()

    def count() -> int:
        return len({program.parents[1] for program in kernels.glob("**/kernels/**/*.elf")})

    def watch(before: int) -> None:
        shown = before
        while not has_ended.wait(_SECONDS_BETWEEN_LINES):
            with contextlib.suppress(OSError):  # ttnn renames files as it goes
                now = count()
                if now > shown:
                    show_progress(f"compiling kernels: {now - before} so far")
                    shown = now

    threading.Thread(target=watch, args=[count()], daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


@pytest.fixture(scope="module")
def simulator(venv: Venv) -> Iterator[Chips]:
    """Another smoke test that uses these kernels waits until the level ends."""
    with kept_folder("simulator-kernels", [session.kernel_tools(venv), fingerprints(venv, ["tt-sfpi"])]) as folder:
        chips = session.chips(venv, venv.request.options, folder, show_progress)
        with _showing_progress(Path(chips.env["TT_METAL_CACHE"])):
            yield chips


def test_operations_match_the_CPU(venv: Venv, simulator: Chips, findings: Findings) -> None:
    findings.host["simulator"] = simulator.description.partition("speed: ")[2]
    findings.notes.append(f"On {simulator.description}.")
    findings.notes.append(operations.check(venv, simulator.env))


@pytest.mark.on_request("mesh")
def test_each_chip_and_a_collective_match_the_CPU(venv: Venv, simulator: Chips, findings: Findings) -> None:
    count = chip_count(simulator.env["MESH_DEVICE"])
    if count == 1:
        does_not_apply("the mesh has one chip")
    findings.notes.append(operations.check_together(venv, simulator.env, count))


def test_answers_match_the_CPU(
    venv: Venv, simulator: Chips, model_for: small_model.ModelFor, findings: Findings
) -> None:
    missing = set(SERVING_SET) - venv.request.wheels.keys()
    if missing:
        does_not_apply(f"the set has no {', '.join(sorted(missing))}")
    model = model_for(simulator.env["MESH_DEVICE"], for_simulator=True)
    serving.check(venv, simulator.env, model, findings, [Path(simulator.env["TT_METAL_CACHE"])])
