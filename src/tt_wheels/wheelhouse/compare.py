"""Compare two wheels, or two folders of them."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.records import Record
from tt_wheels.wheel.binaries import is_vendored
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import open_wheel
from tt_wheels.wheelhouse.folder import wheels_by_name


class Summary(Record):
    version: str
    platform: str
    size: int


class Changes(Record):
    added: list[str]
    removed: list[str]
    changed: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


class Difference(Record):
    name: str
    old: Summary | None
    new: Summary | None
    requirements: Changes
    vendored: Changes
    files: Changes


@dataclass
class _Contents:
    """The parts of a wheel that are compared. Each name maps to a text that changes with its contents."""

    summary: Summary | None = None
    requirements: dict[str, str] = field(default_factory=dict)
    vendored: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


def _contents(path: Path | None) -> _Contents:
    contents = _Contents()
    if path is None:
        return contents
    with open_wheel(path) as wheel:
        platforms = sorted({tag.platform for tag in wheel.tags})
        contents.summary = Summary(
            version=str(wheel.version),
            platform=".".join(platforms),
            size=path.stat().st_size,
        )
        metadata = wheel.read(f"{wheel.dist_info}/METADATA")
        contents.requirements = dict.fromkeys(requirements(metadata), "")
        # The version and a library's hash are cut from names, since they differ between any two builds.
        for name, member in wheel.members.items():
            state = f"{member.sha256} {member.executable}"
            if is_vendored(name):
                plain_name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", posixpath.basename(name))
                contents.vendored[plain_name] = state
            else:
                plain_name = re.sub(r"^[^/]+(\.dist-info|\.data)/", r"*\1/", name)
                contents.files[plain_name] = state
    return contents


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> Changes:
    return Changes(
        added=sorted(new.keys() - old.keys()),
        removed=sorted(old.keys() - new.keys()),
        changed=sorted(name for name in old.keys() & new.keys() if old[name] != new[name]),
    )


def compare(name: str, old: Path | None, new: Path | None) -> Difference:
    before = _contents(old)
    after = _contents(new)
    return Difference(
        name=name,
        old=before.summary,
        new=after.summary,
        requirements=_changes(before.requirements, after.requirements),
        vendored=_changes(before.vendored, after.vendored),
        files=_changes(before.files, after.files),
    )


def diff(old: Path, new: Path) -> list[Difference]:
    before = wheels_by_name(old)
    after = wheels_by_name(new)
    if old.is_file() and new.is_file():
        (name,) = after
        return [compare(name, old, new)]
    names = sorted(before.keys() | after.keys())
    return [compare(name, before.get(name), after.get(name)) for name in names]
