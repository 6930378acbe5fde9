"""Catch a set whose parts do not fit, before any is built."""

import re
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import Failed
from tt_wheels.host.process import Process, Runner
from tt_wheels.host.python import target_python
from tt_wheels.host.uv import resolve
from tt_wheels.recipe.model import Edit, Recipe
from tt_wheels.wheel.metadata import new_wheel

_MOST_TRIES = 12


@dataclass(frozen=True)
class Part:
    """A wheel of the set, built or not."""

    name: str
    source_name: str
    version: str | None
    exact: bool
    requirements: list[str]
    holds: list[str]
    expects: dict[str, str]


def mismatches(parts: Sequence[Part]) -> tuple[list[str], list[str]]:
    """Versions that are known to clash, and those that only may, as one side is between two releases."""
    by_name = {part.name: part for part in parts}
    certain: list[str] = []
    doubtful: list[str] = []
    for part in parts:
        for name, expected in part.expects.items():
            other = by_name.get(name)
            if not (other and other.version and expected) or Version(other.version).public == Version(expected).public:
                continue
            text = f"{part.name} expects {name} {expected}, and the set has {name} {other.version}"
            if other.source_name == part.source_name:
                mend = f"move both with --pin {part.source_name}={other.version}"
                is_certain = other.exact and part.exact
            else:
                mend = f"pass --pin {name}={expected}, or pin a {part.name} that is made for {other.version}"
                is_certain = other.exact
            (certain if is_certain else doubtful).append(f"{text}: {mend}")
    return certain, doubtful


def ties(part: Part, recipe: Recipe, parts: Sequence[Part]) -> list[Edit]:
    """Make a release require its own release of a wheel that must equal it, unless the set has another."""
    if not (part.exact and part.version) or Version(part.version).is_prerelease:
        return []
    required = {canonicalize_name(Requirement(line).name) for line in part.requirements}
    versions = {other.name: other.version for other in parts}
    edits = []
    for expect in recipe.expects:
        if expect.file or expect.recipe not in required:
            continue
        if versions.get(expect.recipe, part.version) == part.version:
            why = f"Both come from one release of {part.source_name}."
            edits.append(Edit(require=f"{expect.recipe}=={part.version}", why=why))
    return edits


def refuse_broken_ties(kept: Sequence[Part], parts: Sequence[Part]) -> None:
    """A wheel that is not built again keeps the version that it requires."""
    versions = {part.name: part.version for part in parts}
    for part in kept:
        for name, expected in part.expects.items():
            version = versions.get(name)
            if version and version != expected and f"{name}=={expected}" in part.requirements:
                raise Failed(
                    f"the wheelhouse's {part.name} requires {name}=={expected}, and the set has {name} {version}",
                    f"Name {part.name} too, so that it is built again without that bound.",
                )


def _resolve(runner: Runner, parts: Sequence[Part]) -> Process:
    """Resolve empty wheels that have the real names and requirements, so that uv names the real sides."""
    unversioned = {part.name for part in parts if not part.version}
    with tempfile.TemporaryDirectory() as folder:
        lines = [hold for part in parts for hold in part.holds]
        for part in parts:
            requirements = [r for r in part.requirements if canonicalize_name(Requirement(r).name) not in unversioned]
            with new_wheel(part.name, part.version or "0", "", requirements) as wheel:
                lines.append(f"./{wheel.save(Path(folder)).name}")
        return resolve(runner, target_python().executable, lines, cwd=Path(folder))


def _mending_edit(runner: Runner, parts: Sequence[Part], complaint: str) -> str:
    """Find one requirement whose bounds, once lifted, let the rest resolve. Floors go first: caps guard an ABI."""
    blamed = set(re.findall(r"[a-z0-9][\w.-]*[a-z0-9]", complaint))
    suspects = [
        (part, line, requirement)
        for part in parts
        for line in part.requirements
        if (requirement := Requirement(line)).specifier and canonicalize_name(requirement.name) in blamed
    ]
    suspects.sort(key=lambda suspect: any(bound.operator not in (">=", ">") for bound in suspect[2].specifier))
    for part, line, requirement in suspects[:_MOST_TRIES]:
        loosened = replace(part, requirements=[requirement.name if r == line else r for r in part.requirements])
        process = _resolve(runner, [loosened if other is part else other for other in parts])
        versions = {p["name"]: p["version"] for p in tomllib.loads(process.stdout)["packages"]} if process.ok else {}
        if found := versions.get(canonicalize_name(requirement.name)):
            return (
                f"If {part.name} works with {requirement.name} {found}, put this in a --recipes folder:\n"
                f'  [[recipe.{part.name}.edit]]\n  require = "{requirement.name}>={found}"\n  why = "..."'
            )
    return "No edit of one requirement mends it; move one side with --pin."


def check_requirements(runner: Runner, parts: Sequence[Part]) -> None:
    process = _resolve(runner, parts)
    if process.ok:
        return
    if "No solution found" not in process.output:
        raise process.failure("Check uv's or pip's index settings.")
    error = Failed("the requirements of the set conflict", _mending_edit(runner, parts, process.output))
    error.excerpt = process.output
    raise error
