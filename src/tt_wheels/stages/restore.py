"""Copy into a wheel the run-time sources that its libraries name, and that its packaging left in the checkout."""

from collections.abc import Sequence
from pathlib import Path

from tt_wheels.recipe.model import NamedSources
from tt_wheels.records import RestoredFile
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.named_sources import Tracer, named_paths


def _is_file_of(tree: Path, name: str) -> bool:
    """A repository's link may lead to any file of this host."""
    file = tree / name
    return file.is_file() and file.resolve().is_relative_to(tree.resolve())


def restore_sources(wheel: Wheel, rules: NamedSources, tree: Path, checkout: Sequence[str]) -> list[RestoredFile]:
    """`checkout` lists the source's files in `tree`. What a copied file includes is copied too."""
    named = named_paths(Binaries(wheel), rules.pattern)
    tracer = Tracer(wheel, named, root=rules.root, generated=rules.generated, checkout=checkout)
    restored = []
    gaps = tracer.gaps()
    while gaps:
        added = []
        for gap in gaps:
            for member, origin in gap.fillers.items():
                if member in wheel.members or not _is_file_of(tree, origin):
                    continue
                wheel.put(member, (tree / origin).read_bytes())
                added.append(member)
                restored.append(RestoredFile(member=member, origin=origin, needed_by=gap.needed_by))
        gaps = tracer.gaps_behind(added)
    return sorted(restored, key=lambda file: file.member)
