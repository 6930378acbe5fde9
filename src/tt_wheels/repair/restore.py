"""Copy into a wheel the run-time sources that its libraries name, but that its packaging left out."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tt_wheels.recipe.model import NamedSources
from tt_wheels.records import RestoredFile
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
            for member, origin in gap.fillers.items():
                content = None if member in wheel.members else read(origin)
                if content is None:
                    continue
                wheel.put(member, content)
                added.append(member)
                restored.append(RestoredFile(member=member, origin=origin, needed_by=gap.needed_by))
        gaps = tracer.gaps_behind(added)
    return sorted(restored, key=lambda file: file.member)
