"""Compare two wheels, or two folders of them."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from tt_wheels.records import Record
from tt_wheels.release.wheelhouse import wheels_by_name
from tt_wheels.wheel.binaries import is_vendored
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import open_wheel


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


def _look(path: Path | None) -> tuple[Summary | None, list[dict[str, str]]]:
    """A wheel's summary, and its requirements, vendored libraries and files."""
    if path is None:
        return None, [{}, {}, {}]
    with open_wheel(path) as wheel:
        platform = ".".join(sorted({tag.platform for tag in wheel.tags}))
        needs = dict.fromkeys(requirements(wheel.read(f"{wheel.dist_info}/METADATA")), "")
        # Names lose what differs between any two versions: the version itself, and a vendored library's hash.
        files = {
            re.sub(r"^[^/]+(\.dist-info|\.data)/", r"*\1/", name): f"{member.sha256} {member.executable}"
            for name, member in wheel.members.items()
        }
        vendored = {
            re.sub(r"-[0-9a-f]{8}(?=\.)", "", posixpath.basename(name)): files.pop(name)
            for name in list(files)
            if is_vendored(name)
        }
        return Summary(version=str(wheel.version), platform=platform, size=path.stat().st_size), [
            needs,
            vendored,
            files,
        ]


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> Changes:
    changed = [name for name in old if new.get(name, old[name]) != old[name]]
    return Changes(added=sorted(new.keys() - old), removed=sorted(old.keys() - new), changed=sorted(changed))


def compare(name: str, old: Path | None, new: Path | None) -> Difference:
    (before, old_parts), (after, new_parts) = _look(old), _look(new)
    needs, vendored, files = map(_changes, old_parts, new_parts)
    return Difference(name=name, old=before, new=after, requirements=needs, vendored=vendored, files=files)


def diff(old: Path, new: Path) -> list[Difference]:
    before, after = wheels_by_name(old), wheels_by_name(new)
    if old.is_file() and new.is_file():
        return [compare(next(iter(after)), old, new)]
    return [compare(name, before.get(name), after.get(name)) for name in sorted({*before, *after})]
