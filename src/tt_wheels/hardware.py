"""The one way from the engine to the code that knows a kind of hardware. The recipes choose it by name."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tt_wheels.levels import Level
from tt_wheels.records import Diagnosis, Evidence, LevelResult
from tt_wheels.system.python import Target


@dataclass(frozen=True)
class NextSteps:
    host_needs: Sequence[str] = ()
    remark: str | None = None
    """Leads in to the command, or says why there is none."""
    command: str | None = None
    """For a shell in the activated venv. It puts the wheels to their use."""


class Hardware(Protocol):
    check_folders: list[Path]
    """Folders of test_LEVEL.py files."""
    probe_env: dict[str, str]
    """Variables for every process that imports the wheels."""
    level_to_publish: Level
    """What `publish` requires by default."""

    def describe(self) -> dict[str, object]:
        """This host, for the evidence."""
        return {}

    def is_present(self) -> bool:
        """Whether this host has the hardware, working or not."""
        return False

    def tested(self, settings: Mapping[str, object], *, own_server: bool) -> dict[str, str]:
        """What its checks run with under these settings, for the evidence."""
        return {}

    def outside_inputs(self, settings: Mapping[str, object]) -> dict[str, str]:
        """Return the hashes of the files that the settings name, so that a build sees when one has changed."""
        return {}

    def diagnose(self, wheels: Sequence[Path], root: Path) -> list[Diagnosis]:
        """What the host under `root` has and is missing, for `doctor`."""
        return []

    def needs(self, wheels: Sequence[Path]) -> list[str]:
        """What a user must install beside the wheels."""
        return []

    def next_steps(self, wheels: Sequence[Path], runs: Sequence[Evidence]) -> NextSteps:
        """Return how the report and the page end. `runs` are those of these wheels, the oldest first."""
        return NextSteps()

    def caveat(self, levels: Sequence[LevelResult]) -> str | None:
        """What whoever takes the wheels must be told first."""
        return None

    def containerfile(self, wheels: Sequence[Path], target: Target) -> str | None:
        """An image that runs the wheels, if they can make one."""
        return None


class _AnyHost(Hardware):
    check_folders: list[Path] = []
    probe_env: dict[str, str] = {}
    level_to_publish: Level = "import"


def load(name: str | None) -> Hardware:
    if name is None:
        return _AnyHost()
    found: Hardware = importlib.import_module(f"tt_wheels.{name}.hardware").HARDWARE
    return found
