"""The records that pass between tt-wheels and the checks, which run in a process of their own."""

from pathlib import Path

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


class CheckReport(Record):
    """A check's result, written once it has run and been torn down."""

    level: Level
    seconds: float
    check: Check
    notes: list[str] = []
    warnings: list[str] = []
    bench: list[BenchRow] = []
    host: dict[str, str] = {}
    tested: dict[str, str] = {}
    try_again: bool = False
    """The result can change while the wheels and options stay the same."""
