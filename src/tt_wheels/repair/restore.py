"""Copy a checkout's files into a wheel: those of an overlay, and run-time sources that its packaging left out."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tt_wheels.recipe.model import NamedSources
from tt_wheels.records import OverlaidFile, RestoredFile
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.named_sources import Tracer, named_paths

Reader = Callable[[str], bytes | None]
"""Returns a file of the checkout, or None if it is no regular file there."""


def folder_reader(tree: Path) -> Reader:
    def read(name: str) -> bytes | None:
        file = tree / name
        if file.is_file() and file.resolve().is_relative_to(tree.resolve()):  # a link may lead to any file
            return file.read_bytes()
        return None

    return read


def put_files(wheel: Wheel, origins: Mapping[str, str], read: Reader) -> list[OverlaidFile]:
    """Make each member equal to the checkout's file that `origins` gives for it, and return those that changed."""
    changed = []
    for member, origin in sorted(origins.items()):
        content = read(origin)
        before = wheel.members.get(member)
        if content is None and before:
            del wheel.members[member]
            changed.append(OverlaidFile(member=member, origin=origin, change="deleted"))
        elif content is not None and (not before or before.sha256 != hashlib.sha256(content).hexdigest()):
            wheel.put(member, content)
            changed.append(OverlaidFile(member=member, origin=origin, change="changed" if before else "added"))
    return changed


def named_sources(wheel: Wheel, rules: NamedSources) -> dict[str, str]:
    return named_paths(Binaries(wheel), rules.pattern)


def has_gaps(wheel: Wheel, rules: NamedSources, named: dict[str, str]) -> bool:
    return bool(Tracer(wheel, named, root=rules.root, generated=rules.generated, checkout=[]).gaps())


def restore_sources(
    wheel: Wheel, rules: NamedSources, named: dict[str, str], checkout: Sequence[str], read: Reader
) -> list[RestoredFile]:
    """Copy in the missing files that `checkout` lists, and the files that those include."""
    tracer = Tracer(wheel, named, root=rules.root, generated=rules.generated, checkout=checkout)
    restored = []
    gaps = tracer.gaps()
    while gaps:
        added = []
        for gap in gaps:
            missing = {member: origin for member, origin in gap.fillers.items() if member not in wheel.members}
            for file in put_files(wheel, missing, read):
                added.append(file.member)
                restored.append(RestoredFile(member=file.member, origin=file.origin, needed_by=gap.needed_by))
        gaps = tracer.gaps_behind(added)
    return sorted(restored, key=lambda file: file.member)
