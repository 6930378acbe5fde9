"""Apply a recipe's edits to a wheel's requirements, and give a changed wheel a version of its own."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import Failed
from tt_wheels.host.files import digest_of
from tt_wheels.recipe.model import Edit, in_range
from tt_wheels.records import EditResult, Fetched
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel


def _is_needless(upstream: Requirement, ours: Requirement) -> bool:
    """An edit that only lowers a floor is needless once upstream allows that floor."""
    if upstream.specifier == ours.specifier:
        return True
    return [bound.operator for bound in ours.specifier] == [">="] and all(
        upstream.specifier.contains(bound.version) for bound in ours.specifier
    )


def edit_requirements(
    lines: Sequence[str], edits: Sequence[Edit], version: str | None
) -> tuple[list[str], list[EditResult]]:
    edited, results = list(lines), []
    for edit in edits:
        if not in_range(version, edit.versions):
            continue
        ours, applied = Requirement(edit.require), []
        for number, line in enumerate(edited):
            theirs = Requirement(line)
            if canonicalize_name(theirs.name) == canonicalize_name(ours.name) and not _is_needless(theirs, ours):
                theirs.specifier = ours.specifier
                edited[number] = str(theirs)
                applied.append(EditResult(before=line, after=str(theirs), why=edit.why, status="applied"))
        results += applied or [EditResult(before=None, after=edit.require, why=edit.why, status="needless")]
    return edited, results


def edit_wheel(wheel: Wheel, edits: Sequence[Edit]) -> list[EditResult]:
    if not edits:
        return []
    lines = metadata.requirements(wheel.read(f"{wheel.dist_info}/METADATA"))
    edited, results = edit_requirements(lines, edits, wheel.version.public)
    metadata.set_requirements(wheel, edited)
    return results


def stamp(wheel: Wheel, label: str, source: Fetched | None) -> None:
    """Other contents get another version; with the same one, pip keeps the old code as "already installed"."""
    parts = [label]
    if source:
        _check_version(wheel, source)
        parts += [f"g{source.commit[:7]}" if source.commit else "", "dirty" if source.dirty else ""]
    contents = {name: [member.sha256, member.executable] for name, member in wheel.members.items()}
    # The letter keeps a digest of digits from being read as a number.
    local = ".".join(filter(None, [*parts, f"h{digest_of(contents)[:8]}"]))
    metadata.set_version(wheel, Version(f"{wheel.version.public}+{local}"))


def _check_version(wheel: Wheel, source: Fetched) -> None:
    guessed = wheel.version.is_devrelease and wheel.version.release[:2] in ((0, 0), (0, 1))
    if guessed and source.version != wheel.version.public:
        raise Failed(
            f"{wheel.filename} has the version that a clone without tags makes up",
            "Fetch the tags, or give the source a `version` in its recipe.",
        )
