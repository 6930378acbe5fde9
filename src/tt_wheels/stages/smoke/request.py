"""What the smoke stage tells the checks."""

from pathlib import Path

from tt_wheels.records import Record

DEFAULT_TIMEOUT = 300.0


class SmokeOptions(Record):
    mesh: str | None = None
    serve: bool = False
    model: str | None = None
    url: str | None = None
    bench: bool = False
    shapes: Path | None = None
    timeout: float = DEFAULT_TIMEOUT
    """The deadline of each step of a probe."""
    up_to: str = "serve"


class Subject(Record):
    path: Path
    imports: list[str] = []
    imports_need: list[str] = []
    exclude: list[str] = []
    """Libraries that its recipe leaves to the host."""
    patches_not_applied: list[str] = []


class SmokeRequest(Record):
    wheels: dict[str, Subject]
    lock: Path | None
    python: Path
    scratch: Path
    logs: Path
    options: SmokeOptions
