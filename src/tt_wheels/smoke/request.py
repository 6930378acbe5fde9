"""The records that pass between tt-wheels and the checks, which run in a process of their own."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from tt_wheels.errors import MissingOnHost
from tt_wheels.levels import Level
from tt_wheels.records import BenchRow, Check, Record
from tt_wheels.smoke_options import SmokeOptions

API_KEY_VARIABLE = "TT_WHEELS_API_KEY"
REQUEST_VARIABLE = "TT_WHEELS_SMOKE_REQUEST"
"""Holds the request as JSON. A file would keep the password of a URL on disk."""


class TryAgain(MissingOnHost):
    """A check lacks something that it downloads or finds on the host. A build never reuses such a result."""


class WheelUnderTest(Record):
    path: Path
    """The wheel's file or, under --venv, its installed package."""
    imports: list[str] = []
    imports_need: list[str] = []
    exclude: list[str] = []
    """Libraries that its recipe leaves to the host."""
    patches_not_applied: list[str] = []
    commit: str | None = None


class SetRequest(Record):
    """A set to install."""

    wheels: dict[str, WheelUnderTest]
    lock: Path | None
    python: Path
    existing: Path | None = None
    """An environment to use as it is, in place of a fresh venv."""
    scratch: Path
    logs: Path
    env: dict[str, str] = {}
    """Variables that the hardware wants for every probe."""

    @property
    def paths(self) -> list[Path]:
        return [wheel.path for wheel in self.wheels.values()]

    @property
    def damaged_file(self) -> Path:
        return self.scratch / "damaged.txt"


class SmokeRequest(SetRequest):
    options: SmokeOptions
    proven_by_us: list[Level] = []
    """The levels for which tt-wheels has checks. A user's check cannot prove these."""
    linked_folders: dict[str, list[str]] = {}
    """The identities of each of the user's folders of checks, by the name that pytest knows it under."""

    def runs(self, level: Level) -> bool:
        """Tell whether the wheels are to be tested at this level."""
        return self.options.asks_for(level) and not self.options.url

    @property
    def collected_file(self) -> Path:
        return self.scratch / "collected.json"

    @property
    def outcomes_file(self) -> Path:
        return self.scratch / "outcomes.jsonl"


class Collected(Record):
    """The checks that pytest found, written before any check runs."""

    checks: list[tuple[Level, Check]]
    """Each check that must report, with its level, in the order in which they run."""
    warnings: list[str]
    not_asked_for: list[Level]
    """The levels that have a check for these wheels which runs only on request."""


@dataclass
class Findings:
    """A check's notes, warnings and figures, which are reported whether it passes or fails."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    bench: list[BenchRow] = field(default_factory=list)
    host: dict[str, str] = field(default_factory=dict)
    """Facts for the evidence's description of the host."""
    tested: dict[str, str] = field(default_factory=dict)
    """Facts for the evidence's description of what was tested."""
    try_again: bool = False
    """The check read something that can change unnoticed, so a build must not reuse its result."""


class CheckReport(Record):
    """A check's result, written once it has run and been torn down."""

    level: Level
    seconds: float
    check: Check
    found: Findings = Field(default_factory=Findings)
