"""manifest.json: what a wheelhouse holds, and where each wheel came from."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self, TypeVar

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import AfterValidator, StringConstraints, ValidationError, model_validator
from pydantic_core import from_json, to_json

from tt_wheels.errors import BadInput
from tt_wheels.recipe.model import HardwareName, Recipe
from tt_wheels.records import Record, WheelRecord
from tt_wheels.system.redact import redact_values
from tt_wheels.wheelhouse.lock.files import DEPENDENCIES
from tt_wheels.wheelhouse.upgrade import upgrade_manifest

MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
_DEEPEST = 32
_RESTORE = "Restore it, or move it away."
R = TypeVar("R", bound=Record)


class Skipped(Record):
    name: str
    reason: str
    mend: str


def _check_wheel(wheel: WheelRecord) -> WheelRecord:
    """Parse the values that later steps parse, so that the error for a bad value names the manifest."""
    name, version, _, _ = parse_wheel_filename(wheel.file)
    if (wheel.name, Version(wheel.version)) != (name, version):
        raise ValueError(f"{wheel.name} {wheel.version} is not the name and version of {wheel.file}")
    versions = list(wheel.expects.values())
    if wheel.source and wheel.source.version:
        versions.append(wheel.source.version)
    for text in filter(None, versions):
        Version(text)
    for line in wheel.holds:
        Requirement(line)
    Recipe.model_validate(wheel.recipe)
    return wheel


class Manifest(Record):
    format: Literal[1] = 1
    complete: bool
    """Every recipe of the set has a current wheel."""
    python: Annotated[str, StringConstraints(pattern=r"^3\.\d+$")]
    hardware: HardwareName | None
    wheels: list[Annotated[WheelRecord, AfterValidator(_check_wheel)]]
    missing: list[Skipped] = []
    left_out: list[str] = []
    """The recipes that the user chose to do without."""
    constraints: list[str] = []
    own_checks: list[str] = []
    """The files of the user's own checks, which a later smoke test should have too."""
    files: dict[str, str] = {}
    """The hashes of the other files that were written with the wheels."""
    tools: dict[str, str] = {}
    private_indexes: list[str] = []
    host_needs: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: object) -> object:
        return upgrade_manifest(data)

    @model_validator(mode="after")
    def _stays_inside(self) -> Self:
        for path in map(PurePosixPath, self.hashes):
            if path.is_absolute() or ".." in path.parts or "\0" in str(path):
                raise ValueError(f"{path} is outside the wheelhouse")
        return self

    @property
    def wheel_hashes(self) -> dict[str, str]:
        return {wheel.file: wheel.sha256 for wheel in self.wheels}

    @property
    def hashes(self) -> dict[str, str]:
        return {**self.wheel_hashes, **self.files}

    @property
    def has_dependencies(self) -> bool:
        return any(name.startswith(f"{DEPENDENCIES}/") for name in self.files)

    @property
    def stack_names(self) -> list[str]:
        return [wheel.name for wheel in self.wheels if wheel.is_stack]

    def wheel(self, name: str) -> WheelRecord | None:
        for wheel in self.wheels:
            if wheel.name == name:
                return wheel
        return None

    def text(self) -> str:
        return to_json(redact_values(self.model_dump(mode="json")), indent=1).decode() + "\n"

    def sums(self, manifest_bytes: bytes) -> str:
        hashes = {**self.hashes, MANIFEST: hashlib.sha256(manifest_bytes).hexdigest()}
        return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes))


def _is_too_deep(data: object) -> bool:
    layer = [data]
    for _ in range(_DEEPEST):
        inner: list[object] = []
        for value in layer:
            if isinstance(value, dict):
                inner += value.values()
            elif isinstance(value, list):
                inner += value
        layer = inner
    return bool(layer)


def read_record(kind: type[R], path: Path) -> R:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        data = from_json(text)
    except ValueError as error:
        raise BadInput(f"{path} is damaged: Invalid JSON: {error}", _RESTORE) from None
    if _is_too_deep(data):  # later steps walk it by recursion
        raise BadInput(f"{path} is damaged: it is nested more than {_DEEPEST} deep", _RESTORE)
    try:
        return kind.model_validate_json(text)
    except ValidationError as invalid:
        raise _unreadable(path, invalid) from None


def _unreadable(path: Path, invalid: ValidationError) -> BadInput:
    errors = invalid.errors()
    for error in errors:
        if error["loc"] == ("format",) and isinstance(error["input"], int):
            message = f"{path} has format {error['input']!r}, and this tt-wheels reads 1"
            return BadInput(message, "Upgrade tt-wheels.")
    place = ".".join(map(str, errors[0]["loc"]))
    cause = errors[0]["msg"].removeprefix("Value error, ")
    message = ": ".join(filter(None, [f"{path} is damaged", place, cause]))
    return BadInput(message, _RESTORE)
