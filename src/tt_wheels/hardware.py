"""The interface between the engine and the code for one kind of hardware, which the recipes choose by name."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.records import Diagnosis, Evidence, LevelResult
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.python import Target


@dataclass(frozen=True)
class NextSteps:
    host_needs: Sequence[str] = ()
    remark: str | None = None
    """Introduces the command, or says why there is no command."""
    command: str | None = None
    """A shell command that uses the wheels, to be run in the activated venv."""


class Hardware:
    """The answers for a set that needs no hardware."""

    check_folders: list[Path] = []
    """Folders of test_LEVEL.py files."""
    probe_env: dict[str, str] = {}
    """Variables for every process that imports the wheels."""

    def describe(self) -> dict[str, object]:
        """Return this host's facts, for the evidence."""
        return {}

    def is_present(self) -> bool:
        """Tell whether this host has the hardware, working or not."""
        return False

    def tested(self, options: SmokeOptions) -> dict[str, str]:
        """Return the options that the checks run with, for the evidence."""
        return {}

    def outside_inputs(self, options: SmokeOptions) -> dict[str, str]:
        """Return the hashes of the files that the options name, so that a build sees when one has changed."""
        return {}

    def diagnose(self, wheels: Sequence[Path], root: Path) -> list[Diagnosis]:
        """Return `doctor`'s rows for the host whose files are under `root`."""
        return []

    def needs(self, wheels: Sequence[Path]) -> list[str]:
        """Return the software that a user must install beside the wheels."""
        return []

    def next_steps(self, wheels: Sequence[Path], runs: Sequence[Evidence]) -> NextSteps:
        """Return how the report and the page end. `runs` are those of these wheels, the oldest first."""
        return NextSteps()

    def caveat(self, levels: Sequence[LevelResult]) -> str | None:
        """Return the warning at the top of the published page."""
        return None

    def containerfile(self, wheels: Sequence[Path], target: Target) -> str | None:
        """Return a Containerfile that serves from the wheels, if the set can serve."""
        return None


def load(name: str | None) -> Hardware:
    if name is None:
        return Hardware()
    found: Hardware = importlib.import_module(f"tt_wheels.{name}.hardware").HARDWARE
    return found
