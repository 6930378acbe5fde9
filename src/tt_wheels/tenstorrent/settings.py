"""The options of `smoke` that only these checks read."""

from pathlib import Path

from tt_wheels.records import Record
from tt_wheels.smoke.request import SmokeRequest


class Settings(Record):
    mesh: str | None = None
    serve: bool = False
    model: str | None = None
    serve_arguments: list[str] = []
    bench: bool = False
    shapes: Path | None = None


def settings_of(smoke: SmokeRequest) -> Settings:
    return Settings.model_validate(smoke.options.settings)
