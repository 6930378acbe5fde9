"""Apply a recipe's edits to a wheel's requirements, and give a changed wheel its own version."""

import re
from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import Failed
from tt_wheels.recipe.model import Edit, Recipe, in_range, nearest
from tt_wheels.records import EditResult, SourceFacts
from tt_wheels.system.files import digest_of
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel

_FROM_GIT = re.compile(r"g[0-9a-f]{7,}|d\d{8}|dirty")  # as setuptools-scm adds them; ours follow
_YOUNG_TAG = re.compile(r"(?<![\d.])0\.[01](?!\d)")


def _package(line: str) -> str:
    return canonicalize_name(Requirement(line).name)


def _is_needless(edit: Edit, theirs: Requirement) -> bool:
    ours = Requirement(edit.require)
    if edit.only_lower:
        (floor,) = ours.specifier
        return theirs.specifier.contains(floor.version)
    return (theirs.specifier, theirs.url) == (ours.specifier, ours.url)


def _apply(edit: Edit, lines: list[str]) -> list[EditResult]:
    """Apply one edit to `lines` in place, and return a result for each requirement that it matches."""
    ours = Requirement(edit.require)
    matching = [number for number, line in enumerate(lines) if _package(line) == _package(edit.require)]
    if not matching:
        return [EditResult(before=None, after=edit.require, why=edit.why, status="unmatched")]
    results = []
    for number in matching:
        theirs = Requirement(lines[number])
        if _is_needless(edit, theirs):
            continue
        theirs.specifier = ours.specifier
        theirs.url = ours.url
        results.append(EditResult(before=lines[number], after=str(theirs), why=edit.why, status="applied"))
        lines[number] = str(theirs)
    if not results:
        return [EditResult(before=None, after=edit.require, why=edit.why, status="needless")]
    return results


def unmatched_edits(results: Sequence[EditResult], lines: Sequence[str]) -> list[str]:
    """Return a warning for each edit that matches none of `lines`, the wheel's requirements."""
    warnings = []
    for result in results:
        if result.status != "unmatched":
            continue
        package = _package(result.after)
        warning = f"the edit to {result.after} has no effect, as the wheel does not require {package}"
        if lines:
            warning += f"; the nearest is `{nearest(package, map(_package, lines))}`"
        warnings.append(f"{warning}. `requires` adds a requirement")
    return warnings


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
    version = None if recipe.stack else wheel.version.public
    try:
        edited, results = edit_requirements(lines, recipe, version)
    except InvalidRequirement as error:
        raise Failed(f"{wheel.filename} has a requirement that is not valid: {error}", "Fix it with a patch.") from None
    metadata.set_requirements(wheel, edited)
    return results


def require_exactly(wheel: Wheel, name: str, version: str, why: str) -> EditResult:
    pin = f"{name}=={version}"
    replaced = None
    lines = []
    for line in metadata.requirements(wheel.read(f"{wheel.dist_info}/METADATA")):
        requirement = Requirement(line)
        if _package(line) == name and not requirement.extras and not requirement.marker:
            replaced = line
        else:
            lines.append(line)
    metadata.set_requirements(wheel, [*lines, pin])
    return EditResult(before=replaced, after=pin, why=why, status="applied")


def set_local_version(wheel: Wheel, label: str, facts: SourceFacts | None) -> None:
    """Give the wheel a local version with a hash of its contents, or pip would keep old code as "already installed"."""
    own = [part for part in (wheel.version.local or "").split(".") if not _FROM_GIT.fullmatch(part)]
    parts = [*own, *label.split(".")]
    if facts:
        _check_version(wheel, facts)
        source = facts.source
        if source.guessed:
            parts.append("guessed")
        if source.commit:
            parts.append(f"g{source.commit[:7]}")
        if source.dirty:
            parts.append("dirty")
    contents = {name: [member.sha256, member.executable] for name, member in wheel.members.items()}
    # The letter keeps a digest of digits from being read as a number.
    parts.append(f"h{digest_of(contents)[:8]}")
    local = ".".join(dict.fromkeys(filter(None, parts)))
    metadata.set_version(wheel, Version(f"{wheel.version.public}+{local}"))


def _is_made_up(version: Version, facts: SourceFacts) -> bool:
    """Tell whether this is the version that setuptools-scm and its kin give a clone with no tag, such as 0.1.dev5."""
    if not version.is_devrelease or version.release[:2] not in ((0, 0), (0, 1)):
        return False
    if not facts.source.commit or facts.source.version == version.public:
        return False
    if _YOUNG_TAG.search(facts.tree.git.get("tag", "")):
        return False
    is_written_by_hand = len(version.release) > 2 and version.post is None and not version.local
    return not is_written_by_hand


def _check_version(wheel: Wheel, facts: SourceFacts) -> None:
    if _is_made_up(wheel.version, facts):
        raise Failed(
            f"{wheel.filename} has the version that a clone without tags makes up",
            "Fetch the tags, or give the source a `version` in its recipe.",
        )
