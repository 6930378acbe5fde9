"""The stack wheel, which has no code and requires the exact wheels of the set."""

from collections.abc import Sequence
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.audit import audit
from tt_wheels.build.steps import edit_metadata
from tt_wheels.recipe.model import Hold, Recipe
from tt_wheels.recipe.secrets import without_secrets
from tt_wheels.records import WheelRecord
from tt_wheels.system.files import sha256_of
from tt_wheels.wheel.metadata import new_wheel
from tt_wheels.wheel.reader import open_wheel, read_metadata


def _requirements(wheels: Sequence[WheelRecord]) -> list[str]:
    held = []
    lines = set()
    for wheel in wheels:
        recipe = Recipe.model_validate(wheel.recipe)
        held.append((recipe.hold, wheel.holds))
        name = wheel.name
        if recipe.extras:
            name += f"[{','.join(recipe.extras)}]"
        lines.add(f"{name}=={wheel.version}")
    return sorted(lines.union(held_pins(held)))


def unmet_extras(wheels: Sequence[WheelRecord], folder: Path, *, has_stack: bool) -> list[str]:
    """Return a warning for each `extras` that can have no effect."""
    warnings = []
    for wheel in wheels:
        asked = Recipe.model_validate(wheel.recipe).extras
        if not asked:
            continue
        if not has_stack:
            warnings.append(f"{wheel.name}: `extras` has no effect, as the set has no stack wheel to ask for them")
            continue
        fields, _ = parse_email(read_metadata(folder / wheel.file))
        offered = sorted(map(canonicalize_name, fields.get("provides_extra", [])))
        for extra in asked:
            if extra not in offered:
                warnings.append(f"{wheel.name} has no extra `{extra}`; it has {', '.join(offered) or 'none'}")
    return warnings


def make_stack(name: str, recipe: Recipe, wheels: Sequence[WheelRecord], out: Path) -> WheelRecord:
    with new_wheel(name, "1", recipe.summary, _requirements(wheels)) as new:
        edits = edit_metadata.edit_wheel(new, recipe)
        edit_metadata.set_local_version(new, recipe.local_version, None)
        file = new.save(out)
    with open_wheel(file) as wheel:
        return WheelRecord(
            name=name,
            version=str(wheel.version),
            file=file.name,
            sha256=sha256_of(file),
            size=file.stat().st_size,
            route="generated",
            how="from the set's versions",
            edits=edits,
            recipe=without_secrets(recipe.model_dump(exclude_defaults=True)),
            audit=audit(file, wheel, recipe),
        )


Held = tuple[Sequence[Hold], Sequence[str]]
"""A recipe's `hold` tables, and the requirements that its source gave for them."""


def _agrees(line: str, other_lines: Sequence[str]) -> bool:
    """Tell whether the other wheel has the same requirement, or pins a release that this requirement allows."""
    asked = Requirement(line)
    for other in map(Requirement, other_lines):
        pinned = [bound.version for bound in other.specifier if bound.operator == "==" and "*" not in bound.version]
        if other.name == asked.name and any(map(asked.specifier.contains, pinned)):
            return True
    return line in other_lines


def _replaced_by(wheel: Held, other_lines: Sequence[str]) -> set[str]:
    rules, lines = wheel
    differing = {Requirement(line).name for line in lines if not _agrees(line, other_lines)}
    replaced = set()
    for rule in rules:
        if rule.name in differing:
            replaced.update(rule.replaces)
    return replaced


def held_pins(wheels: Sequence[Held]) -> list[str]:
    """Return the pins of all `hold` tables, less those that another wheel's pins replace."""
    settled = set()
    for _, lines in wheels:
        replaced: set[str] = set()
        for other in wheels:
            replaced |= _replaced_by(other, lines)
        for line in lines:
            if Requirement(line).name not in replaced:
                settled.add(line)
    return sorted(settled)
