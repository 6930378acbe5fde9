"""Apply a recipe's edits to a wheel's requirements, and give a changed wheel its own version."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import Failed
from tt_wheels.host.files import digest_of
from tt_wheels.recipe.model import Edit, Recipe, in_range
from tt_wheels.records import EditResult, SourceRecord
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel


def _is_needless(upstream: Requirement, ours: Requirement) -> bool:
    """An edit that only lowers a floor is needless once upstream allows that floor."""
    if upstream.specifier == ours.specifier:
        return True
    if len(ours.specifier) != 1:
        return False
    (bound,) = ours.specifier
    return bound.operator == ">=" and upstream.specifier.contains(bound.version)


def _apply(edit: Edit, lines: list[str]) -> list[EditResult]:
    """Change the lines in place."""
    ours = Requirement(edit.require)
    results = []
    for number, line in enumerate(lines):
        theirs = Requirement(line)
        is_same_package = canonicalize_name(theirs.name) == canonicalize_name(ours.name)
        if not is_same_package or _is_needless(theirs, ours):
            continue
        theirs.specifier = ours.specifier
        lines[number] = str(theirs)
        results.append(EditResult(before=line, after=str(theirs), why=edit.why, status="applied"))
    if not results:
        return [EditResult(before=None, after=edit.require, why=edit.why, status="needless")]
    return results


def edit_requirements(lines: Sequence[str], recipe: Recipe, version: str | None) -> tuple[list[str], list[EditResult]]:
    """Apply the recipe's `edit` and `requires`."""
    edited = list(lines)
    results = []
    for edit in recipe.edit:
        if in_range(version, edit.versions):
            results += _apply(edit, edited)
    for line in recipe.requires:
        if Requirement(line) not in map(Requirement, edited):
            edited.append(line)
            results.append(EditResult(before=None, after=line, why="The recipe requires it.", status="applied"))
    return edited, results


def edit_wheel(wheel: Wheel, recipe: Recipe) -> list[EditResult]:
    if not recipe.edit and not recipe.requires:
        return []
    lines = metadata.requirements(wheel.read(f"{wheel.dist_info}/METADATA"))
    edited, results = edit_requirements(lines, recipe, wheel.version.public)
    metadata.set_requirements(wheel, edited)
    return results


def stamp(wheel: Wheel, label: str, source: SourceRecord | None) -> None:
    """Other contents get another version, or pip keeps the old code as "already installed"."""
    parts = [label]
    if source:
        _check_version(wheel, source)
        if source.guessed:
            parts.append("guessed")
        if source.commit:
            parts.append(f"g{source.commit[:7]}")
        if source.dirty:
            parts.append("dirty")
    contents = {name: [member.sha256, member.executable] for name, member in wheel.members.items()}
    # The letter keeps a digest of digits from being read as a number.
    parts.append(f"h{digest_of(contents)[:8]}")
    local = ".".join(filter(None, parts))
    metadata.set_version(wheel, Version(f"{wheel.version.public}+{local}"))


def _check_version(wheel: Wheel, source: SourceRecord) -> None:
    guessed = wheel.version.is_devrelease and wheel.version.release[:2] in ((0, 0), (0, 1))
    if guessed and source.version != wheel.version.public:
        raise Failed(
            f"{wheel.filename} has the version that a clone without tags makes up",
            "Fetch the tags, or give the source a `version` in its recipe.",
        )
