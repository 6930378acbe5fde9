"""The one way from the engine to the code that knows a kind of hardware. Recipes choose it by name."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tt_wheels.records import Diagnosis


class Hardware(Protocol):
    checks: Path
    """A folder of test_LEVEL.py files."""
    probe_env: dict[str, str]
    """Variables for every process that imports the wheels."""

    def describe(self) -> dict[str, object]:
        """This host, for the evidence."""

    def diagnose(self, wheels: Sequence[Path], root: Path) -> list[Diagnosis]:
        """What the host under `root` has and is missing, for `doctor`."""

    def needs(self, wheels: Sequence[Path]) -> list[str]:
        """What a user must install beside the wheels."""

    def containerfile(self, wheels: Sequence[Path]) -> str | None:
        """An image that runs the wheels, if they can make one."""


def load(name: str) -> Hardware:
    found: Hardware = importlib.import_module(f"tt_wheels.{name}.hardware").HARDWARE
    return found
